// Errors against a reference, as `whowhen score` counts them by default. Counted here, so that they follow edits.

import { bestMatching } from "./matching.js";

export const ERROR_KINDS = ["miss", "false-alarm", "confusion"];
// Seconds. Anything shorter is only the rounding between two boundaries that meet.
const SLIVER = 1e-8;

/** Both sides are arrays of speakers, each with its `turns`. */
export function scored(reference, speakers) {
  const together = speakers.map(() => new Float64Array(reference.length));
  for (const { start, end, expected, found } of cells(reference, speakers)) {
    for (const own of found) for (const theirs of expected) together[own][theirs] += end - start;
  }
  const match = bestMatching(together);
  const errors = ERROR_KINDS.map((kind) => ({ kind, seconds: 0, spans: [] }));
  let referenceSeconds = 0;
  for (const { start, end, expected, found } of cells(reference, speakers)) {
    const both = Math.min(expected.length, found.length);
    const right = found.filter((own) => expected.includes(match[own])).length;
    referenceSeconds += expected.length * (end - start);
    [expected.length - both, found.length - both, both - right].forEach((wrong, kind) => {
      if (!wrong) return;
      const { spans } = errors[kind];
      errors[kind].seconds += wrong * (end - start);
      if (start - spans.at(-1)?.end < SLIVER) spans.at(-1).end = end;
      else spans.push({ start, end });
    });
  }
  const matches = new Map(speakers.map((speaker, own) => [speaker, reference[match[own]]]));
  return { errors, referenceSeconds, matches };
}

/** The stretches in which nothing changes, with the places of those who talk on each side. */
function* cells(...sides) {
  const changes = sides.flatMap((speakers, side) =>
    speakers.flatMap(({ turns }, place) =>
      turns.flatMap(({ start, end }) => [
        { time: start, side, place, step: 1 },
        { time: end, side, place, step: -1 },
      ]),
    ),
  );
  const open = sides.map(() => new Map());
  let start = 0;
  for (const { time, side, place, step } of changes.sort((a, b) => a.time - b.time)) {
    if (time - start > SLIVER)
      yield { start, end: time, expected: [...open[0].keys()], found: [...open[1].keys()] };
    const depth = (open[side].get(place) ?? 0) + step;
    if (depth) open[side].set(place, depth);
    else open[side].delete(place);
    start = time;
  }
}
