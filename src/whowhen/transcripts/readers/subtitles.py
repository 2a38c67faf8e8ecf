"""Reading SubRip and WebVTT, so that each spoken word comes once, however often it is shown."""

import re
from collections import Counter
from collections.abc import Sequence
from html import unescape
from html.entities import html5
from itertools import pairwise
from math import inf
from pathlib import Path
from typing import NamedTuple

from whowhen.formats.text import line_error, seconds
from whowhen.formats.vtt import timestamp
from whowhen.transcripts.phrases import (
    CONTROL_CHARACTER,
    SECONDS_PER_CHARACTER,
    SOUND_DESCRIPTION,
    WHISPER_CPP_MARK,
    ParsedWords,
    Phrase,
    TimedText,
    looks_like_a_name,
)

SRT_LOOKALIKES = str.maketrans("<>{}\\", "‹›｛｝＼")
"""What our SubRip has for the characters that players take for markup, since it has no escapes."""
_TIMING = re.compile(r"\s*+(-?\d[\d:.,]*+)\s*+-->\s*+(\S*+)(?:\s++[\w-]++:\S++)*+\s*+(.*)")
_BROKEN_TIMING = re.compile(r"\s*\d+:\d\d:\d\d[.,]\d+\s*[-–—>]")
_CLOCK = re.compile(r"(?:(\d{1,6}):)?(\d{1,6}):([0-5]?\d)(?:(?:[.,]|:(?=\d{3}$))(\d{1,9}))?")
_NO_CUE = re.compile(r"(?:NOTE|STYLE|REGION)(?:\s|$)")
_INNER_TIME = re.compile(r"<((?:\d{1,5}:)?[0-5]\d:[0-5]\d\.\d{3})>")
_STYLE_NAMES = r"(?:[bcisu]|em|strong|span|mark|font|lang|ruby|rt)"
_STYLE = re.compile(rf"</?{_STYLE_NAMES}(?:[.\s][^<>]{{0,200}})?>|</v>", re.IGNORECASE)
_HIGHLIGHT = re.compile(rf"<({_STYLE_NAMES})(?:[.\s][^<>]{{0,200}})?>([^<]++)</\1>", re.IGNORECASE)
_SRT_STYLE = re.compile(r"\{\\[^{}\n]{0,200}\}")
_SRT_HIGHLIGHT = re.compile(r"\{\\(?:1?c&|[bu]1)[^{}\n]{0,200}\}([^{}\n]++)\{\\[^{}\n]{0,200}\}")
_SPACE_IN_TAG = re.compile(rf"(<{_STYLE_NAMES}(?:[.\s][^<>]{{0,200}})?>) +", re.IGNORECASE)
_CUE_NUMBER = re.compile(r"^\d++\s++[\d:.,]++ *-->", re.MULTILINE)
_VOICE_TAG = re.compile(r"<v(?:\.[^\s<>]{0,200})?(?:\s([^<>]{0,200}))?>")
_VOICE = re.compile(_VOICE_TAG.pattern + r"(?:\1:(?:\s|$))?")
# Only whole references count: a bare ampersand, as in "?a=1&region=eu", is text.
_ENTITY = re.compile(r"&(#\d+|#[xX][\da-fA-F]+|\w{2,32});")
# Broadcast captions mark a new speaker with >>, and a dialogue's subtitles with a dash.
_CHEVRONS = re.compile(r"(?:^|(?<=\s))(?:>|&gt;){2,3}")
_DASH = re.compile(r"[-–](?!\d)\s*")
_MACHINE_LABEL = re.compile(r"\[?(SPEAKER_\d+)\]?:\s*|\((speaker [\d?]+)\)\s*")
_LABEL = re.compile(r"((?:[^:：<?!。]){1,60})(?::(?:\s+|$|(?=<))|：)")
# YouTube ends each row with a cue of 10 ms, which only scrolls it up.
_FLASH_SECONDS = 0.05


