// The play button, the clock, the bar that shows the whole recording, and the playhead.

import { painter } from "./canvas.js";
import { byId, setText, styleValue } from "./dom.js";
import { mainSpeaker } from "./waveform.js";
import { clock } from "./wording.js";

export function showTransport({ labels, playback, view }) {
  const [seeker, playhead, waveform] = ["seeker", "playhead", "waveform"].map(byId);
  let trackWidth = 0;

  function showTime() {
    setText(byId("time"), clock(playback.time));
    seeker.value = playback.time;
    seeker.ariaValueText = clock(playback.time);
    playhead.hidden = !view.shows(playback.time);
    playhead.style.translate = `${view.scale(trackWidth).x(playback.time)}px`;
  }

  function showView() {
    const { style } = byId("window");
    style.left = `${(100 * view.start) / view.duration}%`;
    style.width = `${(100 * view.length) / view.duration}%`;
    byId("window").hidden = byId("zoom-out").disabled = byId("zoom-whole").disabled = view.whole;
    showTime();
  }

  function showState() {
    byId("play").ariaLabel = playback.playing ? "Pause" : "Play";
    byId("play").disabled = !playback.ready || playback.failed;
    byId("speed").textContent = `${playback.speed}×`;
    byId("unplayable").hidden = !playback.failed;
  }

  const bringIntoView = () => view.shows(playback.time) || view.moveTo(playback.time - view.length / 10);
  playback.on("seek", bringIntoView);
  playback.on("time", () => {
    // The view turns its page with the playhead, unless somebody has moved it away.
    if (!playhead.hidden) bringIntoView();
    showTime();
  });
  playback.on("state", showState);
  view.on("change", showView);
  labels.on(
    "change",
    painter(byId("overview"), (...size) => paintOverview(labels, view.duration, ...size)),
  );
  new ResizeObserver(() => {
    trackWidth = waveform.clientWidth;
    byId("marks").style.setProperty("--track", `${trackWidth}px`);
    showView();
  }).observe(waveform);
  seeker.max = playback.duration;
  seeker.addEventListener("input", () => playback.seek(seeker.valueAsNumber));
  byId("duration").textContent = clock(playback.duration);
  // Or the bar beside the clock would shrink under the pointer as the time gains a digit.
  byId("time").style.minWidth = `${clock(playback.duration).length - 0.5}ch`;
  showState();
}

function paintOverview(labels, duration, pen, width, height) {
  const quiet = styleValue("--line");
  for (let x = 0; x < width; x++) {
    pen.fillStyle = mainSpeaker(labels, (x * duration) / width, duration / width)?.colour ?? quiet;
    pen.fillRect(x, 0, 1.5, height);
  }
}
