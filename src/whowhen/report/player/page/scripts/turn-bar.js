// The bar under the lanes, which describes the current turn, edits it, and leads to the doubtful ones.

import { byId, showSpeaker } from "./dom.js";
import { certainty, fromTo } from "./wording.js";

export function showTurnBar({ labels, playback }) {
  function show() {
    const { turn } = playback;
    showSpeaker(byId("reassign"), turn?.speaker ?? { name: "No turn here" });
    for (const id of ["reassign", "again", "split", "delete-turn"]) byId(id).disabled = !turn;
    byId("turn-facts").textContent = turn ? [fromTo(turn), ...certainty(turn)].join(" · ") : "";
    byId("confirm").hidden = !turn?.doubtful;
    byId("add-words").hidden = !turn || turn.words.length > 0 || !labels.words.length;
    byId("next-doubtful").hidden = !labels.doubtful.length;
    byId("doubtful-count").textContent = `${labels.doubtful.length.toLocaleString("en")} doubtful`;
  }
  labels.on("change", show);
  playback.on("turn", show);
  show();
}