class _Cue(NamedTuple):
    start: float
    end: float
    rows: list[str]


class ShownCue(NamedTuple):
    start: float
    rows: list[str]
    voice: str | None


def looks_like_subtitles(text: str) -> bool:
    return _is_vtt(text) or any(map(_TIMING.match, text[:2000].split("\n")))


def parse(text: str, path: Path) -> ParsedWords:
    """A phrase for each cue, or for each of the speakers that are set apart in one."""
    text = CONTROL_CHARACTER.sub("", text).replace("\ufeff", "")
    if not _is_vtt(text):
        text = _SRT_STYLE.sub("", _SRT_HIGHLIGHT.sub(r"<u>\1</u>", text))
    cues, notes = _read_cues(_SPACE_IN_TAG.sub(r" \1", text), path)
    cues = _without_growth(_without_rolling(_merge_highlighted(cues)))
    if not _is_vtt(text) and not _CUE_NUMBER.search(text):
        cues = _with_name_rows_as_voices(cues)
    names = _typed_names(cues)
    return ParsedWords([phrase for cue in cues for phrase in _phrases(cue, names)], notes=notes)


def shown_cues(text: str, path: Path) -> list[ShownCue]:
    """Each cue's rows as a viewer reads them, with nothing taken for a repeat, a name or a sound."""
    shown = []
    for start, _, rows in _read_cues(_SRT_STYLE.sub("", text), path)[0]:
        voice = _VOICE_TAG.search("".join(rows))
        rows = [_plain(_VOICE_TAG.sub("", row)) for row in rows]
        name = _unescaped(voice[1] or "").strip() if voice else ""
        shown.append(ShownCue(start, list(map(_unescaped, rows)) if _is_vtt(text) else rows, name or None))
    return shown


def _is_vtt(text: str) -> bool:
    return text.lstrip()[:6].upper() == "WEBVTT"


def _read_cues(text: str, path: Path) -> tuple[list[_Cue], tuple[str, ...]]:
    blocks = _cue_blocks(text, path)
    unpadded = _has_unpadded_milliseconds([time for _, timing, _ in blocks for time in timing.group(1, 2)])
    cues: list[_Cue] = []
    backward = []
    for number, timing, rows in blocks:
        try:
            start, end = _seconds(timing[1], "start", unpadded), _seconds(timing[2], "end", unpadded)
        except ValueError as error:
            raise line_error(path, number, error) from None
        if end < start:
            backward.append(len(cues))
        cues.append(_Cue(start, end, rows))
    if not backward:
        return cues, ()
    first_line = blocks[backward[0]][0]
    if len(backward) > len(cues) / 2:
        raise line_error(path, first_line, "the end comes before the start, as in most of its cues")
    for index in backward:
        cues[index] = _between_neighbours(cues, index)
    return cues, (
        f"{path}: {len(backward)} of its cues end before they start, the first at line {first_line}; "
        "they were placed between their neighbours",
    )


def _cue_blocks(text: str, path: Path) -> list[tuple[int, re.Match[str], list[str]]]:
    """Each cue's line number, timing and rows of text."""
    is_vtt, lines = _is_vtt(text) or path.suffix.lower() == ".vtt", text.split("\n")
    blocks: list[tuple[int, re.Match[str], list[str]]] = []
    # The rows of the cue being read. Outside a cue, they are gathered and never used.
    rows: list[str] = []
    in_comment, numbered = False, False
    for index, line in enumerate(lines):
        row, after_blank = line.strip(), index > 0 and not lines[index - 1].strip()
        timing = _TIMING.match(row)
        # As in a browser, a proper timing ends a comment.
        if timing and not (in_comment and timing[3]):
            numbered = numbered or (not blocks and bool(rows) and rows[-1].isdecimal())
            if is_vtt:
                has_identifier = not after_blank and index > 1 and not lines[index - 2]
            else:
                has_identifier = bool(rows) and rows[-1].isdecimal() and (numbered or not after_blank)
            if rows and has_identifier:
                rows.pop()
            rows, in_comment = [timing[3]] if timing[3] else [], False
            blocks.append((index + 1, timing, rows))
        elif not row:
            in_comment = False
            # YouTube leaves a cue's first row blank.
            if is_vtt and rows:
                rows = []
        elif is_vtt and after_blank and _NO_CUE.match(row):
            rows, in_comment = [], True
        elif _BROKEN_TIMING.match(row) and not in_comment:
            raise line_error(path, index + 1, "a cue's times must be parted by -->")
        elif not in_comment:
            rows.append(row)
    return blocks


