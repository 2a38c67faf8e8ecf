// One result in the player, under the choice of how many speakers it has.

import { byId, element } from "./dom.js";
import { UNKEPT, editsKey, keep, unkept } from "./results.js";
import { abilities, call } from "./server.js";

export const readAnswer = (blob) => new Response(blob).json();

/** Of the counts that the answer has, the nearest to `wanted`. */
export function nearestCount(answer, wanted) {
  const distance = (count) => Math.abs(count - (wanted ?? answer.found));
  return Object.keys(answer.counts)
    .map(Number)
    .reduce((best, count) => (distance(count) < distance(best) ? count : best));
}

export function closePlayer() {
  byId("stage").querySelector("iframe")?.remove();
}

export async function openPlayer(result) {
  const frame = element("iframe", { src: "player", title: "Player" });
  const loaded = new Promise((resolve) => (frame.onload = resolve));
  byId("stage").append(frame);
  const [answer] = await Promise.all([readAnswer(result.answer), loaded]);
  if (!frame.isConnected) return;

  const { player } = frame.contentWindow;
  player.open({
    file: result.sound,
    data: { ...answer.counts[result.count], words: answer.words ?? undefined, waveform: answer.waveform },
    key: editsKey(result),
  });
  offerCounts(answer, result.count);
  showNote(result);
  byId("recount").onchange = async () => {
    Object.assign(result, { count: Number(byId("recount").value), wanted: null });
    player.replace(answer.counts[result.count]);
    await keep(result);
    showNote(result);
  };
  if (byId("lock").hidden) frame.focus();
  // Until the server has answered, which may wait for its token, the player offers what it can write itself.
  const { downloads } = await abilities();
  if (frame.isConnected)
    player.offer(downloads[result.hasWords ? "with_words" : "without_words"].map(asFormat));
}

function offerCounts({ counts, found, runner_up: runnerUp }, chosen) {
  const remarks = { [runnerUp]: " (also likely)", [found]: " (found)" };
  const options = Object.keys(counts).map((count) => new Option(count + (remarks[count] ?? ""), count));
  byId("recount").replaceChildren(...options);
  byId("recount").value = chosen;
  byId("recount").disabled = options.length < 2;
}

function showNote({ id, count, wanted }) {
  const unmet = `You asked for ${wanted} speakers, and the nearest result has ${count}.`;
  const aboutCount = wanted && wanted !== count ? unmet : "";
  byId("stage-note").textContent = unkept.has(id) ? UNKEPT : aboutCount;
  byId("stage-note").classList.toggle("failed", unkept.has(id));
}

const asFormat = ({ name, label, suffix }) => ({
  label,
  suffix,
  hint: suffix.slice(suffix.lastIndexOf(".")),
  async write(body) {
    // The token may have changed since the result was opened.
    await abilities();
    return (await call("POST", `downloads/${name}`, { body, type: "blob" })).response;
  },
});
