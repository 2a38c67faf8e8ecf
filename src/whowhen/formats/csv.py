"""Turns as a table for spreadsheets. Columns are found by their headings."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path, PureWindowsPath

from whowhen.errors import InputError
from whowhen.formats.text import (
    as_seen,
    end_of,
    line_error,
    loosely,
    read_text,
    seconds,
    span,
    typed_recordings,
)
from whowhen.turns import Diarization, Turn

# In order of preference, where a table has two.
_HEADINGS = {
    "start": "start begin onset from tmin xmin tbeg tstart timestart segmentstart segstart turnstart stime",
    "end": "end stop offset to tmax xmax tend timeend segmentend segend turnend etime finish until",
    "duration": "duration dur length tdur",
    "speaker": "speaker spk spkr talker participant label who person voice role speakertype name",
    "confidence": "confidence conf",
    "text": "text transcript transcription content words utterance sentence",
    "recording": "recording file uri audio wav wave sound media video reco rec session meeting conversation "
    "interview call episode path source clip",
}
_TIME_TAIL = re.compile(r"(?:time(?:stamp)?|at)?(?:in)?(?:s|secs?|seconds|ssmsec|hhmmss(?:ms)?|mmss)?")
_NAME_TAIL = re.compile(r"(?:file)?(?:id|name|label|path|no|number|code)?s?")
_MEDIA_SUFFIX = re.compile(r"\.(?:wav|flac|mp[34]|m4a|aac|ogg|opus|sph|aiff?|wma|amr|mkv|mov|webm)$", re.I)
_UNIT = re.compile(r"[(\[]?(s|secs?|seconds|-)[)\]]?", re.IGNORECASE)
_WRITTEN_HEADINGS = ["recording", "start", "end", "speaker", "confidence"]
# With this many rows, a new file in each is no coincidence.
_FEWEST_CLIPS = 5
_TITLE_ROWS = 50
_Row = tuple[Turn, str | None]
# Spreadsheets run a cell that starts so as a formula, unless an apostrophe comes first. The same guard keeps
# a recording called "# 12" from passing for a comment.
_FORMULA = re.compile(r"'*(?:\s*(?:[=+\-@]|# )|[\t\r\n])")


def table(rows: Iterable[Sequence[object]]) -> str:
    """Return rows as CSV in which text stays text when a spreadsheet opens it."""
    output = io.StringIO()
    csv.writer(output, lineterminator="\r\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in rows
    )
    return output.getvalue().replace("\r\n", "\n")


def render(result: Diarization) -> str:
    """Return a row for each turn, under a row of headings."""
    rows = (
        (result.name, f"{start:.3f}", f"{end:.3f}", speaker, confidence)
        for start, end, speaker, confidence in result
    )
    return table([_WRITTEN_HEADINGS, *rows])


def parse(path: Path) -> dict[str, Diarization]:
    """Read every recording in the table."""
    return typed_recordings({name: [row[0] for row in rows] for name, rows in turns_with_text(path).items()})


def turns_with_text(path: Path) -> dict[str, list[_Row]]:
    """Read each recording's turns, each with what is said in it if the table has such a column."""
    text = read_text(path)
    if not text.strip():
        return {}
    delimiter, heading_line, columns = _find_headings(text, path)
    turns: dict[str, list[_Row]] = defaultdict(list)
    name = path.stem
    spellings: dict[str, str] = {}
    headings: list[str] = []
    for number, row in _whole_rows(text, delimiter, path):
        if number == heading_line:
            headings = row
        if number <= heading_line or not any(row) or row == headings or row[0].startswith("# "):
            continue
        cells = {role: row[column] if column < len(row) else "" for role, column in columns.items()}
        # A row of units may follow the headings.
        if not turns and not cells["speaker"] and _UNIT.fullmatch(cells["start"]):
            continue
        try:
            if any(row[len(headings) :]):
                raise ValueError(f"has {len(row)} cells under {len(headings)} headings")
            turn = _turn(cells, delimiter)
        except ValueError as error:
            raise line_error(path, number, error) from None
        # A blank recording cell continues the one above, as merged cells do.
        name = _as_typed(cells.get("recording", "")) or name
        if name not in turns:
            name = spellings.setdefault(loosely(name), name)
        turns[name].append((turn, _as_typed(cells["text"]) if "text" in cells else None))
    return dict(turns) if headings == _WRITTEN_HEADINGS else _by_recording_name(turns, path)


