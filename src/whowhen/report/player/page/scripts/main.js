// Puts the page together, from the recording in it or from one that the page around it hands over.

import { playingActions } from "./actions.js";
import { bindControls } from "./controls.js";
import { allowCopying } from "./copying.js";
import { byId, element } from "./dom.js";
import { Downloads } from "./downloads.js";
import { editingActions } from "./editing.js";
import { allowFinding } from "./finding.js";
import { handleGestures } from "./gestures.js";
import { keepEdits } from "./keeping.js";
import { Labels } from "./labels.js";
import { Lanes } from "./lanes.js";
import { Lines } from "./lines.js";
import { Playback } from "./playback.js";
import { Reference } from "./reference.js";
import { selectedWords, showSelectionBar } from "./selecting.js";
import { embeddedSound } from "./sound.js";
import { showSpeakers } from "./speakers.js";
import { toast } from "./toast.js";
import { showTranscript } from "./transcript.js";
import { showTransport } from "./transport.js";
import { showTurnBar } from "./turn-bar.js";
import { keepingNames } from "./turn-edits.js";
import { Typing } from "./typing.js";
import { View } from "./view.js";
import { showWaveform } from "./waveform.js";
import { joinedText } from "./word-edits.js";
import { clock, counted } from "./wording.js";

// So many speakers fit beside the transcript alone.
const SHORT_LIST = 4;

/** The parts hear of a change in the order in which they are made, so each comes after those that it reads. */
function mount(data, sound, hostKey) {
  const labels = new Labels(data);
  const downloads = new Downloads(labels, keepEdits(labels, hostKey));
  const duration = data.result.duration ?? labels.turns.reduce((last, turn) => Math.max(last, turn.end), 0);
  const [playback, view] = [new Playback(labels, duration), new View(duration)];
  const parts = { labels, downloads, playback, view, lines: new Lines(labels) };
  parts.reference = data.reference && new Reference(data.reference, parts);
  parts.typing = new Typing(parts);
  const actions = playingActions(parts);
  Object.assign(actions, editingActions(parts, actions), { copy: allowCopying(parts) });
  showHeading(parts);
  showTransport(parts);
  showWaveform(data.waveform, labels, view);
  handleGestures(parts, new Lanes(parts), actions);
  showTurnBar(parts);
  showSpeakers(parts, actions);
  showTranscript(parts, actions);
  showSelectionBar(parts);
  const find = allowFinding(parts);
  actions.find = () => find(joinedText(selectedWords(parts).slice(0, 8)));
  bindControls(parts, actions);
  labels.on("edit", toast);
  byId("app").hidden = false;
  Promise.resolve(sound).then((file) => playback.load(file));
  return parts;
}

function showHeading({ labels, playback, reference }) {
  const show = () => {
    const { result, speakers, turns, originalNames } = labels;
    const facts = [
      clock(playback.duration),
      counted(speakers.length, "speaker"),
      counted(turns.length, "turn"),
    ];
    byId("title").textContent = result.name;
    byId("summary").textContent = facts.join(" · ");
    byId("result-notes").replaceChildren(...(result.notes ?? []).map((note) => element("p", {}, note)));
    byId("app").classList.toggle("tall-aside", Boolean(reference) || originalNames.length > SHORT_LIST);
  };
  labels.on("change", show);
  show();
}

/** What a page of the same origin can do with the player in its frame. docs/view.md describes it. */
function offerToHost() {
  // Names come from the result in which they were last changed, since one in between may lack some people.
  let parts, lastNamed, namesOnArrival;
  const names = () => JSON.stringify(parts.labels.speakers.map(({ name }) => name));
  window.player = {
    open({ file, data, key, formats }) {
      if (parts) throw new Error("This frame already holds a recording.");
      parts = mount(data, file, key);
      byId("sends-nothing").hidden = true;
      if (formats) this.offer(formats);
    },
    replace(data) {
      const { labels } = parts;
      labels.settle();
      const { speakers, originalNames } = labels;
      if (names() !== namesOnArrival) lastNamed = { speakers, originalNames };
      labels.load(data);
      labels.apply(keepingNames(labels, lastNamed));
      namesOnArrival = names();
    },
    offer: (formats) => void (parts.downloads.formats = formats),
    json: () => parts.downloads.json(),
  };
  addEventListener("message", ({ source, origin: sender, data: message }) => {
    if (source === parent && sender === origin && message?.data?.result && !parts)
      window.player.open(message);
  });
}

if (byId("recording")) mount(JSON.parse(byId("recording").textContent), embeddedSound());
else offerToHost();
