"""After an edit: rewriting the outputs that whowhen can make again at once, and naming the others."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from whowhen.batch.companions import existing, is_result_json
from whowhen.batch.jobs import Job
from whowhen.batch.record import entry_of, is_as_written, write_recorded
from whowhen.errors import WhowhenError
from whowhen.formats import LABEL_FORMATS, SUFFIXES, format_of, read
from whowhen.formats import render as render_labels
from whowhen.formats.text import read_bytes, read_text, some_of, token
from whowhen.transcripts.layout import Layout
from whowhen.transcripts.merging import split_words
from whowhen.transcripts.readers.edited import readings
from whowhen.transcripts.revision import Revision
from whowhen.transcripts.transcript import Transcript, parse_download
from whowhen.transcripts.writers import EDITABLE, FORMATS, file_content, fingerprint, render, suffixes_for
from whowhen.turns import Diarization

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


def relabel(path: Path, revision: Revision) -> None:
    """Give one of `diarize`'s files the new names and moved lines, and leave it the rest of its turns."""
    before = read(path) if path.suffix.lower() in LABEL_FORMATS else None
    after = revision.result if before is None else revision.relabelling.applied_to(before)
    if before is None or after.turns != before.turns:
        content = render_labels(after, format_of(path), bool(after.voices))
        if content.encode(errors="replace") != read_bytes(path):
            write_recorded(path, content, entry_of(path) | {"relabelled": True})


def update(
    paths: Sequence[Path], folder: Path, revision: Revision, changed: bool
) -> tuple[list[Path], list[Path]]:
    """Rewrite the files in `folder` that nobody has edited. Return the new transcripts, and what is outdated.

    Unless the revision has just `changed`, only a new result may lack its names.
    """
    rewritten, outdated, transcript = [], [], revision.transcript
    for path in paths:
        entry, (format_name, layout) = entry_of(path), written_as(path)
        replaceable = path.parent.resolve() == folder.resolve() and is_as_written(path)
        is_result = (
            bool(entry)
            and entry.get("command", "diarize") == "diarize"
            and path.suffix.lower() not in _PICTURES
        )
        try:
            if replaceable and is_result and revision.relabelling.turns:
                relabel(path, revision)
            if changed and replaceable and format_name and transcript:
                entry["settings"] = fingerprint(transcript, layout)
                write_recorded(path, file_content(transcript, format_name, layout), entry)
                rewritten.append(path)
            elif changed and not _is_current(path, revision, is_result):
                outdated.append(path)
        except WhowhenError:
            outdated.append(path)
    return rewritten, outdated


def outdated_note(paths: Sequence[Path]) -> tuple[str, ...]:
    names = some_of(
        [os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path) for path in paths]
    )
    return (f"outdated by the edits, and left as it is: {names}",) if paths else ()


def _is_current(path: Path, revision: Revision, is_result: bool) -> bool:
    transcript, (format_name, layout) = revision.transcript or Transcript(), written_as(path)
    if is_result_json(path) and (downloaded := parse_download(read_text(path), path)[1]):
        return _said(split_words(downloaded.words)) == _said(split_words(transcript.words))
    if is_result:
        # WebVTT cannot be read back.
        readable = path.suffix.lower() in LABEL_FORMATS
        return _turns(read(path)) == _turns(revision.result) if readable else bool(revision.relabelling.turns)
    if (format_name := format_name or path.suffix.lower()[1:]) not in EDITABLE:
        return False
    texts = read_text(path), render(transcript, format_name, layout)
    had, has = (readings(text, path, transcript) for text in texts)
    return any(
        _said(old) == _said(new) for old, new in zip(had, has, strict=True) if new or not transcript.words
    )


def _said(words: Iterable) -> Counter:
    """Where lines break does not matter, so a name holds until the next."""
    speaker = None
    return Counter((word.text, speaker := word.speaker or speaker) for word in words)


def _turns(result: Diarization) -> set[tuple[float, float, str]]:
    """The turns, as exactly as every format holds them."""
    return {(round(start, 3), round(end, 3), token(speaker)) for start, end, speaker, _ in result}
