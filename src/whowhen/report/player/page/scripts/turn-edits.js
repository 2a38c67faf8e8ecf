// Edits of speakers and turns. Each function gives an edit for `Labels.apply`, or null if nothing would change.

import { newId } from "./labels.js";
import { scored } from "./scoring.js";
import { clamp, holds, inMilliseconds, lengthOf, middleOf, nearestSpan } from "./spans.js";
import { clock, counted, fromTo, oneLine } from "./wording.js";

// Seconds.
export const SHORTEST_TURN = 0.02;
const TOUCHING = 0.002;

/** A speaker who comes to be when an edit gives them a turn. `wanted` is their name, unless it is taken. */
export function newSpeaker(labels, wanted) {
  const taken = new Set([...labels.originalNames, ...labels.everyone.map((speaker) => speaker.name)]);
  let [name, count] = [wanted, labels.everyone.length];
  while (!name || taken.has(name)) name = `SPEAKER_${String(count++).padStart(2, "0")}`;
  return { number: labels.everyone.length, name, isNew: true };
}

/** Taking another speaker's name joins that speaker. */
export function renaming(labels, speaker, typed) {
  const name = oneLine(typed).normalize();
  const namesake = labels.speakers.find((other) => other.name.normalize() === name);
  if (!name || namesake === speaker) return null;
  if (namesake) return merging(speaker, namesake);
  return { summary: `${speaker.name} is now ${name}`, names: [[speaker.number, name]] };
}

export function merging(speaker, into) {
  return { summary: `Merged ${speaker.name} into ${into.name}`, merged: [[speaker.number, into.number]] };
}

/** After a change of result, the names that a person gave go to whoever now has most of those turns. */
export function keepingNames(labels, { speakers, originalNames }) {
  const wanted = new Map();
  for (const [speaker, earlier] of scored(speakers, labels.speakers).matches) {
    if (earlier && earlier.name !== originalNames[earlier.number]) wanted.set(speaker, earlier.name);
  }
  const taken = new Set(labels.speakers.filter((speaker) => !wanted.has(speaker)).map(({ name }) => name));
  const changed = [...wanted].filter(([speaker, name]) => speaker.name !== name && !taken.has(name));
  const names = changed.map(([speaker, name]) => [speaker.number, name]);
  return names.length ? { summary: `Kept ${counted(names.length, "name")}`, names } : null;
}

/** Giving a doubtful turn to its own speaker confirms it. */
export function givingTurns(turns, speaker) {
  const changed = turns.filter((turn) => turn.speaker !== speaker || turn.doubtful);
  if (!changed.length) return null;
  const done = changed[0].speaker === speaker ? "Confirmed as" : `Gave ${counted(changed.length, "turn")} to`;
  const fields = changed.map(({ id }) => ({ id, ...givenTo(speaker) }));
  return { summary: `${done} ${speaker.name}`, names: introducing(speaker), turns: fields };
}

/** The words' turns are cut halfway between these words and their neighbours. */
export function givingWords(words, speaker) {
  const moved = new Set(words.filter((word) => word.turn?.speaker !== speaker || word.turn.doubtful));
  if (!moved.size) return null;
  const parts = [];
  for (const [turn, own] of Map.groupBy(moved, (word) => word.turn)) {
    const runs = runsOf(turn?.words ?? own, (word) => moved.has(word));
    const whole = turn ?? { ...blankTurn(speaker), start: own[0].start, end: own.at(-1).end };
    const cut = (last, next) => clamp((last.at(-1).end + next[0].start) / 2, whole.start, whole.end);
    runs.forEach((run, place) => {
      const start = place ? cut(runs[place - 1], run) : whole.start;
      const end = runs[place + 1] ? cut(run, runs[place + 1]) : whole.end;
      // Words may lie just outside their turn, and then get a turn of their own length.
      const ownSpan = { start: run[0].start, end: Math.max(run.at(-1).end, run[0].start + SHORTEST_TURN) };
      const span = end - start < SHORTEST_TURN ? ownSpan : { start, end };
      const id = place ? newId() : whole.id;
      parts.push({ ...whole, ...span, ...(moved.has(run[0]) && givenTo(speaker)), id, words: run });
    });
  }
  const summary = `Gave ${counted(moved.size, "word")} to ${speaker.name}`;
  return { summary, names: introducing(speaker), ...asEdit(parts) };
}

export function splitting(labels, turn, time) {
  if (Math.min(time - turn.start, turn.end - time) < SHORTEST_TURN) return null;
  const halves = [{ end: time }, { start: time }];
  return { summary: `Split the turn at ${clock(time, 1)}`, ...redrawing(labels, turn, halves) };
}

