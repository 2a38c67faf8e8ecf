// Making and finding elements. Text only ever goes in as text, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);

export const styleValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

/** Leaves the element alone if it has this text, which spares a layout. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** Shows a speaker in an element that holds a `.name`, and colours it. */
export function showSpeaker(target, speaker) {
  target.style.setProperty("--speaker", speaker?.colour ?? "var(--line)");
  setText(target.querySelector(".name"), speaker?.name ?? "No speaker");
}

/** Runs `work` before the next frame, once however often it is asked for. */
export function oncePerFrame(work) {
  let waiting = false;
  return () => {
    if (waiting) return;
    waiting = true;
    requestAnimationFrame(() => {
      waiting = false;
      work();
    });
  };
}

export class Emitter extends EventTarget {
  on(names, listener) {
    for (const name of names.split(" ")) this.addEventListener(name, (event) => listener(event.detail));
  }

  emit(name, detail) {
    this.dispatchEvent(new CustomEvent(name, { detail }));
  }
}
