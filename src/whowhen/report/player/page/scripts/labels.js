// Who says what: the result and its words, with a person's edits played over them in order.
//
// An edit is plain data, so that the list of them can be stored. Beside its `summary` it has any of:
//   names: [[speaker, name]]     renames a speaker, or adds one. Speakers go by number.
//   merged: [[speaker, into]]
//   turns: [{id, ...}]           changes these fields of a turn, or adds a turn
//   dropped: [turn]
//   words: [[word, [words]]]     replaces a word by any number of new ones, which stay in its turn
//   owners: [[turn, [words]]]    moves words to a turn
// `turnsId` and `wordsId` say which result and which words the ids belong to. Edits of words thus outlive a
// change of result, and edits of turns wait until their result is back.

import { Emitter, styleValue } from "./dom.js";
import { byStart, coveredSeconds, lengthOf, middleOf, nearestSpan, spanFinder } from "./spans.js";

const DOUBTFUL_BELOW = 0.7;
// Seconds. Nobody can tell whose voice a shorter turn has, so it is worth a visit only if it has words.
const AUDIBLE_TURN = 0.2;

export class Labels extends Emitter {
  edits = [];
  undone = [];
  /** While a name or a line is being typed, a function that gives the edit which the typing amounts to. */
  draft = null;
  #colours = styleValue("--speaker-colours").split(" ");
  #heardWords = [];
  #heardTurns;

  constructor(data) {
    super();
    this.load(data);
  }

  /** Without `words`, those that are open stay. */
  load({ result, words, word_turns: wordTurns = [], language = null }) {
    this.result = result;
    this.turnsId = checksum([result.name, result.turns]);
    this.originalNames = [...new Set(result.turns.map((turn) => turn.speaker))];
    const numbers = new Map(this.originalNames.map((name, number) => [name, number]));
    this.originalTurns = result.turns.map(({ start, end, speaker, confidence }, id) => {
      const who = numbers.get(speaker);
      return { id, start, end, who, original: who, confidence: confidence ?? null, checked: false };
    });
    if (words) {
      this.wordsId = checksum(words);
      this.language = language;
      this.#heardWords = words.map(([start, end, text, before], id) => ({ id, start, end, text, before }));
    }
    this.#heardTurns = wordTurns;
    this.restore(this.edits);
  }

  get hasWords() {
    return this.#heardWords.length > 0;
  }

  /** The edits that show in this result. */
  get applied() {
    return this.edits.filter(
      (edit) => edit.turnsId === this.turnsId || (edit.words && edit.wordsId === this.wordsId),
    );
  }

  /** The edits with whatever is being typed, for storing. */
  get editsAndDraft() {
    const edit = this.draft?.();
    return edit ? [...this.edits, this.#tagged(edit)] : this.edits;
  }

  /** Makes an edit of what is being typed. */
  settle() {
    if (!this.draft) return;
    const edit = this.draft();
    this.draft = null;
    this.apply(edit);
    this.emit("settled");
  }

  /** The functions that make edits give none where nothing would change. */
  apply(edit) {
    if (!edit) return;
    this.undone = [this.#tagged(edit)];
    this.redo();
  }

  undo() {
    const edit = this.applied.at(-1);
    if (!edit) return;
    this.edits = this.edits.filter((other) => other !== edit);
    this.undone.push(edit);
    this.#replay();
    this.emit("edit", `Undone: ${edit.summary}`);
  }

  redo() {
    if (!this.undone.length) return;
    this.edits = [...this.edits, this.undone.pop()];
    this.#replay();
    this.emit("edit", this.edits.at(-1).summary);
  }

  restore(edits) {
    [this.edits, this.undone] = [edits, []];
    this.#replay();
  }

  /** Of several turns that hold a time, the one that started last. */
  turnAt(time) {
    return this.turnsAt(time)[0] ?? null;
  }

  /** The speaker that one has become, through any merges. */
  heirOf(number) {
    return this.mergedInto.has(number) ? this.heirOf(this.mergedInto.get(number)) : this.everyone[number];
  }

  #tagged(edit) {
    const changesTurns = edit.names || edit.merged || edit.turns || edit.dropped;
    return { ...edit, turnsId: changesTurns ? this.turnsId : null, wordsId: this.wordsId };
  }

  #replay() {
    this.#replayTurns();
    this.#replayWords();
    for (const turn of this.turns) {
      const unsure = !turn.checked && turn.confidence !== null && turn.confidence < DOUBTFUL_BELOW;
      turn.doubtful = unsure && (lengthOf(turn) >= AUDIBLE_TURN || turn.words.length > 0);
    }
    this.doubtful = this.turns.filter((turn) => turn.doubtful);
    this.speakers = this.everyone.filter((speaker) => speaker.turns.length);
    for (const speaker of this.speakers) speaker.seconds = coveredSeconds(speaker.turns);
    const total = this.speakers.reduce((sum, speaker) => sum + speaker.seconds, 0);
    for (const speaker of this.speakers) speaker.share = speaker.seconds / (total || 1);
    this.emit("change");
  }

