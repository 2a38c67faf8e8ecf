// Typing in a line of the transcript. The browser does the editing, and the text becomes an edit when it is left.

import { byId } from "./dom.js";
import { retyping } from "./word-edits.js";

export class Typing {
  /** Whether the open line has been changed, so that its nodes are no longer its words. */
  changed = false;
  #field = null;
  #parts;

  constructor(parts) {
    const { labels, lines } = (this.#parts = parts);
    const list = byId("lines");
    list.addEventListener("dblclick", ({ target }) => {
      const word = !this.changed && lines.wordAt(target);
      // The browser's own choice may take in a space, or only part of a word.
      if (word) this.begin([word]);
      else if (!this.#field && !target.closest(".who")) this.#openBesideWords(lines.at(target));
    });
    // Once typing, a press on another line goes on there.
    list.addEventListener("mousedown", ({ target }) => {
      if (!this.#field || !target.closest("p") || this.#field.contains(target)) return;
      labels.settle();
      this.#open(lines.at(target));
    });
    list.addEventListener("input", () => {
      this.changed = true;
      lines.forget(this.#field.parentNode);
    });
    list.addEventListener("keydown", (event) => {
      const ends = ["Enter", "Escape"].includes(event.key) && !event.ctrlKey && !event.metaKey;
      if (!this.#field || !ends || event.isComposing) return;
      event.preventDefault();
      event.stopPropagation();
      labels.settle();
      getSelection().removeAllRanges();
    });
    list.addEventListener("focusout", ({ target }) => {
      // If only the window lost the focus, the typing goes on when it is back.
      if (target === this.#field && document.activeElement !== target) labels.settle();
    });
    labels.on("settled", () => this.#close());
  }

  get active() {
    return this.#field !== null;
  }

  /** Opens the line of some words, with those in it selected but for the punctuation at their end. */
  begin(words) {
    if (!words[0]) return;
    const last = words.findLast((word) => word.line === words[0].line).node.firstChild;
    if (!this.#field?.contains(last)) this.#open(words[0].line);
    const end = last.data.replace(/(?<=.)[.,;:?!…。，？！]+$/, "").length;
    getSelection().setBaseAndExtent(words[0].node.firstChild, 0, last, end);
    words[0].node.scrollIntoView({ block: "nearest" });
  }

  /** The caret goes where the browser's selection ended, or else to the end of the line. */
  #openBesideWords(line) {
    const { focusNode, focusOffset } = getSelection();
    this.#open(line);
    const field = this.#field;
    if (field?.contains(focusNode)) getSelection().collapse(focusNode, focusOffset);
    else if (field) getSelection().collapse(field, field.childNodes.length);
  }

  #open(line) {
    if (!line?.words.length) return;
    const field = line.node.querySelector("p");
    Object.assign(field, { contentEditable: "plaintext-only", role: "textbox", ariaLabel: "Words" });
    field.focus({ preventScroll: true });
    this.#field = field;
    this.#parts.labels.draft = () => retyping(line.words, field.innerText);
    this.#showState();
  }

  #close() {
    const [field, { labels }] = [this.#field, this.#parts];
    if (!field) return;
    this.#field = null;
    field.blur();
    for (const name of ["contenteditable", "role", "aria-label"]) field.removeAttribute(name);
    // Typing that came to nothing has still changed the nodes.
    if (this.changed && field.isConnected) labels.emit("change");
    this.changed = false;
    this.#showState();
  }

  #showState() {
    byId("edit-words").ariaPressed = this.active;
    byId("reading-hint").hidden = this.active;
    byId("typing-hint").hidden = !this.active;
  }
}
