// A lane for each speaker, and for each of the reference's.
//
// The canvas is only as tall as the part that shows, and stays in place while the names scroll.

import { painter } from "./canvas.js";
import { byId, fromTemplate, showSpeaker, styleValue } from "./dom.js";
import { countHiddenRows } from "./overflow.js";
import { clamp, holds } from "./spans.js";

const [FEW_LANES, CROWDED_FROM] = [4, 9];
// Pixels by which a pointer may miss a thin turn.
export const REACH = 4;

export class Lanes {
  canvas = byId("lanes");
  #scroller = byId("lane-track");
  #dropTarget = null;

  constructor({ labels, playback, view, reference }) {
    Object.assign(this, { labels, playback, view, reference });
    this.repaint = painter(this.canvas, (...size) => this.#paint(...size));
    this.#scroller.addEventListener("scroll", this.repaint);
    labels.on("change", () => this.#layOut());
    view.on("change", this.repaint);
    playback.on("turn", () => this.#showCurrent());
    countHiddenRows(this.#scroller, byId("lane-names"));
    this.#layOut();
  }

  /** The speaker whose lane is at a point of the canvas, unless it is the reference's. */
  speakerAt({ y }) {
    if (y < 0 || y > this.canvas.clientHeight) return undefined;
    return this.labels.speakers[Math.floor((y + this.#scroller.scrollTop) / this.height)];
  }

  turnAt(point) {
    const scale = this.view.scale(this.canvas.clientWidth);
    const [time, slack] = [scale.time(point.x), REACH / scale.perSecond];
    const near = this.speakerAt(point)?.turns.filter(
      ({ start, end }) => start - slack <= time && time <= end + slack,
    );
    return near?.findLast((turn) => holds(turn, time)) ?? near?.[0];
  }

  /** "start" or "end", if a point is on that edge of a turn which is wide enough to have a middle too. */
  edgeAt(point, turn, reach) {
    const scale = this.view.scale(this.canvas.clientWidth);
    if (scale.x(turn.end) - scale.x(turn.start) < 3 * reach) return undefined;
    return ["start", "end"].find((edge) => Math.abs(scale.x(turn[edge]) - point.x) <= reach);
  }

  /** Shows where a dragged turn would land: `{turn, speaker}`, or null. */
  previewDrop(target) {
    this.#dropTarget = target;
    this.repaint();
  }

  #layOut() {
    this.rows = [...this.labels.speakers, ...(this.reference?.speakers ?? [])];
    const roomy = matchMedia("(pointer: coarse)").matches && this.rows.length <= FEW_LANES;
    this.height = roomy ? 44 : this.rows.length >= CROWDED_FROM ? 16 : 26;
    this.#scroller.style.setProperty("--lane", `${this.height}px`);
    this.#scroller.style.setProperty("--lanes", this.rows.length);
    const names = this.rows.map((speaker) => {
      const name = fromTemplate("lane-name");
      showSpeaker(name, speaker);
      name.classList.toggle("of-reference", !speaker.colour);
      name.title = speaker.colour ? speaker.name : `${speaker.name}, in the reference`;
      return name;
    });
    byId("lane-names").replaceChildren(...names);
    this.repaint();
  }

  #showCurrent() {
    const [row, scroller] = [this.rows.indexOf(this.playback.turn?.speaker), this.#scroller];
    const top = row * this.height - scroller.scrollTop;
    const hidden = top < 0 || top + this.height > scroller.clientHeight;
    if (row >= 0 && hidden && !scroller.matches(":hover"))
      scroller.scrollTop += top - scroller.clientHeight / 2;
    this.repaint();
  }

  #paint(pen, width, height) {
    const [scale, tall] = [this.view.scale(width), this.height - (this.height > 20 ? 6 : 4)];
    const [well, faint, ink, paper] = ["--well", "--faint", "--ink", "--card"].map(styleValue);
    const bar = (left, top, wide) => {
      if (wide < 6) return pen.fillRect(left, top, wide, tall);
      pen.beginPath();
      pen.roundRect(left, top, wide, tall, 3);
      pen.fill();
    };
    this.rows.forEach((speaker, row) => {
      const top = row * this.height + (this.height - tall) / 2 - this.#scroller.scrollTop;
      if (top < -this.height || top > height) return;
      pen.fillStyle = well;
      bar(0, top, width);
      pen.fillStyle = speaker.colour ?? faint;
      const bars = [...scale.bars(speaker.turns)];
      for (const [left, wide] of bars) bar(left, top, wide);
      for (const [left, wide, turn] of bars)
        if (turn.doubtful) paintDoubt(pen, left, top, wide, tall, paper, ink);
      const outlined = [];
      if (this.playback.turn?.speaker === speaker) outlined.push(this.playback.turn);
      if (this.#dropTarget?.speaker === speaker) outlined.push(this.#dropTarget.turn);
      Object.assign(pen, { strokeStyle: ink, lineWidth: 1.5 });
      for (const [left, wide] of outlined.flatMap((turn) => [...scale.bars([turn])])) {
        pen.beginPath();
        pen.roundRect(left - 1, top - 1.5, wide + 2, tall + 3, 4);
        pen.stroke();
      }
    });
  }
}

/** A doubtful turn is pale, with a question mark or, where there is no room for one, a dot. */
function paintDoubt(pen, left, top, wide, tall, paper, ink) {
  Object.assign(pen, { fillStyle: paper, globalAlpha: 0.55 });
  pen.fillRect(left, top, wide, tall);
  Object.assign(pen, { fillStyle: ink, globalAlpha: 1 });
  const dot = clamp(2 * wide, 1.5, 3);
  if (wide < 8) return pen.fillRect(left + (wide - dot) / 2, top - 2, dot, dot);
  Object.assign(pen, { font: "bold 11px sans-serif", textAlign: "center" });
  pen.fillText("?", left + wide / 2, top + tall / 2 + 4);
}
