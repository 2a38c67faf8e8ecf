// The pointer on the timeline: click to seek, drag sideways to pan, drag a turn to another lane, pinch to zoom.

import { pointOn } from "./canvas.js";
import { byId } from "./dom.js";
import { clamp } from "./spans.js";
import { fromTo } from "./wording.js";

// Pixels. Less than this is a click by an unsteady hand.
const DRAG_FROM = 5;

export function handleGestures({ labels, playback, view }, lanes) {
  for (const canvas of byId("tracks").querySelectorAll("canvas")) {
    const scale = () => view.scale(canvas.clientWidth);
    const turnAt = (point) => (canvas === lanes.canvas ? lanes.turnAt(point) : undefined);
    let press = null;

    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      const point = pointOn(canvas, event);
      press = { ...point, turn: turnAt(point), viewStart: view.start, kind: "click" };
      canvas.setPointerCapture(event.pointerId);
    });

    canvas.addEventListener("pointermove", (event) => {
      const point = pointOn(canvas, event);
      if (!press) return describe(canvas, turnAt(point));
      const [across, down] = [Math.abs(point.x - press.x), Math.abs(point.y - press.y)];
      if (press.kind === "click" && Math.max(across, down) > DRAG_FROM) {
        press.kind = press.turn && down > across ? "move" : "pan";
      }
      if (press.kind === "pan") view.moveTo(press.viewStart - (point.x - press.x) / scale().perSecond);
      if (press.kind === "move") lanes.previewDrop({ turn: press.turn, speaker: lanes.speakerAt(point) });
    });

    canvas.addEventListener("pointerup", (event) => {
      if (!press) return;
      const { kind, turn } = press;
      const [time, speaker] = [scale().time(press.x), lanes.speakerAt(pointOn(canvas, event))];
      if (kind === "click") playback.seek(turn ? clamp(time, turn.start, turn.end) : time, turn);
      if (kind === "move" && speaker && speaker !== turn.speaker) labels.assign([turn], speaker);
    });

    canvas.addEventListener("lostpointercapture", () => {
      press = null;
      lanes.previewDrop(null);
    });

    canvas.addEventListener("wheel", (event) => handleWheel(event, view, canvas), { passive: false });
  }
}

/** A touchpad's pinch arrives as a wheel with Ctrl. A plain wheel is left to scroll the lanes and the page. */
function handleWheel(event, view, canvas) {
  const scale = view.scale(canvas.clientWidth);
  if (event.ctrlKey || event.metaKey) {
    view.zoom(Math.exp(-clamp(event.deltaY, -40, 40) / 100), scale.time(pointOn(canvas, event).x));
  } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    view.moveTo(view.start + (event.deltaX || event.deltaY) / scale.perSecond);
  } else {
    return;
  }
  event.preventDefault();
}

function describe(canvas, turn) {
  canvas.style.cursor = turn ? "pointer" : "";
  canvas.title = turn ? `${turn.speaker.name}, ${fromTo(turn)}` : "";
}
