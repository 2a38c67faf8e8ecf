// The pointer on the timeline: click to seek, drag sideways to pan, pinch to zoom. Drag a turn to another lane or
// by an edge, and double-click in a lane to add one.

import { pointOn } from "./canvas.js";
import { byId } from "./dom.js";
import { REACH } from "./lanes.js";
import { clamp } from "./spans.js";
import { SHORTEST_TURN, givingTurns, trimming } from "./turn-edits.js";
import { fromTo } from "./wording.js";

// Pixels. Less than this is a click by an unsteady hand.
const DRAG_FROM = 5;

export function handleGestures({ labels, playback, view, reference }, lanes, actions) {
  const scale = () => view.scale(lanes.canvas.clientWidth);

  /** What lies under the pointer: its point, and any turn, edge of that turn, or error. */
  function target(canvas, event) {
    const point = pointOn(canvas, event);
    const reach = event.pointerType === "touch" ? 3 * REACH : REACH;
    const [time, turn] = [scale().time(point.x), canvas === lanes.canvas ? lanes.turnAt(point) : undefined];
    const inStrip = canvas === byId("errors");
    const error =
      inStrip && reference.errorAt(point.y / canvas.clientHeight, time, reach / scale().perSecond);
    return { ...point, time, turn, error, edge: turn && lanes.edgeAt(point, turn, reach) };
  }

  /** The turn's edge that was pressed, moved as far as the pointer. */
  function movedEdge({ turn, edge, time }, now) {
    const range =
      edge === "start" ? [0, turn.end - SHORTEST_TURN] : [turn.start + SHORTEST_TURN, view.duration];
    return { [edge]: clamp(turn[edge] + now.time - time, ...range) };
  }

  for (const canvas of byId("tracks").querySelectorAll("canvas")) {
    let press = null;

    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      labels.settle();
      getSelection().removeAllRanges();
      press = { ...target(canvas, event), viewStart: view.start, kind: "click" };
      canvas.setPointerCapture(event.pointerId);
    });

    canvas.addEventListener("pointermove", (event) => {
      const now = target(canvas, event);
      if (!press) return describe(canvas, now);
      const { turn } = press;
      const [across, down] = [Math.abs(now.x - press.x), Math.abs(now.y - press.y)];
      if (press.kind === "click" && Math.max(across, down) > DRAG_FROM) {
        press.kind = turn && down > across ? "move" : press.edge ? "trim" : "pan";
      }
      if (press.kind === "pan") view.moveTo(press.viewStart - (now.x - press.x) / scale().perSecond);
      if (press.kind === "move") lanes.previewDrop({ turn, speaker: lanes.speakerAt(now) });
      if (press.kind === "trim")
        lanes.previewDrop({ turn: { ...turn, ...movedEdge(press, now) }, speaker: turn.speaker });
    });

    canvas.addEventListener("pointerup", (event) => {
      if (!press) return;
      const [{ kind, turn, time, error }, now] = [press, target(canvas, event)];
      const speaker = lanes.speakerAt(now);
      if (kind === "click" && error) actions.visitError(error);
      else if (kind === "click") playback.seek(turn ? clamp(time, turn.start, turn.end) : time, turn);
      if (kind === "move" && speaker && speaker !== turn.speaker) labels.apply(givingTurns([turn], speaker));
      if (kind === "trim") labels.apply(trimming(labels, turn, movedEdge(press, now)));
    });

    canvas.addEventListener("lostpointercapture", () => {
      press = null;
      lanes.previewDrop(null);
    });

    canvas.addEventListener("wheel", (event) => handleWheel(event, view, canvas), { passive: false });
  }

  lanes.canvas.addEventListener("dblclick", (event) => {
    const place = target(lanes.canvas, event);
    if (!place.turn && lanes.speakerAt(place))
      actions.addTurn(Math.max(place.time, 0), lanes.speakerAt(place));
  });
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

function describe(canvas, { turn, edge, error }) {
  canvas.style.cursor = edge ? "ew-resize" : turn || error ? "pointer" : "";
  canvas.title = turn ? `${turn.speaker.name}, ${fromTo(turn)}` : "";
}
