"""The list of a folder's clips: whowhen's manifest, and the same for Hugging Face datasets and lhotse.

Each recording's rows are kept out of sight, and the lists are put together from those. So they cover every
run into the folder, also one that was interrupted.
"""

import json
import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from whowhen.batch.jobs import HIDDEN
from whowhen.batch.record import is_as_written, write_recorded
from whowhen.batch.split.clips import Clip
from whowhen.checksums import digest
from whowhen.errors import require_extra
from whowhen.files import write_atomically
from whowhen.formats.text import line_error, read_text
from whowhen.intervals import covered, intersection
from whowhen.transcripts.transcript import SpokenWord, Transcript, joined
from whowhen.turns import Diarization

if TYPE_CHECKING:
    from lhotse import CutSet

MANIFEST = "manifest.jsonl"
# The name that the audio folder loader of Hugging Face datasets looks for.
_METADATA = "metadata.jsonl"
_ROWS_VERSION = 1
# Seconds. A recogniser may place a word this far outside its turn.
_WORD_LEEWAY = 0.5
# JSON allows these as they are, but some readers end a line at them.
_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
Row = dict[str, Any]
_log = logging.getLogger(__name__)


def rows_of(
    place: Path,
    clips: Mapping[Path, Clip],
    result: Diarization,
    transcript: Transcript | None,
    length: float,
    full_length: bool,
) -> list[Row]:
    """Describe the clips of the recording at `place` in the output folder, which lasts `length` seconds."""
    said, rows = _words_by_speaker(transcript, result) if transcript else {}, []
    for path, clip in clips.items():
        spans = np.array([[0, length]]) if full_length else np.minimum(clip.spans, length)
        row = {
            "path": (place / path.name).as_posix(),
            "recording": place.as_posix(),
            "start": round(float(spans[0, 0]), 3),
            "end": round(float(spans[-1, 1]), 3),
            "duration": round(float(np.diff(spans).sum()), 3),
            "speaker": clip.speaker,
            "confidence": clip.confidence,
        }
        if transcript:
            words, times = said.get(clip.speaker, ([], np.empty(0)))
            row["text"] = joined([words[index] for index in np.flatnonzero(covered(clip.spans, times))])
        rows.append(row)
    return rows


def _words_by_speaker(
    transcript: Transcript, result: Diarization
) -> dict[str | None, tuple[list[SpokenWord], np.ndarray]]:
    """Each speaker's words, and a moment of each.

    Recognisers stretch words over pauses, so it is the middle of a word's longest part within a turn.
    """
    said: dict[str | None, tuple[list[SpokenWord], np.ndarray]] = {}
    for speaker, spans in result.spans().items():
        words = [word for word in transcript.words if word.speaker == speaker]
        times = np.array([word[:2] for word in words]).reshape(-1, 2)
        moments = times.mean(axis=1)
        # What lies truly inside a turn comes last, and counts above what lies near one.
        for leeway in (_WORD_LEEWAY, 0):
            parts, rows = intersection(times + np.array([-leeway, leeway]), spans)
            shortest_first = np.diff(parts)[:, 0].argsort()
            moments[rows[shortest_first]] = parts[shortest_first].mean(axis=1)
        said[speaker] = words, moments
    return said


def keep_rows(output: Path, place: Path, rows: list[Row]) -> None:
    """Put a recording's rows in place of those of its last split into this folder."""
    path = output / HIDDEN / "clips" / f"{digest(place.as_posix())[:32]}.rows"
    write_atomically(path, json.dumps({"version": _ROWS_VERSION, "rows": rows}))


def kept_rows(output: Path) -> list[Row]:
    """Return the rows of every clip that is still in the folder."""
    rows = []
    for path in (output / HIDDEN / "clips").glob("*.rows"):
        try:
            kept = json.loads(path.read_bytes())
            if kept["version"] != _ROWS_VERSION:
                raise ValueError
            rows += [row for row in kept["rows"] if os.path.exists(output / row["path"])]
        except (OSError, ValueError, LookupError, TypeError):
            _log.warning("%s: cannot be read, so one recording is unlisted until it is split again", path)
    return sorted(rows, key=lambda row: (row["recording"], row["start"], row["path"]))


def write_manifests(output: Path, force: bool) -> None:
    """List the folder's clips. Without `force`, a list that somebody wrote or edited stays."""
    rows = kept_rows(output)
    # That loader wants the path under another key, and the same keys on every line.
    blank = {"text": ""} if any("text" in row for row in rows) else {}
    renamed = [{"file_name" if key == "path" else key: row[key] for key in row} for row in rows]
    lists = {MANIFEST: rows, _METADATA: [row if "text" in row else row | blank for row in renamed]}
    for name, listed in lists.items():
        _write_list(output / name, _json_lines(listed), force)


def write_lhotse_cuts(output: Path, force: bool) -> None:
    _write_list(output / "cuts.jsonl", _json_lines(lhotse_cuts(output).to_dicts()), force)


def _write_list(path: Path, content: str, force: bool) -> None:
    if force or is_as_written(path) or not os.path.lexists(path):
        write_recorded(path, content, {"command": "split"})
    else:
        _log.warning("%s: is not as whowhen wrote it, so it stays as it is; --force replaces it", path)


def _json_lines(rows: Iterable[Row]) -> str:
    return "".join(json.dumps(row, ensure_ascii=False).translate(_LINE_ENDS) + "\n" for row in rows)


def lhotse_cuts(folder: str | os.PathLike[str]) -> "CutSet":
    """Return a lhotse `CutSet` with a cut for each line of a folder's manifest. It needs the `lhotse` extra.

    A cut's one supervision has the speaker and any text, and the line's other keys under `custom`.
    """
    require_extra("lhotse", "lhotse")
    from lhotse import CutSet, Recording, SupervisionSegment

    path, cuts = Path(folder, MANIFEST), []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
            name = Path(row["path"]).with_suffix("").as_posix()
        except (ValueError, LookupError, TypeError, RecursionError):
            raise line_error(path, number, "is not a JSON object with a path") from None
        if not (file := path.parent / row.pop("path")).is_file():
            raise line_error(path, number, f"{file} is missing")
        cut = Recording.from_file(file, name).to_cut()
        labels = {key: row.pop(key, None) for key in ("speaker", "text")}
        # Under their plain names, these would be hidden by the supervision's own attributes.
        custom = {f"source_{key}" if key in ("start", "end", "recording") else key: row[key] for key in row}
        custom.pop("duration", None)
        cut.supervisions = [
            SupervisionSegment(name, name, 0, cut.duration, cut.channel, **labels, custom=custom)
        ]
        cuts.append(cut)
    return CutSet.from_cuts(cuts)