def _has_unpadded_milliseconds(times: Sequence[str]) -> bool:
    """Teams writes 2.090 s as 0:0:2.90. Such a file has 0:0:4.480, but never 0:0:4.048."""
    clocks = [clock for clock in map(_CLOCK.fullmatch, times) if clock and clock[4]]
    return (
        any(len(clock[3]) == 1 or (clock[1] and len(clock[2]) == 1) for clock in clocks)
        and any(len(clock[4]) == 3 and clock[4].endswith("0") for clock in clocks)
        and not any(len(clock[4]) > 3 or (clock[4] != "0" and clock[4].startswith("0")) for clock in clocks)
    )


def _seconds(text: str, what: str, unpadded_milliseconds: bool) -> float:
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, whole, fraction = clock.groups("0")
        total = int(hours) * 3600 + int(minutes) * 60 + int(whole)
        text = f"{total}.{fraction.zfill(3) if unpadded_milliseconds else fraction}"
    return seconds(text, what)


def _between_neighbours(cues: Sequence[_Cue], index: int) -> _Cue:
    """Mend a cue that ends before it starts, keeping whichever of its times fits its neighbours."""
    start, end, rows = cues[index]
    earliest = cues[index - 1].end if index else 0.0
    latest = max(cues[index + 1].start, earliest) if index + 1 < len(cues) else inf
    length = SECONDS_PER_CHARACTER * len(_plain(" ".join(rows)))
    if earliest <= end and start <= min(latest, end + 3 * length):
        return _Cue(end, start, rows)
    if earliest < end <= latest:
        return _Cue(max(earliest, end - length), end, rows)
    if not earliest - length <= start <= latest:
        start = earliest
    return _Cue(start, min(start + length, latest), rows)


def _merge_highlighted(cues: Sequence[_Cue]) -> list[_Cue]:
    """Remove styling. Cues that show one text while a highlight moves on become one, with inner times."""
    texts = [_STYLE.sub("", "\n".join(cue.rows)) for cue in cues]
    spans = [_highlight(cue, text) for cue, text in zip(cues, texts, strict=True)]
    # A run is the cues of one showing of a text. Its highlight has `reached` so far into the text.
    runs: list[list[int]] = []
    reached = 0
    for index, (text, span) in enumerate(zip(texts, spans, strict=True)):
        repeats = bool(runs) and text == texts[index - 1]
        finished = reached > 0 and not any(map(str.isalnum, text[reached:]))
        if not repeats or (span and finished):
            runs.append([])
            reached = 0
        runs[-1].append(index)
        reached = max(reached, span[1] if span else 0)
    moves = any(len({spans[index] for index in run} - {None}) > 1 for run in runs)
    merged = []
    for run in runs:
        marked = [(cues[index], span) for index in run if (span := spans[index])]
        if moves and marked:
            merged.append(_with_inner_times(texts[run[0]], marked, cues[run[-1]].end))
        else:
            merged += [cues[index]._replace(rows=_rows(texts[index])) for index in run]
    return merged


