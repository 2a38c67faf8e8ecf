// What buttons and keys do.

import { chooseSpeaker, keyOf } from "./chooser.js";
import { byId } from "./dom.js";
import { lengthOf, neighbour } from "./spans.js";

const SPEEDS = [0.5, 0.75, 1, 1.25, 1.5, 2];
// Seconds. A turn that is visited gets a view of at most this length, in which it can be seen.
const CLOSE_VIEW = 120;
// Seconds. A shorter turn tells little about a voice.
const TELLING_TURN = 1.5;

export function makeActions({ labels, playback, view, reference }) {
  /** `turns` are some of all the turns. The ends of the list join. */
  function nextOf(turns, step) {
    const { turn, time } = playback;
    if (!turn) return neighbour(turns, time, step);
    if (step > 0) return turns.find((other) => other.number > turn.number) ?? turns[0];
    return turns.findLast((other) => other.number < turn.number) ?? turns.at(-1);
  }

  function visit(span, turn) {
    if (!span) return;
    const length = Math.max(Math.min(view.length, CLOSE_VIEW), 1.5 * lengthOf(span));
    if (length !== view.length) view.moveTo(span.start - length / 6, length);
    playback.playOnly(span, turn);
  }

  let visitedError = null;
  const visitTurn = (turn) => visit(turn, turn);
  const choices = (speakers, act) =>
    speakers.map((speaker) => ({ speaker, key: keyOf(labels, speaker), act: () => act(speaker) }));

  const actions = {
    togglePlaying: () => playback.toggle(),
    skip: (seconds) => playback.seek(playback.time + seconds),
    playAgain: () => playback.turn && playback.playOnly(playback.turn, playback.turn),
    nextDoubtful: (step) => visitTurn(nextOf(labels.doubtful, step)),
    undo: () => labels.undo(),
    redo: () => labels.redo(),
    zoomWhole: () => view.moveTo(0, view.duration),
    zoom: (factor) =>
      view.zoom(factor, view.shows(playback.time) ? playback.time : view.start + view.length / 2),
    showHelp: () => byId("help").showModal(),

    nextTurn(step) {
      const turn = nextOf(labels.turns, step);
      if (turn) playback.seek(turn.start, turn);
    },

    nextError(step) {
      const inLast = visitedError?.start <= playback.time && playback.time <= visitedError?.end;
      // An error that starts right at the playhead is still to be heard.
      const from = inLast ? visitedError.start : playback.time - 0.001;
      visitedError = neighbour(reference?.audibleErrors ?? [], from, step);
      visit(visitedError);
    },

    listenTo(speaker) {
      const telling = speaker.turns.filter((turn) => lengthOf(turn) >= TELLING_TURN);
      const turn = nextOf(telling.length ? telling : speaker.turns, 1);
      playback.playOnly(turn, turn);
    },

    changeSpeed(step, { round = false } = {}) {
      playback.speed = SPEEDS[SPEEDS.indexOf(playback.speed) + step] ?? (round ? SPEEDS[0] : playback.speed);
    },

    giveTo: (speaker) => playback.turn && speaker && labels.assign([playback.turn], speaker),

    reassign(turns, anchor = byId("reassign")) {
      if (!turns[0]) return;
      const toNew = () => {
        labels.assignToNewSpeaker(turns);
        actions.rename(turns[0].speaker);
      };
      chooseSpeaker(anchor, "Who says this?", [
        ...choices(labels.speakers, (speaker) => labels.assign(turns, speaker)),
        { speaker: { name: "Somebody new" }, key: "0", act: toNew },
      ]);
    },

    merge(speaker, anchor = byId("reassign")) {
      const others = labels.speakers.filter((other) => other !== speaker);
      if (!speaker || !others.length) return;
      chooseSpeaker(
        anchor,
        `Merge ${speaker.name} into`,
        choices(others, (into) => labels.merge(speaker, into)),
      );
    },

    rename: (speaker) => speaker && byId(`speaker-${speaker.number}`).querySelector("input").focus(),
  };
  return actions;
}
