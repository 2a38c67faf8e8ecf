"""After an edit: rewriting the outputs that whowhen can make again at once, and naming the others."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from whowhen.batch.companions import existing, is_result_json
from whowhen.batch.jobs import Job
from whowhen.batch.record import entry_of, is_as_written, write_recorded
from whowhen.errors import InputError, WhowhenError
from whowhen.formats import LABEL_FORMATS, SUFFIXES, format_of, read
from whowhen.formats import render as render_labels
from whowhen.formats.text import read_bytes, read_text, some_of
from whowhen.transcripts.layout import Layout
from whowhen.transcripts.merging import Words, split_words, spoken
from whowhen.transcripts.readers.edited import readings
from whowhen.transcripts.revision import Revision, same_turns
from whowhen.transcripts.transcript import Transcript, parse_download
from whowhen.transcripts.writers import EDITABLE, FORMATS, file_content, fingerprint, render, suffixes_for

_PICTURES = (".png", ".svg")
_OUTPUT_SUFFIXES = (*FORMATS.values(), *SUFFIXES.values(), *_PICTURES, ".html")


def written_as(path: Path) -> tuple[str | None, Layout]:
    """Return the format and layout in which `transcribe` wrote a file. The format is None if it did not."""
    entry, suffixes = entry_of(path), suffixes_for(path)
    if entry.get("command") != "transcribe":
        return None, Layout()
    # Release 0.2.0 recorded neither.
    options = entry.get("options") or {"formats": suffixes, "layout": {}}
    written = {name: suffix for name, suffix in suffixes.items() if name in options["formats"]}
    return format_of(path, written), Layout.of(options["layout"])


def outputs_of(job: Job, folders: Iterable[Path], audio: str | None, others: Iterable[Path]) -> list[Path]:
    """The files that whowhen wrote for a recording, with the `others` that are known to be about it."""
    stems = [folder / job.place.name for folder in folders]
    named = [*job.targets.values(), *(path for stem in stems for path in existing(stem, _OUTPUT_SUFFIXES))]
    ours = [path for path in named if (entry := entry_of(path)) and audio in (None, entry.get("audio"))]
    return list({path.resolve(): path for path in filter(os.path.isfile, (*others, *ours))}.values())


def clip_folders(job: Job, folders: Iterable[Path]) -> list[Path]:
    """The folders in which `split` has put a recording's audio, whose manifest has its words."""
    places = (folder / job.place.name for folder in folders)
    return [
        place for place in places if any(entry_of(clip).get("command") == "split" for clip in place.glob("*"))
    ]


def rewrite(paths: Iterable[Path], folder: Path, revision: Revision) -> list[Path]:
    """Bring the files in `folder` that nobody has edited up to date. Return the transcripts that changed."""
    rewritten, transcript = [], revision.transcript
    for path in paths:
        if path.parent.resolve() != folder.resolve() or not is_as_written(path):
            continue
        entry, (format_name, layout) = entry_of(path), written_as(path)
        # A file that cannot be rewritten stays outdated, and is named.
        with suppress(WhowhenError):
            if _is_result(path) and revision.relabelling.turns:
                _relabel(path, revision)
            elif format_name and transcript and entry["settings"] != (due := fingerprint(transcript, layout)):
                write_recorded(path, file_content(transcript, format_name, layout), entry | {"settings": due})
                rewritten.append(path)
    return rewritten


def is_current(path: Path, revision: Revision) -> bool:
    """Whether a file is known to have the revision's words and speakers, or its turns."""
    transcript, (format_name, layout) = revision.transcript or Transcript(), written_as(path)
    if format_name and is_as_written(path):
        return entry_of(path)["settings"] == fingerprint(transcript, layout)
    with suppress(InputError):
        if is_result_json(path) and (downloaded := parse_download(read_text(path), path)[1]):
            return _said(split_words(downloaded.words)) == _said(split_words(transcript.words))
        if _is_result(path) and path.suffix.lower() in LABEL_FORMATS:
            return same_turns(read(path), revision.result)
        if _is_result(path):
            return bool(revision.relabelling.turns) and is_as_written(path)
        if (format_name := format_name or path.suffix.lower()[1:]) in EDITABLE:
            had = readings(read_text(path), path, transcript)
            has = readings(render(transcript, format_name, layout), path, transcript)
            pairs = zip(had, has, strict=True)
            return any(_said(old) == _said(new) for old, new in pairs if new or not transcript.words)
    return False


def listed(paths: Iterable[Path]) -> str:
    return some_of(
        [os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path) for path in paths]
    )


def _is_result(path: Path) -> bool:
    entry = entry_of(path)
    return (
        bool(entry) and entry.get("command", "diarize") == "diarize" and path.suffix.lower() not in _PICTURES
    )


def _relabel(path: Path, revision: Revision) -> None:
    """Give one of `diarize`'s files the new names and moved lines, and leave it the rest of its turns."""
    # WebVTT cannot be read back.
    before = read(path) if path.suffix.lower() in LABEL_FORMATS else None
    after = revision.result if before is None else revision.relabelling.applied_to(before)
    if before is None or not (same_turns(before, revision.result) or after.turns == before.turns):
        content = render_labels(after, format_of(path), bool(after.voices))
        if content.encode(errors="replace") != read_bytes(path):
            write_recorded(path, content, entry_of(path) | {"relabelled": True})


def _said(words: Words) -> Counter:
    """Subtitles may show the lines in another order."""
    return Counter(spoken(words))