def _highlight(cue: _Cue, text: str) -> tuple[int, int] | None:
    """Where a cue's styled part lies in its `text`, with the punctuation that clings to it."""
    styled = "\n".join(cue.rows)
    matches = list(_HIGHLIGHT.finditer(styled))
    if not matches or _INNER_TIME.search(styled):
        return None
    # Where every word has a colour, the odd one out is the highlighted one.
    tags = Counter(styled[match.start() : match.start(2)] for match in matches)
    match = min(matches, key=lambda match: tags[styled[match.start() : match.start(2)]])
    start = len(_STYLE.sub("", styled[: match.start()]))
    end = min(start + len(match[2].rstrip()), len(text))
    while 0 < start <= len(text) and text[start - 1] in "\"'“‘«(¿¡":
        start -= 1
    while end < len(text) and not (text[end].isalnum() or text[end].isspace() or text[end] in "<&"):
        end += 1
    return start, end


def _with_inner_times(text: str, marked: Sequence[tuple[_Cue, tuple[int, int]]], end: float) -> _Cue:
    parts: list[str] = []
    place = 0
    for cue, (first, last) in marked:
        if last > place:
            first = max(first, place)
            opening = f"<{timestamp(cue.start)}>" if first else ""
            parts += text[place:first], opening, text[first:last], f"<{timestamp(cue.end)}>"
            place = last
    return _Cue(marked[0][0].start, end, _rows("".join(parts) + text[place:]))


def _without_rolling(cues: list[_Cue]) -> list[_Cue]:
    """Rolling captions show the last rows again above each new one."""
    shown = [[_plain(row) for row in cue.rows] for cue in cues]
    carried = [0, *(_carried_rows(before, rows) for before, rows in pairwise(shown))]
    rolled = sum(map(bool, carried))
    certain = any(
        cue.end - cue.start < _FLASH_SECONDS or _INNER_TIME.search("".join(cue.rows)) for cue in cues
    )
    several_rows = sum(len(rows) > 1 for rows in shown[1:])
    if rolled < (1 if certain else 2) or rolled <= several_rows / 2:
        return cues
    kept = cues[:1]
    for index in range(1, len(cues)):
        cue, rows, repeated = cues[index], shown[index], carried[index]
        if rows == shown[index - 1][-len(rows) :] and not _INNER_TIME.search("".join(cue.rows)):
            # A cue with nothing new keeps the row just spoken on screen. Any other is a true repeat.
            lingers = not repeated and bool(kept[-1].rows) and cue.start - kept[-1].end < _FLASH_SECONDS
            if lingers or cue.end - cue.start < _FLASH_SECONDS:
                repeated = len(rows)
        kept.append(cue._replace(rows=cue.rows[repeated:]))
    return kept


def _carried_rows(before: list[str], rows: list[str]) -> int:
    """How many rows above a new one were the last of the cue before. A screen holds four at most."""
    for count in range(min(len(rows) - 1, len(before), 4), 0, -1):
        if rows[:count] == before[-count:]:
            return count
    return 0


def _without_growth(cues: list[_Cue]) -> list[_Cue]:
    """Live captions show a text again each time that it gains a word."""
    texts = [" ".join(cue.rows) for cue in cues]
    grows = [False, *(bool(before) and text.startswith(before + " ") for before, text in pairwise(texts))]
    if sum(grows) < max(3, len(cues) / 2):
        return cues
    return [
        cue._replace(rows=_rows(texts[index][len(texts[index - 1]) :])) if grows[index] else cue
        for index, cue in enumerate(cues)
    ]


def _with_name_rows_as_voices(cues: list[_Cue]) -> list[_Cue]:
    """Teams' older transcripts have a timing, the name on a row of its own, and then the text."""
    names = [cue.rows[0] for cue in cues if len(cue.rows) > 1 and "<" not in cue.rows[0]]
    uses = Counter(names)
    likely = sum(looks_like_a_name(name) and ":" not in name for name in names)
    if likely < 0.8 * len(cues) or len(cues) < 2 or (len(uses) == len(names) and len(cues) > 4):
        return cues
    return [
        cue._replace(rows=[f"<v {cue.rows[0]}>{cue.rows[1]}", *cue.rows[2:]])
        if len(cue.rows) > 1 and cue.rows[0] in uses and ">" not in cue.rows[0]
        else cue
        for cue in cues
    ]


