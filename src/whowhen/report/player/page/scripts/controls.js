// Which button and which key does what. The help dialog lists the keys.

import { byId } from "./dom.js";

const SKIP_SECONDS = 5;

export function bindControls({ labels, playback }, actions, download) {
  const confirm = () => actions.giveTo(playback.turn?.speaker);
  const reassign = () => actions.reassign([playback.turn]);
  const buttons = {
    play: actions.togglePlaying,
    speed: () => actions.changeSpeed(1, { round: true }),
    "zoom-in": () => actions.zoom(2),
    "zoom-out": () => actions.zoom(0.5),
    "zoom-whole": actions.zoomWhole,
    reassign,
    confirm,
    again: actions.playAgain,
    "next-doubtful": () => actions.nextDoubtful(1),
    "next-error": () => actions.nextError(1),
    undo: actions.undo,
    redo: actions.redo,
    "download-rttm": () => download("rttm"),
    "download-json": () => download("json"),
    "show-help": actions.showHelp,
  };
  // Each gets -1 with Shift, and otherwise 1.
  const keys = {
    " ": actions.togglePlaying,
    arrowleft: (step) => actions.skip(step > 0 ? -SKIP_SECONDS : -60),
    arrowright: (step) => actions.skip(step > 0 ? SKIP_SECONDS : 60),
    n: () => actions.nextTurn(1),
    p: () => actions.nextTurn(-1),
    d: actions.nextDoubtful,
    e: actions.nextError,
    a: actions.playAgain,
    c: confirm,
    g: reassign,
    r: () => actions.rename(playback.turn?.speaker),
    m: () => actions.merge(playback.turn?.speaker),
    "[": () => actions.changeSpeed(-1),
    "]": () => actions.changeSpeed(1),
    "+": buttons["zoom-in"],
    "=": buttons["zoom-in"],
    "-": buttons["zoom-out"],
    0: actions.zoomWhole,
    "?": actions.showHelp,
  };
  for (let digit = 1; digit <= 9; digit++) keys[digit] = () => actions.giveTo(labels.speakers[digit - 1]);
  const commands = {
    z: (step) => (step > 0 ? actions.undo() : actions.redo()),
    y: actions.redo,
    s: (step) => download(step > 0 ? "json" : "rttm"),
  };

  for (const [id, act] of Object.entries(buttons)) byId(id).onclick = () => act();
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  }
  addEventListener("keydown", (event) => {
    const [key, isCommand] = [event.key.toLowerCase(), (event.ctrlKey || event.metaKey) && !event.altKey];
    // A name that is being typed belongs in the download.
    if (isCommand && key === "s") document.activeElement.blur();
    else if (ownsItsKeys(event.target)) return;
    // Many keyboards need Alt for brackets. With other keys it belongs to the browser.
    if (event.altKey && !"[]".includes(key)) return;
    const act = (isCommand ? commands : keys)[key];
    if (!act) return;
    event.preventDefault();
    // A held key would go on to reassign each turn that plays, or download again and again.
    if (!event.repeat || !/^[\d cs]$/.test(key)) act(event.shiftKey ? -1 : 1);
  });
  // Or Firefox would also press whichever button was clicked last.
  addEventListener(
    "keyup",
    (event) => event.key === " " && !ownsItsKeys(event.target) && event.preventDefault(),
  );
}

const ownsItsKeys = (target) => target.closest("input[type=text], dialog");
