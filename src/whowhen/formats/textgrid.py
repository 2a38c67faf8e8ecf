"""Praat's TextGrid text files ("TextGrid file formats" in its manual).

Only free-standing numbers, quoted texts and flags carry data, so one reader serves the long and short forms.
"""

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from whowhen.errors import InputError
from whowhen.formats.text import MAX_SECONDS, decoded, distinct, line_error, one_line, read_bytes
from whowhen.formats.tiers import Tier, from_tiers
from whowhen.intervals import union
from whowhen.turns import Diarization

_Interval = tuple[float, float, str]
_SAVE_AS_TEXT = "in Praat, choose 'Save as text file'"
_TOKEN = re.compile(
    r'"(?P<text>[^"]*+(?:""[^"]*+)*+)"|!.*|<(?P<flag>\w+)>'
    r"|(?<![^\s=])(?P<number>[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)(?![^\s!])"
)


class _Tokens:
    def __init__(self, text: str, path: Path) -> None:
        self._text, self._path, self._position = text, path, 0
        self._matches = (match for match in _TOKEN.finditer(text) if match.lastgroup)

    def error(self, cause: str) -> InputError:
        return line_error(self._path, self._text.count("\n", 0, self._position) + 1, cause)

    def next(self, kind: str) -> str:
        match = next(self._matches, None)
        self._position = match.start() if match else len(self._text.rstrip())
        if match is None or match.lastgroup != kind:
            raise self.error(f"a TextGrid needs a {kind} here" if match else "the TextGrid ends too early")
        return match[kind].replace('""', '"')

    def number(self) -> float:
        if not abs(value := float(self.next("number"))) < MAX_SECONDS:
            raise self.error("the number is out of range")
        return value

    def finish(self) -> None:
        if match := next(self._matches, None):
            self._position = match.start()
            raise self.error("the TextGrid goes on past the sizes that it states")


def parse(path: Path, picks: Sequence[str] = ()) -> dict[str, Diarization]:
    """Read the file's one recording. `picks` names the tiers to use."""
    if (content := read_tiers(path)) is None:
        return {}
    tiers, duration = content
    return {path.stem: from_tiers(tiers, path, picks, duration)}


def read_tiers(path: Path) -> tuple[list[Tier], float | None] | None:
    """Return the file's tiers and its duration, or None if it is empty."""
    content = read_bytes(path)
    if content.startswith(b"ooBinaryFile"):
        raise InputError(f"{path}: is a binary file; {_SAVE_AS_TEXT}")
    # Praat saves UTF-16 with a byte-order mark as soon as a label is not ASCII.
    wide = content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))
    text = decoded(content, path, "utf-16" if wide else "utf-8-sig")
    if not text.strip():
        return None
    tokens = _Tokens(text, path)
    if not (tokens.next("text").startswith("ooTextFile") and tokens.next("text") == "TextGrid"):
        raise tokens.error(f"is not a TextGrid in the long or short form; {_SAVE_AS_TEXT}")
    _, duration = tokens.number(), tokens.number()
    count = int(tokens.number()) if tokens.next("flag") == "exists" else 0
    tiers = [_tier(tokens) for _ in range(count)]
    tokens.finish()
    return tiers, duration if duration >= 0 else None


def _tier(tokens: _Tokens) -> Tier:
    kind, name = tokens.next("text"), tokens.next("text")
    _, _, size = tokens.number(), tokens.number(), tokens.number()
    intervals = []
    for _ in range(int(size)):
        # The points of a TextTier have one time each, and are no turns.
        start = tokens.number()
        end = tokens.number() if kind == "IntervalTier" else start
        if end < start:
            raise tokens.error(f"the end {end} comes before the start {start}")
        if (text := tokens.next("text").strip()) and end > max(start, 0):
            intervals.append((max(start, 0.0), end, text))
    return Tier(name.strip(), intervals)


def render(result: Diarization) -> str:
    """Return a TextGrid in the long form, with an interval tier for each speaker."""
    names = distinct({speaker: one_line(speaker) for speaker in result.speakers})
    tiers = {
        names[speaker]: [(start, end, names[speaker]) for start, end in union(spans.round(6)).tolist()]
        for speaker, spans in result.spans().items()
    }
    return render_tiers(tiers, max(result.duration or 0.0, 0.0, *(turn.end for turn in result)))


def render_tiers(tiers: Mapping[str, Sequence[_Interval]], duration: float) -> str:
    """Return a TextGrid of tiers whose intervals are sorted and disjoint."""
    # Praat refuses a grid with no tier or no length.
    tiers = tiers or {"speaker": []}
    end = round(max(duration, 0.001, *(intervals[-1][1] for intervals in tiers.values() if intervals)), 6)
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", "xmin = 0", f"xmax = {end:.6f}"]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        lines.append(f"    item [{number}]:")
        lines += (" " * 8 + line for line in _tier_lines(name, intervals, end))
    return "\n".join(lines) + "\n"


def _tier_lines(name: str, intervals: Sequence[_Interval], end: float) -> Iterator[str]:
    """A tier must cover the whole grid, so pauses become intervals with no text."""
    edges = [0.0, *(time for interval in intervals for time in interval[:2]), end]
    kept = [index for index in range(len(edges) - 1) if edges[index + 1] > edges[index]]
    yield from ('class = "IntervalTier"', f"name = {_quoted(name)}", "xmin = 0", f"xmax = {end:.6f}")
    yield f"intervals: size = {len(kept)}"
    for number, index in enumerate(kept, 1):
        yield f"intervals [{number}]:"
        yield f"    xmin = {edges[index]:.6f}"
        yield f"    xmax = {edges[index + 1]:.6f}"
        yield f"    text = {_quoted(intervals[index // 2][2] if index % 2 else '')}"


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
