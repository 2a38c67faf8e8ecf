// The bar under the lanes, which describes the current turn and leads to the doubtful ones.

import { byId, showSpeaker } from "./dom.js";
import { certainty, counted, fromTo } from "./wording.js";

export function showTurnBar({ labels, playback }) {
  function show() {
    const { turn } = playback;
    showSpeaker(byId("reassign"), turn?.speaker);
    byId("reassign").disabled = byId("again").disabled = !turn;
    byId("turn-facts").textContent = turn ? [fromTo(turn), ...certainty(turn)].join(" · ") : "";
    byId("confirm").hidden = !turn?.doubtful;
    byId("next-doubtful").hidden = !labels.doubtful.length;
    byId("doubtful-count").textContent = counted(labels.doubtful.length, "doubtful turn");
  }
  labels.on("change", show);
  playback.on("turn", show);
  show();
}
