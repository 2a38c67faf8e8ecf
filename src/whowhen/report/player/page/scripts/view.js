// The stretch of the recording that the waveform and lanes show.

import { Emitter } from "./dom.js";
import { clamp } from "./spans.js";

const CLOSEST_SECONDS = 2;

export class View extends Emitter {
  start = 0;

  constructor(duration) {
    super();
    this.duration = this.length = Math.max(duration, 0.01);
  }

  get end() {
    return this.start + this.length;
  }

  get whole() {
    return this.length >= this.duration;
  }

  shows(time) {
    return this.start <= time && time <= this.end;
  }

  moveTo(start, length = this.length) {
    this.length = this.#allowed(length);
    this.start = clamp(start, 0, this.duration - this.length);
    this.emit("change");
  }

  /** `fixed` is the time that stays in its place. */
  zoom(factor, fixed) {
    const length = this.#allowed(this.length / factor);
    this.moveTo(fixed - ((fixed - this.start) * length) / this.length, length);
  }

  /** Converts between this view and a canvas of some width. */
  scale(width) {
    const { start, end } = this;
    const perSecond = width / this.length;
    const x = (time) => (time - start) * perSecond;
    return {
      start,
      end,
      perSecond,
      x,
      time: (left) => start + left / perSecond,
      /** The left edge and width of each span that shows, and the span. */
      *bars(spans) {
        for (const span of spans) {
          if (span.start > end) break;
          if (span.end < start) continue;
          const left = Math.max(x(span.start), -8);
          yield [left, Math.max(Math.min(x(span.end), width + 8) - left, 0.75), span];
        }
      },
    };
  }

  #allowed(length) {
    return Math.min(Math.max(length, CLOSEST_SECONDS), this.duration);
  }
}
