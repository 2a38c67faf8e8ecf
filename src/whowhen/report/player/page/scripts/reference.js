// The result beside its reference: the figures, and the strip that shows where the errors lie.

import { painter } from "./canvas.js";
import { byId, styleValue } from "./dom.js";
import { scored } from "./scoring.js";
import { byStart, lengthOf } from "./spans.js";

// Seconds. Shorter errors are mostly the edges of turns, and are not worth a visit.
const AUDIBLE_ERROR = 0.3;

export class Reference {
  /** `spans` has a [name, [[start, end], ...]] for each of its speakers. */
  constructor(spans, labels, view) {
    this.speakers = spans.map(([name, own]) => ({
      name,
      turns: own.map(([start, end]) => ({ start, end })),
    }));
    const repaint = painter(byId("errors"), (pen, width, height) =>
      this.#paint(pen, view.scale(width), height),
    );
    const rescore = () => {
      Object.assign(this, scored(this.speakers, labels.speakers));
      const everywhere = this.errors.flatMap((error) => error.spans);
      this.audibleErrors = everywhere.filter((span) => lengthOf(span) >= AUDIBLE_ERROR).sort(byStart);
      this.#showFigures();
      repaint();
    };
    for (const part of document.querySelectorAll(".with-reference")) part.hidden = false;
    labels.on("change", rescore);
    view.on("change", repaint);
    rescore();
  }

  #showFigures() {
    const rate = (seconds) =>
      this.referenceSeconds ? `${((100 * seconds) / this.referenceSeconds).toFixed(1)}%` : "–";
    byId("der").textContent = rate(this.errors.reduce((sum, error) => sum + error.seconds, 0));
    for (const { kind, seconds } of this.errors) byId(kind).textContent = rate(seconds);
    byId("next-error").disabled = !this.audibleErrors.length;
  }

  #paint(pen, scale, height) {
    const pitch = height / this.errors.length;
    this.errors.forEach(({ spans }, row) => {
      pen.fillStyle = styleValue("--error-well");
      pen.fillRect(0, row * pitch + 2, scale.x(scale.end), pitch - 4);
      pen.fillStyle = styleValue("--error");
      for (const [left, width] of scale.bars(spans)) pen.fillRect(left, row * pitch + 2, width, pitch - 4);
    });
  }
}
