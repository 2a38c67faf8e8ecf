// What the buttons and keys that edit do. They apply to the selected words, the visited error or the current turn.

import { byId } from "./dom.js";
import { keyOf, openMenu } from "./menu.js";
import { selectedWords } from "./selecting.js";
import { toast } from "./toast.js";
import { SHORTEST_TURN, adding, deleting, givingTurns, givingWords, merging } from "./turn-edits.js";
import { newSpeaker, splitting, trimming } from "./turn-edits.js";
import { openingWords, striking } from "./word-edits.js";
import { counted } from "./wording.js";

// Seconds. An added turn is this long, unless another starts sooner.
const ADDED_TURN = 2;
const NO_TURN = "There is no turn here. Add one with T.";

export function editingActions(parts, { showPane }) {
  const { labels, playback, reference, lines, typing } = parts;

  /** `{words}`, `{error}` or `{turn}`. */
  function subject() {
    const words = selectedWords(parts);
    labels.settle();
    if (words.length) return { words };
    return reference?.current ? { error: reference.current } : { turn: playback.turn };
  }

  function apply(edit, refusal) {
    if (!edit) return refusal && toast(refusal);
    getSelection().removeAllRanges();
    labels.apply(edit);
  }

  function give({ words, error, turn }, speaker) {
    if (words) apply(givingWords(words, speaker));
    else if (error) apply(reference.giving(error, speaker));
    else apply(turn && givingTurns([turn], speaker), turn ? null : NO_TURN);
  }

  const speakerChoices = (speakers, act, current) =>
    speakers.map((speaker) => {
      return {
        ...speaker,
        key: keyOf(labels, speaker),
        current: speaker === current,
        act: () => act(speaker),
      };
    });

  function askWho(anchor, heading, act, current) {
    const toNew = () => {
      const speaker = newSpeaker(labels);
      act(speaker);
      actions.rename(speaker);
    };
    const choices = speakerChoices(labels.speakers, act, current);
    openMenu(anchor, heading, [...choices, { name: "Somebody new", key: "0", act: toNew }]);
  }

  const actions = {
    giveTo: (speaker) => speaker && give(subject(), speaker),
    confirm: () => playback.turn && give({ turn: playback.turn }, playback.turn.speaker),
    undo: () => labels.undo(),
    redo: () => labels.redo(),

    reassign(what = subject(), anchor = null) {
      const { words, error, turn } = what;
      if (!words && !error && !turn) return toast(NO_TURN);
      const heading = words
        ? `Who says ${words.length > 1 ? `these ${counted(words.length, "word")}` : "this word"}?`
        : "Who says this?";
      const button = anchor ?? byId(words ? "give-words" : error ? "give-error" : "reassign");
      askWho(button, heading, (speaker) => give(what, speaker), (words?.[0].turn ?? playback.turn)?.speaker);
    },

    fixError() {
      const error = reference?.current;
      if (error) apply(reference.giving(error, reference.rightSpeaker(error)));
    },

    remove() {
      const { words, error, turn } = subject();
      if (words) apply(striking(words));
      else if (error)
        apply(reference.giving(error, null), "Nothing is here to delete: this speech was missed.");
      else apply(turn && deleting(turn), NO_TURN);
    },

    split() {
      const { turn, time } = playback;
      const edit = turn && splitting(labels, turn, time);
      apply(edit, "Put the playhead inside a turn to split it.");
      if (edit) playback.choose(labels.turnById.get(edit.turns[1].id));
    },

    /** Moves an `edge`, "start" or "end", to the playhead. In a pause, that of the turn after or before it. */
    trim(edge) {
      const { time } = playback;
      const fits = (turn) => (edge === "start" ? time < turn.end : time > turn.start);
      const beside = edge === "start" ? labels.turns.find(fits) : labels.turns.findLast(fits);
      const turn = playback.turn && fits(playback.turn) ? playback.turn : beside;
      const edit = turn && trimming(labels, turn, { [edge]: time });
      apply(edit, `Put the playhead where the turn should ${edge}.`);
      if (edit) playback.choose(labels.turnById.get(turn.id));
    },

    /** Without a speaker, it asks for one. */
    addTurn(start = playback.time, speaker = null) {
      if (!speaker) return askWho(byId("add-turn"), "Who speaks here?", (who) => actions.addTurn(start, who));
      const next = labels.turns.find((turn) => turn.start > start + 10 * SHORTEST_TURN);
      const end = Math.min(start + ADDED_TURN, next?.start ?? Infinity, playback.duration);
      if (end - start < SHORTEST_TURN) return toast("The recording ends here.");
      const edit = adding(labels, { start, end }, speaker);
      apply(edit);
      playback.seek(start, labels.turnById.get(edit.turns[0].id));
    },

    editWords() {
      const { words } = subject();
      showPane("words");
      typing.begin(words ?? [lines.currentWord ?? labels.words[0]]);
    },

    addWords() {
      const { id } = playback.turn;
      apply(openingWords(labels, playback.turn));
      showPane("words");
      typing.begin(labels.turnById.get(id).words);
    },

    merge(speaker, anchor = byId("reassign")) {
      const others = labels.speakers.filter((other) => other !== speaker);
      if (!speaker || !others.length) return;
      const choices = speakerChoices(others, (into) => apply(merging(speaker, into)));
      openMenu(anchor, `Merge ${speaker.name} into`, choices);
    },

    rename(speaker) {
      if (!speaker) return;
      showPane("speakers");
      byId(`speaker-${speaker.number}`)?.querySelector("input").focus();
    },
  };
  return actions;
}