/** `edges` has a new `start` or `end`. */
export function trimming(labels, turn, edges) {
  const span = { start: turn.start, end: turn.end, ...edges };
  if (lengthOf(span) < SHORTEST_TURN - 1e-6 || (span.start === turn.start && span.end === turn.end))
    return null;
  return { summary: `The turn is now ${fromTo(span)}`, ...redrawing(labels, turn, [span]) };
}

export function deleting(turn) {
  const words = turn.words.length ? ` and its ${counted(turn.words.length, "word")}` : "";
  const struck = words ? turn.words.map(({ id }) => [id, []]) : undefined;
  return { summary: `Deleted a turn${words}`, dropped: [turn.id], words: struck };
}

export function adding(labels, span, speaker) {
  const edit = redrawing(labels, { ...blankTurn(speaker), start: 0, end: 0 }, [span]);
  return { summary: `Added ${fromTo(span)} for ${speaker.name}`, names: introducing(speaker), ...edit };
}

/** Like adding, but a turn of this speaker that touches the span grows over it. */
export function filling(labels, { start, end }, speaker) {
  const turns = speaker.turns ?? [];
  const before = turns.find((turn) => Math.abs(turn.end - start) < TOUCHING);
  const after = turns.find((turn) => Math.abs(turn.start - end) < TOUCHING);
  if (before) return trimming(labels, before, { end });
  return after ? trimming(labels, after, { start }) : adding(labels, { start, end }, speaker);
}

/** Takes a span out of one speaker's turns, and gives it to another or, without one, to nobody. */
export function carving(labels, span, from, speaker) {
  if (from === speaker) return null;
  const overlapping = from.turns.filter((turn) => turn.start < span.end && span.start < turn.end);
  const edits = overlapping.map((turn) => {
    const [start, end] = [Math.max(span.start, turn.start), Math.min(span.end, turn.end)];
    const parts = [
      { start: turn.start, end: start },
      speaker && { start, end, ...givenTo(speaker) },
      { start: end, end: turn.end },
    ];
    const kept = parts.filter((part) => part && lengthOf(part) > TOUCHING);
    return redrawing(labels, turn, kept);
  });
  const [turns, dropped, owners] = ["turns", "dropped", "owners"].map((key) =>
    edits.flatMap((edit) => edit[key]),
  );
  const summary = speaker ? `Gave ${fromTo(span)} to ${speaker.name}` : `Removed ${fromTo(span)}`;
  return { summary, names: introducing(speaker), turns, dropped, owners };
}

/**
 * Replaces a turn by parts, each given by the fields that differ. A word that is cut off goes to another turn
 * that holds it, or else stays with its speaker. A part takes the words in its new ground that no turn holds.
 */
function redrawing(labels, turn, changes) {
  const parts = changes.map((change, place) => ({
    ...turn,
    ...change,
    id: place ? newId() : turn.id,
    words: [],
  }));
  const handedOver = [];
  for (const word of labels.words) {
    const time = middleOf(word);
    const part = parts.find((candidate) => holds(candidate, time));
    if (word.turn !== turn) {
      if (!holds(turn, time) && !(word.turn && holds(word.turn, time))) part?.words.push(word);
      continue;
    }
    const other = !part && holds(turn, time) && labels.turnsAt(time).find((candidate) => candidate !== turn);
    if (other) handedOver.push([other.id, [word.id]]);
    else (part ?? nearestSpan(parts, time))?.words.push(word);
  }
  const { turns, owners } = asEdit(parts);
  return { turns, owners: [...owners, ...handedOver], dropped: parts.length ? [] : [turn.id] };
}

function asEdit(parts) {
  const turns = parts.map(({ id, start, end, who, original, confidence, checked }) => {
    return { id, start: inMilliseconds(start), end: inMilliseconds(end), who, original, confidence, checked };
  });
  return { turns, owners: parts.map(({ id, words }) => [id, words.map((word) => word.id)]) };
}

/** The items in their order, parted wherever `kindOf` changes. */
function runsOf(items, kindOf) {
  const runs = [];
  items.forEach((item, place) => {
    if (!place || kindOf(item) !== kindOf(items[place - 1])) runs.push([]);
    runs.at(-1).push(item);
  });
  return runs;
}

const givenTo = (speaker) => ({ who: speaker.number, checked: true });

const blankTurn = (speaker) => ({ id: newId(), original: null, confidence: null, ...givenTo(speaker) });

const introducing = (speaker) => (speaker?.isNew ? [[speaker.number, speaker.name]] : undefined);
