// Edits of words. A line's new text is aligned with its words, so that those which stay keep their times.

import { newId } from "./labels.js";
import { inMilliseconds, lengthOf } from "./spans.js";
import { counted, escapedForPattern, oneLine } from "./wording.js";

// Seconds. A word that is typed into a pause takes at most this much of it.
const TYPED_WORD = 0.3;
export const UNKNOWN_WORDS = "[inaudible]";

export const joinedText = (words) =>
  words.map((word, place) => spaceBefore(word, place) + word.text).join("");

export const spaceBefore = (word, place) => (place && word.before ? " " : "");

export function retyping(words, text) {
  const changes = wordChanges(words, text);
  if (!changes.length) return null;
  const [[id, typed]] = changes;
  const [before, after] = [words.find((word) => word.id === id).text, joinedText(typed)];
  const one = after ? `“${before}” is now “${after}”` : `Deleted “${before}”`;
  return { summary: changes.length > 1 ? `Changed ${counted(changes.length, "word")}` : one, words: changes };
}

export function striking(words) {
  return { summary: `Deleted ${counted(words.length, "word")}`, words: words.map(({ id }) => [id, []]) };
}

/** Gives a turn that has no words one to type over. */
export function openingWords(labels, turn) {
  const word = { id: newId(), start: turn.start, end: turn.end, text: UNKNOWN_WORDS, before: " " };
  const earlier = labels.words.findLast((other) => other.start <= turn.start);
  const beside = earlier ?? labels.words[0];
  const copy = {
    id: newId(),
    start: beside.start,
    end: beside.end,
    text: beside.text,
    before: beside.before,
  };
  const words = [[beside.id, earlier ? [copy, word] : [word, copy]]];
  return { summary: "Added words to a turn", turns: [], words, owners: [[turn.id, [word.id]]] };
}

/** The `words` of an edit that makes these words read as `text`. */
export function wordChanges(words, text) {
  if (oneLine(text) === oneLine(joinedText(words))) return [];
  const tokens = tokensOf(text, words);
  const changes = new Map();
  let [wordFrom, tokenFrom] = [0, 0];
  for (const [wordTo, tokenTo] of [...commonWords(words, tokens), [words.length, tokens.length]]) {
    const [gone, typed] = [words.slice(wordFrom, wordTo), tokens.slice(tokenFrom, tokenTo)];
    if (gone.length) replaceWords(changes, gone, typed);
    else if (typed.length) insertWords(changes, words[wordTo - 1], words[wordTo], typed);
    [wordFrom, tokenFrom] = [wordTo + 1, tokenTo + 1];
  }
  const stored = ({ start, end, text: letters, before }) => {
    return { id: newId(), start: inMilliseconds(start), end: inMilliseconds(end), text: letters, before };
  };
  // The line's first word keeps what parted it from the line before.
  const opening = changes.get(words[0])?.[0];
  if (opening) opening.before = words[0].before;
  return [...changes].map(([word, typed]) => [word.id, typed.map(stored)]);
}

function replaceWords(changes, gone, typed) {
  const timed =
    gone.length === typed.length
      ? typed.map((token, place) => ({ ...gone[place], ...token }))
      : spreadOver({ start: gone[0].start, end: Math.max(gone[0].start, gone.at(-1).end) }, typed);
  for (const word of gone) changes.set(word, []);
  timed.forEach((word, place) =>
    changes.get(gone[Math.floor((place * gone.length) / timed.length)]).push(word),
  );
}

/** New words follow the word before them, or at the start of a line lead up to the first. */
function insertWords(changes, last, next, typed) {
  const seconds = TYPED_WORD * typed.length;
  if (!last) {
    changes.set(next, [...spreadOver({ start: next.start, end: next.start }, typed), { ...next }]);
    return;
  }
  const start = Math.min(last.end, Math.max(next?.start ?? Infinity, last.start));
  const end = Math.max(start, Math.min(start + seconds, next?.start ?? start));
  changes.set(last, [...(changes.get(last) ?? [{ ...last }]), ...spreadOver({ start, end }, typed)]);
}

/** Shares a span among tokens, by their letters. */
function spreadOver(span, tokens) {
  const perLetter = lengthOf(span) / tokens.reduce((sum, token) => sum + token.text.length, 0);
  let time = span.start;
  return tokens.map((token) => ({ ...token, start: time, end: (time += perLetter * token.text.length) }));
}

/** Text is parted at spaces and, as in Chinese, around those of the line's words that have none between them. */
function tokensOf(text, words) {
  const touching = words.filter((word, place) => (place && !word.before) || words[place + 1]?.before === "");
  const known = touching.map((word) => word.text).sort((a, b) => b.length - a.length);
  const pattern = known.length ? new RegExp(`(${known.map(escapedForPattern).join("|")})`) : " ";
  const whole = new Set(words.map((word) => word.text));
  return oneLine(text)
    .split(" ")
    .flatMap((chunk) => {
      const pieces = (whole.has(chunk) ? [chunk] : chunk.split(pattern)).filter(Boolean);
      return pieces.map((piece, place) => ({ text: piece, before: place ? "" : " " }));
    });
}

/** The places of a longest common subsequence, as [word, token] pairs. */
function commonWords(words, tokens) {
  const same = (row, column) =>
    words[row].text === tokens[column].text &&
    (row + column === 0 || !words[row].before === !tokens[column].before);
  const longest = Array.from({ length: words.length + 1 }, () => new Uint16Array(tokens.length + 1));
  for (let row = words.length - 1; row >= 0; row--) {
    for (let column = tokens.length - 1; column >= 0; column--) {
      const skipping = Math.max(longest[row + 1][column], longest[row][column + 1]);
      longest[row][column] = same(row, column) ? longest[row + 1][column + 1] + 1 : skipping;
    }
  }
  const pairs = [];
  for (let [row, column] = [0, 0]; row < words.length && column < tokens.length;) {
    // Where it costs nothing, a word is taken as retyped, and so keeps its times.
    const retyped = longest[row + 1][column + 1] === longest[row][column];
    if (same(row, column)) pairs.push([row++, column++]);
    else if (retyped) [row, column] = [row + 1, column + 1];
    else if (longest[row + 1][column] >= longest[row][column + 1]) row++;
    else column++;
  }
  return pairs;
}
