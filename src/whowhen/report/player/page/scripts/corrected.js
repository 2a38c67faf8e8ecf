// The result and its words with a person's edits, as the JSON, RTTM and text that whowhen reads.

import { linesOf } from "./lines.js";
import { spanFinder } from "./spans.js";
import { joinedText } from "./word-edits.js";
import { clock, oneLine } from "./wording.js";

export function correctedJson(labels) {
  const { result } = labels;
  const totals = labels.speakers.map(({ name, seconds }) => [name, Number(seconds.toFixed(3))]);
  const words = labels.words.map(({ start, end, text, turn, before }) => {
    return { start, end, text, speaker: turn?.speaker.name ?? null, before };
  });
  const corrected = {
    ...result,
    speakers: Object.fromEntries(totals),
    turns: correctedTurns(labels),
    exclusive_turns: result.exclusive_turns ? correctedExclusiveTurns(result.exclusive_turns, labels) : null,
    // Merges and moves make them stale.
    voices: undefined,
    ...(labels.hasWords && { language: labels.language, words }),
  };
  const laidOut = (value) =>
    Array.isArray(value) && value.length
      ? `[\n    ${value.map((item) => JSON.stringify(item)).join(",\n    ")}\n  ]`
      : JSON.stringify(value);
  const entries = Object.entries(corrected).filter(([, value]) => value !== undefined);
  return `{\n${entries.map(([key, value]) => `  "${key}": ${laidOut(value)}`).join(",\n")}\n}\n`;
}

export function transcriptText(words) {
  const lines = linesOf(words).map(({ start, speaker, words: own }) => {
    return `[${clock(start)}] ${speaker ? `${oneLine(speaker.name)}: ` : ""}${oneLine(joinedText(own))}\n`;
  });
  return lines.join("");
}

export function correctedRttm(labels) {
  const [recording, fields] = [
    asField(labels.result.name),
    distinctFields(labels.speakers.map(({ name }) => name)),
  ];
  const lines = correctedTurns(labels).map(({ start, end, speaker }) => {
    // The ends are rounded, not the duration, so that turns which touch still do.
    const duration = (end.toFixed(3) - start.toFixed(3)).toFixed(3);
    return `SPEAKER ${recording} 1 ${start.toFixed(3)} ${duration} <NA> <NA> ${fields.get(speaker)} <NA> <NA>\n`;
  });
  return lines.join("");
}

/** Where an edit has made somebody talk over themself, the turns are joined. */
function correctedTurns(labels) {
  const turns = [];
  const latest = new Map();
  for (const { start, end, speaker, original, edited, checked, confidence } of labels.turns) {
    const before = latest.get(speaker);
    if (before && start < before.turn.end && (original !== before.original || edited || before.edited)) {
      before.turn.end = Math.max(before.turn.end, end);
      if (checked) before.turn.confidence = null;
      continue;
    }
    turns.push({ start, end, speaker: speaker.name, confidence: checked ? null : confidence });
    latest.set(speaker, { turn: turns.at(-1), original, edited });
  }
  return turns;
}

/** In overlap, the engine's choice stands for as long as that speaker's turn is there, whoever has it now. */
function correctedExclusiveTurns(exclusiveTurns, labels) {
  const [chosenAt, foundAt] = [spanFinder(exclusiveTurns), spanFinder(labels.originalTurns)];
  const times = new Set(
    [...exclusiveTurns, ...labels.originalTurns, ...labels.turns].flatMap(({ start, end }) => [start, end]),
  );
  const edges = [...times].sort((a, b) => a - b);

  /** Who leads from a time to the next edge. Pieces of one `source` are joined. */
  function leaderFrom(time) {
    const [[chosen], turns] = [chosenAt(time), labels.turnsAt(time)];
    const original = labels.originalNames.indexOf(chosen?.speaker);
    const own = turns.find((turn) => turn.original === original);
    const wasRemoved = !own && foundAt(time).some((turn) => turn.original === original);
    const corrected = own ? own.checked && own : turns.find((turn) => turn.edited || wasRemoved);
    if (corrected) return { source: corrected, speaker: corrected.speaker, confidence: null };
    if (!chosen || wasRemoved) return {};
    return { source: chosen, speaker: labels.heirOf(original), confidence: chosen.confidence };
  }

  const pieces = [];
  let last;
  edges.slice(1).forEach((end, place) => {
    const { source, speaker, confidence } = leaderFrom(edges[place]);
    if (source && source === last) pieces.at(-1).end = end;
    else if (speaker?.turns.length)
      pieces.push({ start: edges[place], end, speaker: speaker.name, confidence });
    last = speaker?.turns.length ? source : undefined;
  });
  return pieces;
}

const asField = (name) => oneLine(name).replaceAll(" ", "_") || "unnamed";

/** Names that RTTM would spell alike get a number, so that their speakers stay apart. */
function distinctFields(names) {
  const taken = new Set(names.filter((name) => name === asField(name)));
  const fields = new Map();
  for (const name of names) {
    let field = asField(name);
    for (let count = 2; field !== name && taken.has(field); count++) field = `${asField(name)}_${count}`;
    taken.add(field);
    fields.set(name, field);
  }
  return fields;
}
