// Find and replace in the transcript. A match may run over several words of a line.

import { byId } from "./dom.js";
import { joinedText, spaceBefore, wordChanges } from "./word-edits.js";
import { counted, escapedForPattern } from "./wording.js";

// Only so many matches on each side of the current one are marked, which keeps typing quick.
const MARKED_MATCHES = 200;
const LETTER = String.raw`[\p{L}\p{M}\p{N}]`;

/** Returns a function that opens the bar. */
export function allowFinding({ labels, lines, playback }) {
  const [bar, query] = [byId("find-bar"), byId("find-text")];
  let [matches, current, marked] = [[], 0, []];

  function pattern() {
    const text = escapedForPattern(query.value.replace(/\s+/g, " "));
    const source = byId("whole-words").checked ? `(?<!${LETTER})${text}(?!${LETTER})` : text;
    return new RegExp(source, byId("match-case").checked ? "gu" : "giu");
  }

  function search() {
    const wanted = !bar.hidden && query.value.trim() && pattern();
    matches = (wanted ? lines.all : []).flatMap((line) =>
      [...joinedText(line.words).matchAll(wanted)].map((match) => {
        return { line, from: match.index, to: match.index + match[0].length };
      }),
    );
    mark();
  }

  function mark() {
    current = matches.length ? (current + matches.length) % matches.length : 0;
    for (const node of marked) node.classList.remove("found", "chosen");
    const near = matches.slice(Math.max(current - MARKED_MATCHES, 0), current + MARKED_MATCHES);
    marked = near.flatMap(matchedNodes);
    for (const node of marked) node.classList.add("found");
    if (matches.length) for (const node of matchedNodes(matches[current])) node.classList.add("chosen");
    const count = matches.length ? `${current + 1} of ${matches.length.toLocaleString("en")}` : "No match";
    byId("find-count").textContent = query.value.trim() ? count : "";
    for (const button of bar.querySelectorAll(".needs-match")) button.disabled = !matches.length;
  }

  function goTo(place) {
    current = place;
    mark();
    if (matches.length) matchedNodes(matches[current])[0]?.scrollIntoView({ block: "center" });
  }

  function searchFromPlayhead() {
    search();
    goTo(
      Math.max(
        matches.findIndex(({ line }) => line.words.at(-1).end >= playback.time),
        0,
      ),
    );
  }

  function replace(chosen) {
    const [replacement, place, count] = [byId("replace-text").value, current, matches.length];
    const words = [...Map.groupBy(chosen, (match) => match.line)].flatMap(([line, own]) => {
      const put = (text, { from, to }) => text.slice(0, from) + replacement + text.slice(to);
      return wordChanges(line.words, own.reduceRight(put, joinedText(line.words)));
    });
    const summary = `Replaced “${query.value}” ${counted(chosen.length, "time")}`;
    if (words.length) labels.apply({ summary, words });
    // The replacement may hold matches itself, which are stepped over.
    if (chosen.length === 1) goTo(Math.max(place + 1 + matches.length - count, 0));
  }

  function close() {
    bar.hidden = true;
    search();
  }

  const replaceCurrent = () => replace(matches.slice(current, current + 1));
  for (const id of ["find-text", "match-case", "whole-words"]) byId(id).oninput = searchFromPlayhead;
  byId("find-next").onclick = () => goTo(current + 1);
  byId("find-previous").onclick = () => goTo(current - 1);
  byId("replace").onclick = replaceCurrent;
  byId("replace-all").onclick = () => replace(matches);
  byId("close-find").onclick = close;
  bar.onkeydown = ({ key, target, shiftKey, isComposing }) => {
    if (isComposing) return;
    if (key === "Escape") close();
    if (key === "Enter" && target === query) goTo(current + (shiftKey ? -1 : 1));
    if (key === "Enter" && target === byId("replace-text")) replaceCurrent();
  };
  labels.on("change", search);

  return (text) => {
    bar.hidden = false;
    if (text) query.value = text;
    query.focus();
    query.select();
    searchFromPlayhead();
  };
}

function matchedNodes({ line, from, to }) {
  let end = 0;
  const matched = line.words.filter((word, place) => {
    end += spaceBefore(word, place).length + word.text.length;
    return end > from && end - word.text.length < to;
  });
  return matched.map((word) => word.node);
}
