// Which button and which key does what. The help dialog lists the keys.

import { byId } from "./dom.js";

const SKIP_SECONDS = 5;
// A held key would otherwise go on to edit each turn that plays, or download again and again.
const REPEATING_KEYS = /^(arrow.*|[npdezy[\]+=-])$/;

export function bindControls({ labels, playback, reference, typing, downloads }, actions) {
  const buttons = {
    play: actions.togglePlaying,
    speed: () => actions.changeSpeed(1, { round: true }),
    "zoom-in": () => actions.zoom(2),
    "zoom-out": () => actions.zoom(0.5),
    "zoom-whole": actions.zoomWhole,
    reassign: actions.reassign,
    again: actions.playAgain,
    confirm: actions.confirm,
    split: actions.split,
    "trim-start": () => actions.trim("start"),
    "trim-end": () => actions.trim("end"),
    "delete-turn": actions.remove,
    "add-turn": actions.addTurn,
    "add-words": actions.addWords,
    "next-doubtful": () => actions.nextDoubtful(1),
    "next-error": () => actions.nextError(1),
    "play-error": actions.playAgain,
    "fix-error": actions.fixError,
    "give-error": actions.reassign,
    "skip-error": () => actions.nextError(1),
    "leave-error": () => reference?.choose(null),
    "edit-words": () => (typing.active ? labels.settle() : actions.editWords()),
    "give-words": actions.reassign,
    "play-words": actions.playAgain,
    "retype-words": actions.editWords,
    "delete-words": actions.remove,
    find: actions.find,
    copy: actions.copy,
    undo: actions.undo,
    redo: actions.redo,
    download: () => downloads.choose(),
    "show-help": actions.showHelp,
  };
  // Each gets -1 with Shift, and otherwise 1.
  const keys = {
    " ": actions.togglePlaying,
    arrowleft: (step) => actions.skip(step > 0 ? -SKIP_SECONDS : -60),
    arrowright: (step) => actions.skip(step > 0 ? SKIP_SECONDS : 60),
    n: () => actions.nextTurn(1),
    p: () => actions.nextTurn(-1),
    d: actions.nextDoubtful,
    e: actions.nextError,
    f: actions.fixError,
    escape: buttons["leave-error"],
    a: actions.playAgain,
    c: actions.confirm,
    g: () => actions.reassign(),
    s: actions.split,
    i: buttons["trim-start"],
    o: buttons["trim-end"],
    t: () => actions.addTurn(),
    delete: actions.remove,
    // Somebody who has clicked a word may take it for a place to type, and must not lose its whole turn.
    backspace: () => getSelection().isCollapsed || actions.remove(),
    enter: actions.editWords,
    r: () => actions.rename(playback.turn?.speaker),
    m: () => actions.merge(playback.turn?.speaker),
    "[": () => actions.changeSpeed(-1),
    "]": () => actions.changeSpeed(1),
    "+": buttons["zoom-in"],
    "=": buttons["zoom-in"],
    "-": buttons["zoom-out"],
    0: actions.zoomWhole,
    "?": actions.showHelp,
  };
  for (let digit = 1; digit <= 9; digit++) keys[digit] = () => actions.giveTo(labels.speakers[digit - 1]);
  const commandsInText = {
    s: (step) => downloads.saveAs(step > 0 ? ".json" : ".rttm"),
    enter: (step) => (step > 0 ? actions.togglePlaying() : actions.skip(-SKIP_SECONDS)),
  };
  const commands = {
    ...commandsInText,
    z: (step) => (step > 0 ? actions.undo() : actions.redo()),
    y: actions.redo,
  };

  function actionFor({ target, ctrlKey, metaKey, altKey }, key) {
    // Many keyboards need Alt for brackets. With other keys it belongs to the browser.
    // A dialog that has closed may keep the focus until the next frame.
    if (target.closest("dialog[open]") || (altKey && !"[]".includes(key))) return null;
    const inText = target.isContentEditable || target.matches("input[type=text]");
    if ((ctrlKey || metaKey) && !altKey) {
      // Pressed again in the bar, it opens the browser's own search.
      if (key === "f") return labels.hasWords && !target.closest("#find-bar") && actions.find;
      return (inText ? commandsInText : commands)[key];
    }
    const pressesControl = [" ", "enter"].includes(key) && target.matches("button, [type=checkbox]");
    return inText || pressesControl ? null : keys[key];
  }

  addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    const act = actionFor(event, key);
    if (!act) return;
    event.preventDefault();
    if (!event.repeat || REPEATING_KEYS.test(key)) act(event.shiftKey ? -1 : 1);
  });
  for (const [id, act] of Object.entries(buttons)) byId(id).onclick = () => act();
  for (const tab of byId("panes").children) tab.onclick = () => actions.showPane(tab.value);
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  }
  addEventListener("mousedown", leaveButtonsUnfocused);
}

/** A click does not focus a button, so that Space still plays after it. Only the keyboard focuses one. */
function leaveButtonsUnfocused(event) {
  const button = event.target.closest("#app button");
  if (!button) return;
  event.preventDefault();
  // Keys must reach the player when it is in a frame.
  window.focus();
  if (!button.closest(".keeps-typing") || document.activeElement.matches("button"))
    document.activeElement.blur();
}
