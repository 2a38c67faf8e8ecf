// What the buttons and keys that play and move about do.

import { byId } from "./dom.js";
import { selectedWords } from "./selecting.js";
import { lengthOf, neighbour } from "./spans.js";

const SPEEDS = [0.5, 0.75, 1, 1.25, 1.5, 2];
// Seconds. What is visited gets a view of about this length, in which it can be seen.
const CLOSE_VIEW = 30;
// Seconds. A shorter turn tells little about a voice, so it is played with a moment around it, as errors are.
const [TELLING_TURN, MOMENT] = [1.5, 0.7];

export function playingActions(parts) {
  const { labels, playback, view, reference } = parts;

  /** `turns` are some of all the turns. The ends of the list join. */
  function nextOf(turns, step) {
    const { turn, time } = playback;
    if (!turn) return neighbour(turns, time, step);
    if (step > 0) return turns.find((other) => other.place > turn.place) ?? turns[0];
    return turns.findLast((other) => other.place < turn.place) ?? turns.at(-1);
  }

  function showClosely(span) {
    const length = Math.max(Math.min(view.length, CLOSE_VIEW), 1.5 * lengthOf(span) + 4 * MOMENT);
    const shows = view.shows(span.start - MOMENT) && view.shows(span.end + MOMENT);
    if (length !== view.length || !shows) view.moveTo(span.start - (length - lengthOf(span)) / 2, length);
  }

  const playTurn = (turn) =>
    turn && playback.playOnly(turn, turn, lengthOf(turn) < TELLING_TURN ? MOMENT : 0);

  const actions = {
    togglePlaying: () => playback.toggle(),
    skip: (seconds) => playback.seek(playback.time + seconds),
    zoomWhole: () => view.moveTo(0, view.duration),
    zoom: (factor) =>
      view.zoom(factor, view.shows(playback.time) ? playback.time : view.start + view.length / 2),
    showHelp: () => byId("help").showModal(),
    nextError: (step) => actions.visitError(reference?.next(step)),

    /** On a small screen, only one of "words", "timeline" and "speakers" shows. */
    showPane(pane) {
      if (byId("app").dataset.pane === pane) return;
      byId("app").dataset.pane = pane;
      for (const tab of byId("panes").children) tab.ariaPressed = tab.value === pane;
      playback.emit("reveal");
    },

    playAgain() {
      const words = selectedWords(parts);
      if (words.length)
        playback.playOnly({ start: words[0].start, end: words.at(-1).end }, words[0].turn, 0.1);
      else if (reference?.current) actions.visitError(reference.current);
      else playTurn(playback.turn);
    },

    nextTurn(step) {
      const turn = nextOf(labels.turns, step);
      if (turn) playback.seek(turn.start, turn);
    },

    nextDoubtful(step) {
      const turn = nextOf(labels.doubtful, step);
      if (!turn) return;
      showClosely(turn);
      playTurn(turn);
    },

    visitError(error) {
      if (!error) return;
      actions.showPane("timeline");
      showClosely(error);
      playback.playOnly(error, reference.turnOf(error) ?? null, MOMENT);
      reference.choose(error);
    },

    listenTo(speaker) {
      const telling = speaker.turns.filter((turn) => lengthOf(turn) >= TELLING_TURN);
      playTurn(nextOf(telling.length ? telling : speaker.turns, 1));
    },

    changeSpeed(step, { round = false } = {}) {
      playback.speed = SPEEDS[SPEEDS.indexOf(playback.speed) + step] ?? (round ? SPEEDS[0] : playback.speed);
    },
  };
  return actions;
}
