// Copying the transcript: as plain text, and as paragraphs with bold names for a word processor.

import { transcriptText } from "./corrected.js";
import { element } from "./dom.js";
import { linesOf } from "./lines.js";
import { selectedWords } from "./selecting.js";
import { toast } from "./toast.js";
import { joinedText } from "./word-edits.js";
import { clock, oneLine } from "./wording.js";

/** Returns a function that copies everything. A selection over several lines is copied in the same form. */
export function allowCopying(parts) {
  let everything = false;
  document.addEventListener("copy", (event) => {
    const words = everything ? parts.labels.words : selectedWords(parts);
    if (!everything && words[0]?.line === words.at(-1)?.line) return;
    event.preventDefault();
    event.clipboardData.setData("text/plain", transcriptText(words));
    event.clipboardData.setData("text/html", transcriptHtml(words));
  });
  return () => {
    everything = true;
    // `navigator.clipboard` is missing from a page that came over plain HTTP.
    const copied = document.execCommand("copy");
    everything = false;
    toast(copied ? "Copied the transcript" : "The browser refused to copy. Download the text instead.");
  };
}

function transcriptHtml(words) {
  const paragraphs = linesOf(words).map(({ start, speaker, words: own }) => {
    const name = speaker ? [element("b", {}, `${oneLine(speaker.name)}:`), " "] : [];
    return element("p", { dir: "auto" }, `[${clock(start)}] `, ...name, oneLine(joinedText(own))).outerHTML;
  });
  return `<meta charset="utf-8">${paragraphs.join("\n")}`;
}
