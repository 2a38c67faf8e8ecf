// Who speaks in each turn: the result, with a person's edits played over it in order.
//
// An edit is plain data, so that the list of them can be stored:
//   {kind: "rename", speaker, name}   {kind: "merge", speaker, into}   {kind: "assign", turns, speaker, name?}
// Speakers and turns go by number. An "assign" with a name adds a speaker.

import { Emitter, styleValue } from "./dom.js";
import { coveredSeconds, spanFinder } from "./spans.js";
import { counted, oneLine } from "./wording.js";

export const DOUBTFUL_BELOW = 0.7;

export class Labels extends Emitter {
  edits = [];
  undone = [];
  #colours = styleValue("--speaker-colours").split(" ");

  constructor(result) {
    super();
    this.originalNames = [...new Set(result.turns.map((turn) => turn.speaker))];
    const numbers = new Map(this.originalNames.map((name, number) => [name, number]));
    this.turns = result.turns.map(({ start, end, speaker, confidence }, number) => {
      return { number, start, end, confidence: confidence ?? null, original: numbers.get(speaker) };
    });
    this.turnAt = spanFinder(this.turns);
    this.#replay();
  }

  /** Taking another speaker's name joins that speaker. */
  rename(speaker, typed) {
    const name = oneLine(typed).normalize();
    const namesake = this.speakers.find((other) => other.name.normalize() === name);
    if (!name || namesake === speaker) return;
    if (namesake) this.merge(speaker, namesake);
    else this.#add({ kind: "rename", speaker: speaker.number, name }, `${speaker.name} is now ${name}`);
  }

  merge(speaker, into) {
    const edit = { kind: "merge", speaker: speaker.number, into: into.number };
    this.#add(edit, `Merged ${speaker.name} into ${into.name}`);
  }

  /** Giving a doubtful turn to its own speaker confirms it. */
  assign(turns, speaker) {
    const changed = turns.filter((turn) => turn.speaker !== speaker || turn.doubtful);
    if (!changed.length) return;
    const done =
      changed[0].speaker === speaker ? "Confirmed as" : `Gave ${counted(changed.length, "turn")} to`;
    const edit = { kind: "assign", turns: changed.map((turn) => turn.number), speaker: speaker.number };
    this.#add(edit, `${done} ${speaker.name}`);
  }

  assignToNewSpeaker(turns) {
    const taken = new Set([...this.originalNames, ...this.everyone.map((speaker) => speaker.name)]);
    const label = (count) => `SPEAKER_${String(count).padStart(2, "0")}`;
    let count = this.everyone.length;
    while (taken.has(label(count))) count++;
    const edit = { kind: "assign", turns: turns.map((turn) => turn.number), speaker: this.everyone.length };
    this.#add({ ...edit, name: label(count) }, `Gave ${counted(turns.length, "turn")} to a new speaker`);
  }

  undo() {
    if (!this.edits.length) return;
    this.undone.push(this.edits.pop());
    this.#changed(`Undone: ${this.undone.at(-1).summary}`);
  }

  redo() {
    if (!this.undone.length) return;
    this.edits.push(this.undone.pop());
    this.#changed(this.edits.at(-1).summary);
  }

  restore(edits) {
    [this.edits, this.undone] = [edits, []];
    this.#replay();
    this.emit("change");
  }

  #add(edit, summary) {
    this.undone = [{ ...edit, summary }];
    this.redo();
  }

  #changed(summary) {
    this.#replay();
    this.emit("change");
    this.emit("edit", summary);
  }

  #replay() {
    const names = [...this.originalNames];
    const mergedInto = new Map();
    const assigned = new Map();
    for (const { kind, speaker, name, into, turns } of this.edits) {
      if (name) names[speaker] = name;
      if (kind === "merge") mergedInto.set(speaker, into);
      if (kind === "assign") for (const turn of turns) assigned.set(turn, speaker);
    }
    this.everyone = names.map((name, number) => {
      return { number, name, colour: this.#colours[number % this.#colours.length], turns: [] };
    });
    /** The speaker that one has become, through any merges. */
    this.heirOf = (number) =>
      mergedInto.has(number) ? this.heirOf(mergedInto.get(number)) : this.everyone[number];
    for (const turn of this.turns) {
      turn.checked = assigned.has(turn.number);
      turn.doubtful = !turn.checked && turn.confidence !== null && turn.confidence < DOUBTFUL_BELOW;
      turn.speaker = this.heirOf(assigned.get(turn.number) ?? turn.original);
      turn.speaker.turns.push(turn);
    }
    this.speakers = this.everyone.filter((speaker) => speaker.turns.length);
    this.doubtful = this.turns.filter((turn) => turn.doubtful);
    for (const speaker of this.speakers) speaker.seconds = coveredSeconds(speaker.turns);
    const total = this.speakers.reduce((sum, speaker) => sum + speaker.seconds, 0);
    for (const speaker of this.speakers) speaker.share = speaker.seconds / (total || 1);
  }
}