def _by_recording_name(turns: dict[str, list[_Row]], path: Path) -> dict[str, list[_Row]]:
    """Other programs give a recording's file in place of its name, or the clip that each turn was cut to."""
    rows = [row for group in turns.values() for row in group]
    if len(rows) == len(turns) >= _FEWEST_CLIPS and all(a[0].start < b[0].start for a, b in pairwise(rows)):
        return {path.stem: rows}
    stems = [PureWindowsPath(name).stem if _MEDIA_SUFFIX.search(name) else name for name in turns]
    if len(set(stems)) < len(stems):
        stems = [_MEDIA_SUFFIX.sub("", name) for name in turns]
    return dict(zip(stems, turns.values(), strict=True)) if len(set(stems)) == len(stems) else turns


def _rows(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, [cell.strip() for cell in row]
    except csv.Error as error:
        raise line_error(path, reader.line_num, error) from None


def _whole_rows(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """A quote that is never closed would swallow every later row, and with them an empty line of ours."""
    last_line, previous = text.count("\n") + 2, 0
    for number, row in _rows(text + "\n\n", delimiter, path):
        if number == last_line and row:
            raise line_error(path, previous + 1, "has a quote that is never closed")
        yield (previous := number), row


def _find_headings(text: str, path: Path) -> tuple[str, int, dict[str, int]]:
    """The delimiter, the line of the headings, and each role's column."""
    top = "\n".join(text.split("\n", _TITLE_ROWS)[:_TITLE_ROWS])
    for delimiter in ",;\t|":
        for number, row in _rows(top, delimiter, path):
            columns = _columns([re.sub(r"[\W_]", "", cell.lower()) for cell in row])
            if {"start", "speaker"} <= columns.keys() and {"end", "duration"} & columns.keys():
                return delimiter, number, columns
    raise InputError(f"{path}: has no row of headings with start, end (or duration) and speaker, in seconds")


def _columns(headings: list[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for role, names in _HEADINGS.items():
        tail = _TIME_TAIL if role in ("start", "end", "duration") else _NAME_TAIL
        for name in names.split():
            for column, heading in enumerate(headings):
                if heading.startswith(name) and tail.fullmatch(heading, len(name)):
                    columns.setdefault(role, column)
    return columns


def _turn(cells: dict[str, str], delimiter: str) -> Turn:
    for role in ("start", "end", "duration"):
        if delimiter == "," and re.fullmatch(r"[1-9]\d{0,2},\d{3}", cells.get(role, "")):
            raise ValueError(f"the comma in {cells[role]} may mark thousands or decimals; use a point")
    if "end" in cells:
        start, end = span(cells["start"], cells["end"])
    else:
        start = seconds(cells["start"], "start")
        end = end_of(start, seconds(cells["duration"], "duration"))
    if not cells["speaker"]:
        raise ValueError("names no speaker")
    return Turn(start, end, _as_typed(cells["speaker"]), _confidence(cells.get("confidence", "")))


def _confidence(cell: str) -> float | None:
    """Anything but a share counts as none: no score depends on it."""
    try:
        value = float(cell.removesuffix("%").replace(",", ".")) / (100 if cell.endswith("%") else 1)
    except ValueError:
        return None
    return value if 0 <= value <= 1 else None


def _as_typed(cell: str) -> str:
    """Without the guard against formulas."""
    return as_seen(cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell)
