// The result beside its reference: the figures, the strip that shows where the errors lie, and the error that
// is being visited, with what would fix it.

import { painter } from "./canvas.js";
import { byId, styleValue } from "./dom.js";
import { ERROR_KINDS, scored } from "./scoring.js";
import { byStart, clamp, lengthOf, middleOf, nearestSpan } from "./spans.js";
import { carving, filling, newSpeaker } from "./turn-edits.js";
import { counted, fromTo } from "./wording.js";

// Seconds. Shorter errors are mostly the edges of turns, and are not worth a visit.
const AUDIBLE_ERROR = 0.3;

export class Reference {
  /** The error that edits apply to. It lasts until the playhead is moved or the error is fixed. */
  current = null;
  #visited = null;
  #parts;

  /** `spans` has a [name, [[start, end], ...]] for each of its speakers. */
  constructor(spans, parts) {
    const { labels, playback, view } = (this.#parts = parts);
    this.speakers = spans.map(([name, own]) => ({
      name,
      turns: own.map(([start, end]) => ({ start, end })),
    }));
    const repaint = painter(byId("errors"), (pen, width, height) =>
      this.#paint(pen, view.scale(width), height),
    );
    const rescore = () => {
      Object.assign(this, scored(this.speakers, labels.speakers));
      this.stops = this.errors.filter((error) => lengthOf(error) >= AUDIBLE_ERROR - 1e-6).sort(byStart);
      this.#showFigures();
      this.choose(this.#visited);
      repaint();
    };
    for (const part of document.querySelectorAll(".with-reference")) part.hidden = false;
    labels.on("change", rescore);
    view.on("change", repaint);
    view.on("change", () => this.#showMark());
    playback.on("seek resume", () => this.choose(null));
    rescore();
  }

  /** The next error that can be heard, or with a negative `step` the one before. The ends join. */
  next(step) {
    const [{ stops }, time] = [this, this.#visited?.start ?? this.#parts.playback.time];
    const place = stops.indexOf(this.current);
    if (place >= 0) return stops.at((place + step) % stops.length);
    if (step > 0) return stops.find((error) => error.start >= time) ?? stops[0];
    return stops.findLast((error) => error.start < time) ?? stops.at(-1);
  }

  /** The error at a height in the strip, from 0 to 1, that lies within `slack` seconds of a time. */
  errorAt(height, time, slack) {
    const kind = ERROR_KINDS[Math.floor(height * ERROR_KINDS.length)];
    const near = this.errors.filter((error) => error.start - slack <= time && time <= error.end + slack);
    return nearestSpan(
      near.filter((error) => error.kind === kind),
      time,
    );
  }

  /** Errors are found anew after each edit, so the visited one is looked up, and is back after an undo. */
  choose(visited) {
    const isVisited = (error) =>
      error.kind === visited.kind && error.expected === visited.expected && !byStart(error, visited);
    this.#visited = visited;
    this.current = (visited && this.errors.find(isVisited)) ?? null;
    byId("error-bar").hidden = !this.current;
    byId("turn-bar").hidden = Boolean(this.current);
    this.#showMark();
    if (this.current) this.#describe(this.current);
  }

  /** The turn in which an error lies, which a miss has not. */
  turnOf(error) {
    return this.#parts.labels.turnsAt(middleOf(error)).find((turn) => turn.speaker === error.found);
  }

  /** Who the reference says speaks in an error: one of ours, somebody new, or in a false alarm nobody. */
  rightSpeaker({ expected }) {
    return expected && (this.#ours(expected) ?? newSpeaker(this.#parts.labels, expected.name));
  }

  /** The edit that gives an error's stretch to a speaker, or to nobody. */
  giving(error, speaker) {
    const { labels } = this.#parts;
    if (error.found) return carving(labels, error, error.found, speaker);
    return speaker ? filling(labels, error, speaker) : null;
  }

  #ours(expected) {
    return expected && [...this.matches].find(([, theirs]) => theirs === expected)?.[0];
  }

  #describe(error) {
    const { kind, expected, found, others } = error;
    const ours = this.#ours(expected)?.name;
    const theirs = ours === expected?.name ? ours : `${expected.name} (${ours ?? "nobody"} here)`;
    const only = others.length ? `only ${others.map(({ name }) => name).join(" and ")}` : "nobody";
    const right = this.rightSpeaker(error)?.name;
    const [text, fix] = {
      miss: [`Missed ${fromTo(error)}; the reference has ${theirs}`, `Add it to ${right}`],
      "false-alarm": [
        `False alarm ${fromTo(error)} for ${found?.name}; the reference has ${only}`,
        "Remove it",
      ],
      confusion: [
        `Confused ${fromTo(error)}; the reference has ${theirs}, not ${found?.name}`,
        `Give it to ${right}`,
      ],
    }[kind];
    const place = this.stops.indexOf(error);
    byId("error-place").textContent =
      place < 0 ? "A short error" : `Error ${place + 1} of ${this.stops.length}`;
    byId("error-facts").textContent = text;
    byId("fix-error").querySelector(".name").textContent = fix;
  }

  #showMark() {
    const [mark, { view }] = [byId("error-mark"), this.#parts];
    const [left, right] = [this.current?.start, this.current?.end].map((time) =>
      clamp(view.scale(1).x(time), 0, 1),
    );
    mark.hidden = !(right > left);
    Object.assign(mark.style, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
  }

  #showFigures() {
    const rate = (errors) => {
      const seconds = errors.reduce((sum, error) => sum + lengthOf(error), 0);
      return this.referenceSeconds ? `${((100 * seconds) / this.referenceSeconds).toFixed(1)}%` : "–";
    };
    byId("der").textContent = rate(this.errors);
    for (const kind of ERROR_KINDS)
      byId(kind).textContent = rate(this.errors.filter((error) => error.kind === kind));
    byId("error-count").textContent = counted(this.stops.length, "error");
    byId("next-error").disabled = !this.stops.length;
  }

  #paint(pen, scale, height) {
    const pitch = height / ERROR_KINDS.length;
    pen.fillStyle = styleValue("--error-well");
    ERROR_KINDS.forEach((_, row) => pen.fillRect(0, row * pitch + 2, scale.x(scale.end), pitch - 4));
    pen.fillStyle = styleValue("--error");
    for (const [left, width, { kind }] of scale.bars(this.errors))
      pen.fillRect(left, ERROR_KINDS.indexOf(kind) * pitch + 2, width, pitch - 4);
  }
}
