// The waveform in its speakers' colours, under a ruler.

import { painter } from "./canvas.js";
import { byId, styleValue } from "./dom.js";
import { bytesOf } from "./sound.js";
import { clock } from "./wording.js";

const RULER_HEIGHT = 20;
const BAR_PITCH = 3;
const TICK_SPACING = 76;
const TICK_SECONDS = [0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200];

export function showWaveform(waveform, labels, view) {
  const levelOf = waveform ? levelMeter(waveform) : () => 0.2;
  const repaint = painter(byId("waveform"), (pen, width, height) => {
    const scale = view.scale(width);
    paintRuler(pen, scale, width);
    const [middle, reach] = [(RULER_HEIGHT + height) / 2, (height - RULER_HEIGHT) / 2 - 3];
    const [step, quiet] = [BAR_PITCH / scale.perSecond, styleValue("--faint")];
    // Bars lie at fixed times, or they would flicker as the view moves.
    for (let time = Math.floor(scale.start / step) * step; time < scale.end; time += step) {
      const half = Math.max(0.5, reach * levelOf(time, time + step));
      pen.fillStyle = mainSpeaker(labels, time, step)?.colour ?? quiet;
      pen.fillRect(Math.round(scale.x(time)), middle - half, BAR_PITCH - 1, 2 * half);
    }
  });
  labels.on("change", repaint);
  view.on("change", repaint);
}

/** Whoever talks at the most of a few moments in a stretch of time. */
export function mainSpeaker(labels, start, length) {
  const heard = [0.5, 0.3, 0.7, 0.1, 0.9].map((part) => labels.turnAt(start + part * length)?.speaker);
  const votes = heard.map((speaker) => (speaker ? heard.filter((other) => other === speaker).length : 0));
  return heard[votes.indexOf(Math.max(...votes))];
}

/** A function that gives the level from 0 to 1 between two times, as quickly for hours as for a moment. */
function levelMeter({ per_second: perSecond, levels }) {
  const bytes = bytesOf(levels);
  const energy = new Float64Array(bytes.length + 1);
  bytes.forEach((level, place) => (energy[place + 1] = energy[place] + level * level));
  return (start, end) => {
    const first = Math.floor(start * perSecond);
    const last = Math.min(Math.max(Math.floor(end * perSecond), first + 1), bytes.length);
    return last > first ? Math.sqrt((energy[last] - energy[first]) / (last - first)) / 255 : 0;
  };
}

function paintRuler(pen, scale, width) {
  const step =
    TICK_SECONDS.find((seconds) => seconds * scale.perSecond >= TICK_SPACING) ?? TICK_SECONDS.at(-1);
  const [line, ink] = [styleValue("--faint"), styleValue("--soft")];
  pen.font = `11px ${styleValue("--font")}`;
  for (let tick = Math.floor(scale.start / step); tick * step < scale.end; tick++) {
    const [x, text] = [Math.round(scale.x(tick * step)), clock(tick * step, step < 1 ? 1 : 0)];
    pen.fillStyle = line;
    pen.fillRect(x, 4, 1, 12);
    pen.fillStyle = ink;
    if (x >= 0 && x + 5 + pen.measureText(text).width <= width) pen.fillText(text, x + 5, 14);
  }
}
