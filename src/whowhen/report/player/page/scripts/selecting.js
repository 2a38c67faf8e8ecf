// The words that are selected in the transcript, and the bar that says what can be done with them.

import { byId } from "./dom.js";
import { counted } from "./wording.js";

/** A word is selected if any of its letters is. */
export function selectedWords({ lines, typing }) {
  const selection = getSelection();
  if (selection.isCollapsed || typing.changed) return [];
  // Firefox parts a selection around what cannot be selected.
  const [first, last] = [selection.getRangeAt(0), selection.getRangeAt(selection.rangeCount - 1)];
  const range = first.cloneRange();
  range.setEnd(last.endContainer, last.endOffset);
  const onlyTouched = ({ node }) =>
    (node.contains(range.endContainer) && range.endOffset === 0) ||
    (range.startContainer === node.firstChild && range.startOffset === node.firstChild.length);
  const touched = lines.all.filter((line) => range.intersectsNode(line.node)).flatMap((line) => line.words);
  return touched.filter((word) => range.intersectsNode(word.node) && !onlyTouched(word));
}

export function showSelectionBar(parts) {
  function show() {
    const { length } = selectedWords(parts);
    byId("selection-bar").hidden = !length;
    byId("selected-count").textContent = counted(length, "word");
  }
  document.addEventListener("selectionchange", show);
  parts.labels.on("change", show);
}
