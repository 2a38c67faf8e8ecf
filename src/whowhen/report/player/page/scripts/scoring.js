// Errors against a reference, as `whowhen score` counts them by default. Counted here, so that they follow edits.

import { bestMatching } from "./matching.js";

export const ERROR_KINDS = ["miss", "false-alarm", "confusion"];
// Seconds. Anything shorter is only the rounding between two boundaries that meet.
const SLIVER = 1e-8;

/**
 * Both sides are arrays of speakers, each with its `turns`. An error is `{kind, start, end}`, with the reference's
 * speaker as `expected`, ours as `found`, and as `others` the rest of the reference's who talk at its start.
 */
export function scored(reference, speakers) {
  const together = speakers.map(() => new Float64Array(reference.length));
  for (const { start, end, expected, found } of cells(reference, speakers)) {
    for (const own of found) for (const theirs of expected) together[own][theirs] += end - start;
  }
  const match = bestMatching(together);
  const [errors, latest] = [[], new Map()];
  let referenceSeconds = 0;
  for (const { start, end, expected, found } of cells(reference, speakers)) {
    referenceSeconds += expected.length * (end - start);
    const lacking = expected.filter((theirs) => !found.some((own) => match[own] === theirs));
    const surplus = found.filter((own) => !expected.includes(match[own]));
    // One who lacks and one too many make a confusion together.
    for (let place = 0; place < Math.max(lacking.length, surplus.length); place++) {
      const [theirs, own] = [reference[lacking[place]], speakers[surplus[place]]];
      const pair = `${lacking[place]} ${surplus[place]}`;
      if (start - latest.get(pair)?.end < SLIVER) {
        latest.get(pair).end = end;
        continue;
      }
      const kind = !own ? "miss" : !theirs ? "false-alarm" : "confusion";
      const others = expected.map((other) => reference[other]).filter((other) => other !== theirs);
      errors.push({ kind, start, end, expected: theirs, found: own, others });
      latest.set(pair, errors.at(-1));
    }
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