def _typed_names(cues: Sequence[_Cue]) -> set[str]:
    """The texts before a colon that name speakers. One that stands alone in a file may well be speech."""
    opening: list[str | None] = []
    names, uses = set(), Counter[str]()
    for cue in cues:
        for number, (is_marked, row) in enumerate(_marked_rows(cue)):
            label = _LABEL.match(row)
            if number == 0:
                opening.append(label and label[1])
            if label and (number == 0 or is_marked or looks_like_a_name(label[1])):
                uses[label[1]] += 1
                if is_marked and label[1].isupper() and len(label[1]) > 1:
                    names.add(label[1])
    labels = [label for label in opening if label]
    if len(labels) == len(opening) > 1:
        # Where every cue has a name, it may be anything.
        return names | set(labels)
    recurring = {label for label, count in uses.items() if count > 1}
    if len(labels) > max(len(opening) / 2, 1):
        short = {label for label in labels if looks_like_a_name(label) or len(label.split()) <= 2}
        return names | recurring | short
    # Most subtitles name a speaker only at each change.
    likely = {label for label in uses if looks_like_a_name(label)}
    if len(likely) > 1 and opening[0] in likely:
        return names | likely | {label for label in recurring if len(label.split()) <= 2}
    return names | {label for label in recurring & likely if label.isupper()}


def _marked_rows(cue: _Cue) -> list[tuple[bool, str]]:
    """A cue's rows, parted further at each new speaker, and whether a dash or >> stood before each."""
    marked = []
    for row in cue.rows:
        for number, part in enumerate(_CHEVRONS.split(row)):
            dash = _DASH.match(part) if number == 0 else None
            for speech in _rows(_VOICE.sub(r"\n\g<0>", part[dash.end() :] if dash else part)):
                marked.append((bool(number or dash), speech))
    return marked


def _phrases(cue: _Cue, names: set[str]) -> list[Phrase]:
    speeches: list[tuple[str | None, list[str]]] = []
    for is_marked, row in _marked_rows(cue):
        label = _VOICE.match(row) or _MACHINE_LABEL.match(row)
        if not label and (typed := _LABEL.match(row)) and typed[1] in names:
            label = typed
        if label or is_marked or not speeches:
            name = label[label.lastindex] if label and label.lastindex else ""
            speeches.append((_unescaped(name).strip() or None, []))
        row = WHISPER_CPP_MARK.sub("", row[label.end() :] if label else row)
        if not SOUND_DESCRIPTION.fullmatch(_plain(row)):
            speeches[-1][1].append(" " + row)
    speeches = [(speaker, rows) for speaker, rows in speeches if _plain("".join(rows))]
    phrases = []
    for number, (speaker, rows) in enumerate(speeches, 1):
        parts = _INNER_TIME.split("".join(rows))
        inner = [_seconds(time, "time", False) for time in parts[1::2]]
        starts = [cue.start if number == 1 else None, *inner]
        ends = [*inner, cue.end if number == len(speeches) else None]
        texts = [_unescaped(part) for part in parts[::2]]
        phrases.append(Phrase(list(map(TimedText, starts, ends, texts)), "".join(texts), speaker=speaker))
    return phrases


def _rows(text: str) -> list[str]:
    return [row.strip() for row in text.split("\n") if row.strip()]


def _plain(text: str) -> str:
    return " ".join(_INNER_TIME.sub("", _STYLE.sub("", text)).split())


def _unescaped(text: str) -> str:
    def character(entity: re.Match[str]) -> str:
        if entity[1][0] != "#":
            return html5.get(entity[1] + ";", entity[0])
        # No character has so long a number, and Python refuses to convert a very long one.
        return unescape(entity[0]) if len(entity[1]) < 20 else "\ufffd"

    return _ENTITY.sub(character, text)