  #replayTurns() {
    const names = [...this.originalNames];
    const turns = new Map(this.originalTurns.map((turn) => [turn.id, { ...turn }]));
    this.mergedInto = new Map();
    for (const edit of this.edits) {
      if (edit.turnsId !== this.turnsId) continue;
      for (const [speaker, name] of edit.names ?? []) names[speaker] = name;
      for (const [speaker, into] of edit.merged ?? []) this.mergedInto.set(speaker, into);
      for (const fields of edit.turns ?? [])
        turns.set(fields.id, { ...turns.get(fields.id), ...fields, edited: true });
      for (const id of edit.dropped ?? []) turns.delete(id);
    }
    this.everyone = names.map((name, number) => {
      return { number, name, colour: this.#colours[number % this.#colours.length], turns: [] };
    });
    this.turnById = turns;
    this.turns = [...turns.values()].sort(byStart);
    this.turnsAt = spanFinder(this.turns);
    this.turns.forEach((turn, place) => {
      Object.assign(turn, { place, speaker: this.heirOf(turn.who), words: [] });
      turn.speaker.turns.push(turn);
    });
  }

  #replayWords() {
    const [replaced, turnOf] = [new Map(), new Map(this.#heardTurns.entries())];
    for (const edit of this.edits) {
      if (edit.wordsId !== this.wordsId) continue;
      for (const [id, words] of edit.words ?? []) {
        replaced.set(id, words);
        for (const word of words) turnOf.set(word.id, turnOf.get(id));
      }
      if (edit.turnsId !== this.turnsId) continue;
      for (const [turn, ids] of edit.owners ?? []) for (const id of ids) turnOf.set(id, turn);
    }
    this.words = [];
    const add = ({ id, start, end, text, before }) => {
      if (replaced.has(id)) return replaced.get(id).forEach(add);
      const word = { id, start, end, text, before, turn: this.turnById.get(turnOf.get(id)) };
      word.turn ??= this.turnAt(middleOf(word)) ?? nearestSpan(this.turns, middleOf(word));
      word.turn?.words.push(word);
      this.words.push(word);
    };
    this.#heardWords.forEach(add);
  }
}

/** For a turn or word that an edit adds. Counting would give one id twice, in two tabs or after an undo. */
export const newId = () => Math.random().toString(36).slice(2, 12);

/** FNV-1a. Browsers offer their own hashes only to pages that came over HTTPS or from this machine. */
function checksum(value) {
  const text = JSON.stringify(value);
  let hash = 0x811c9dc5;
  for (let place = 0; place < text.length; place++)
    hash = Math.imul(hash ^ text.charCodeAt(place), 0x01000193);
  return `${text.length}-${hash >>> 0}`;
}
