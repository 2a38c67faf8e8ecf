// The bar under the lanes, which describes the current turn and leads to the doubtful ones.

import { byId, showSpeaker } from "./dom.js";
import { clock, counted } from "./wording.js";

export function showTurnBar({ labels, playback }) {
  function show() {
    const { turn } = playback;
    showSpeaker(byId("reassign"), turn?.speaker);
    byId("reassign").disabled = byId("again").disabled = !turn;
    byId("turn-facts").textContent = turn ? [`${clock(turn.start, 1)} – ${clock(turn.end, 1)}`, ...certainty(turn)].join(" · ") : "";
    byId("confirm").hidden = !turn?.doubtful;
    byId("next-doubtful").hidden = !labels.doubtful.length;
    byId("doubtful-count").textContent = counted(labels.doubtful.length, "doubtful turn");
  }
  labels.on("change", show);
  playback.on("turn", show);
  show();
}

export function certainty({ checked, confidence }) {
  if (checked) return ["checked"];
  return confidence === null ? [] : [`confidence ${confidence.toFixed(2)}`];
}
