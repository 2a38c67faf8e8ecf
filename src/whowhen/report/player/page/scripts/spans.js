// Stretches of time: objects with a `start` and an `end`, in seconds.

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

export const lengthOf = (span) => span.end - span.start;

export const middleOf = (span) => (span.start + span.end) / 2;

export const inMilliseconds = (seconds) => Math.round(1000 * seconds) / 1000;

export const holds = (span, time) => span.start <= time && time < span.end;

export const byStart = (a, b) => a.start - b.start || a.end - b.end;

/** How many of the sorted spans have started by `time`. */
export function startedBy(spans, time) {
  let [low, high] = [0, spans.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (spans[middle].start <= time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The seconds that sorted spans cover, counting their overlaps once. */
export function coveredSeconds(spans) {
  let [total, reach] = [0, 0];
  for (const { start, end } of spans) {
    total += Math.max(0, end - Math.max(start, reach));
    reach = Math.max(reach, end);
  }
  return total;
}

/** The next of the sorted spans after `time`, or with a negative `step` the one before; the ends join. */
export function neighbour(spans, time, step) {
  const place = step > 0 ? startedBy(spans, time) : startedBy(spans, time - 1e-6) - 1;
  return spans.at(place % spans.length);
}

/** The span that holds a time or lies nearest to it, or null if there are none. */
export function nearestSpan(spans, time) {
  const distance = (span) => Math.max(span.start - time, time - span.end);
  return spans.reduce((best, span) => (best && distance(best) <= distance(span) ? best : span), null);
}

/** A search among sorted spans for those that hold a time. The one that started last comes first. */
export function spanFinder(spans) {
  let furthest = 0;
  const reach = spans.map((span) => (furthest = Math.max(furthest, span.end)));
  return (time) => {
    const found = [];
    for (let place = startedBy(spans, time) - 1; place >= 0 && reach[place] > time; place--) {
      if (holds(spans[place], time)) found.push(spans[place]);
    }
    return found;
  };
}
