// The result with a person's edits, as the RTTM and JSON that whowhen reads.

import { byStart } from "./spans.js";
import { oneLine } from "./wording.js";

export function correctedJson(result, labels) {
  const totals = labels.speakers.map(({ name, seconds }) => [name, Number(seconds.toFixed(3))]);
  const corrected = {
    ...result,
    speakers: Object.fromEntries(totals),
    turns: correctedTurns(labels),
    exclusive_turns: result.exclusive_turns ? correctedExclusiveTurns(result.exclusive_turns, labels) : null,
    // Merges and moves make them stale.
    voices: undefined,
  };
  const laidOut = (value) =>
    Array.isArray(value) && value.length
      ? `[\n    ${value.map((item) => JSON.stringify(item)).join(",\n    ")}\n  ]`
      : JSON.stringify(value);
  const entries = Object.entries(corrected).filter(([, value]) => value !== undefined);
  return `{\n${entries.map(([key, value]) => `  "${key}": ${laidOut(value)}`).join(",\n")}\n}\n`;
}

export function correctedRttm(result, labels) {
  const [recording, fields] = [asField(result.name), distinctFields(labels.speakers.map(({ name }) => name))];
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
  for (const { start, end, speaker, original, checked, confidence } of labels.turns) {
    const before = latest.get(speaker);
    if (before && start < before.turn.end && original !== before.original) {
      before.turn.end = Math.max(before.turn.end, end);
      continue;
    }
    turns.push({ start, end, speaker: speaker.name, confidence: checked ? null : confidence });
    latest.set(speaker, { turn: turns.at(-1), original });
  }
  return turns;
}

/** An exclusive turn follows its speaker, but for the parts that lie in a turn which was reassigned. */
function correctedExclusiveTurns(exclusiveTurns, labels) {
  const checked = labels.turns.filter((turn) => turn.checked);
  const pieces = [];
  for (const whole of exclusiveTurns) {
    const original = labels.originalNames.indexOf(whole.speaker);
    const rest = { ...whole, speaker: labels.heirOf(original)?.name ?? whole.speaker };
    for (const turn of checked) {
      const [start, end] = [Math.max(turn.start, rest.start), Math.min(turn.end, rest.end)];
      if (turn.original !== original || start >= end) continue;
      pieces.push({ ...rest, end: start }, { start, end, speaker: turn.speaker.name, confidence: null });
      rest.start = end;
    }
    pieces.push(rest);
  }
  const present = new Set(labels.speakers.map(({ name }) => name));
  return pieces.filter(({ start, end, speaker }) => end > start && present.has(speaker)).sort(byStart);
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
