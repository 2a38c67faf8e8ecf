// Puts the page together, from the recording in it or from one that the page around it hands over.

import { makeActions } from "./actions.js";
import { bindControls } from "./controls.js";
import { byId, element } from "./dom.js";
import { handleGestures } from "./gestures.js";
import { keepEdits } from "./keeping.js";
import { Labels } from "./labels.js";
import { Lanes } from "./lanes.js";
import { Playback } from "./playback.js";
import { Reference } from "./reference.js";
import { embeddedSound } from "./sound.js";
import { showSpeakers } from "./speakers.js";
import { toast } from "./toast.js";
import { showTranscript } from "./transcript.js";
import { showTransport } from "./transport.js";
import { showTurnBar } from "./turn-bar.js";
import { View } from "./view.js";
import { showWaveform } from "./waveform.js";
import { clock, counted } from "./wording.js";

// So many speakers fit beside the transcript alone.
const SHORT_LIST = 5;

async function mount({ result, waveform, paragraphs, reference }, sound) {
  const labels = new Labels(result);
  const download = keepEdits(result, labels);
  const duration = result.duration ?? labels.turns.reduce((last, turn) => Math.max(last, turn.end), 0);
  const parts = { labels, playback: new Playback(labels, duration), view: new View(duration) };
  // Before the parts that show its findings, so that it hears of an edit first.
  parts.reference = reference && new Reference(reference, labels, parts.view);
  const actions = makeActions(parts);
  showHeading(result, labels, duration);
  showTransport(parts);
  showWaveform(waveform, labels, parts.view);
  handleGestures(parts, new Lanes(parts));
  showTurnBar(parts);
  showSpeakers(parts, actions);
  showTranscript(paragraphs, parts, actions);
  bindControls(parts, actions, download);
  labels.on("edit", toast);
  byId("app").classList.toggle("tall-aside", Boolean(reference) || labels.originalNames.length > SHORT_LIST);
  byId("app").hidden = false;
  parts.playback.load(await sound);
}

function showHeading(result, labels, duration) {
  const summarise = () => {
    const facts = [
      clock(duration),
      counted(labels.speakers.length, "speaker"),
      counted(labels.turns.length, "turn"),
    ];
    byId("summary").textContent = facts.join(" · ");
  };
  byId("title").textContent = result.name;
  byId("notes").append(...(result.notes ?? []).map((note) => element("p", {}, note)));
  labels.on("change", summarise);
  summarise();
}

function awaitRecording() {
  addEventListener("message", function receive({ source, origin: sender, data: message }) {
    if (source !== parent || sender !== origin || !message?.data?.result) return;
    removeEventListener("message", receive);
    mount(message.data, message.file);
  });
}

if (byId("recording")) mount(JSON.parse(byId("recording").textContent), embeddedSound());
else awaitRecording();
