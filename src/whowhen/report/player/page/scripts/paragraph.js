// What one speaker says in a row. Each of its phrases lies in one turn, so that an edit can part it into lines.

import { element, fromTemplate, showSpeaker } from "./dom.js";
import { lengthOf } from "./spans.js";
import { certainty, clock } from "./wording.js";

export class Paragraph {
  node = element("div");
  #shown;

  /** Each of `phrases` is a turn or null, and its [start, text] words. One with no words describes its turn. */
  constructor(phrases) {
    this.phrases = phrases.map(([turn, words]) => newPhrase(turn, words));
    this.update();
  }

  update() {
    const state = JSON.stringify(
      this.phrases.map(({ turn }) => [turn?.speaker.number, turn?.speaker.name, turn?.checked]),
    );
    if (state === this.#shown) return;
    this.#shown = state;
    this.node.replaceChildren();
    this.phrases.forEach((phrase, place) => {
      const { turn, node, words } = phrase;
      const before = this.phrases[place - 1];
      phrase.line = before && before.turn?.speaker === turn?.speaker ? before.line : this.#addLine(phrase);
      if (turn?.doubtful) phrase.line.classList.add("doubtful");
      node.classList.toggle("unsure", Boolean(turn?.doubtful));
      if (!words.length)
        node.textContent = [`${lengthOf(turn).toFixed(1)} s`, ...certainty(turn)].join(" · ");
      phrase.line.querySelector("p").append(node);
    });
  }

  #addLine({ start, turn }) {
    const line = this.node.appendChild(fromTemplate("line"));
    line.querySelector("time").textContent = clock(start);
    showSpeaker(line, turn?.speaker);
    return line;
  }
}

function newPhrase(turn, words) {
  const phrase = { turn, start: words[0]?.[0] ?? turn.start, node: element("span"), words: [] };
  for (const [start, text] of words) {
    const node = document.createElement("span");
    node.textContent = text.trimStart();
    if (text.startsWith(" ")) phrase.node.append(" ");
    phrase.node.append(node);
    phrase.words.push({ start, phrase, node });
  }
  return phrase;
}
