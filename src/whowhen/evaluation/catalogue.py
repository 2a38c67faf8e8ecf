"""The turns and words that talk time is counted from, with people's edits.

`whowhen score` loads this too, and many recordings have only labels, so the rest is imported when needed.
"""

import logging
import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import compress, takewhile
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pydantic_core import from_json

from whowhen.corpus import Corpus, CorpusLike, Recording, load_corpus
from whowhen.corpus.pairing import is_transcript
from whowhen.errors import InputError, UsageError
from whowhen.formats import LABEL_FORMATS, PathLike
from whowhen.formats.text import read_bytes, read_text
from whowhen.intervals import covered
from whowhen.turns import Diarization, Turn

if TYPE_CHECKING:
    from whowhen.transcripts import Transcript

_HIDDEN = ".whowhen"
_AFTER_STEM = re.compile(r"(?: ?\(\d+\)|[- ]\d+)?\.")
# Marks such as [inaudible] and lone dashes are no words.
_IS_WORD = re.compile(r"[^\w\[]*+\w").match
# Start, end, text and speaker.
_Word = tuple[float, float, str, str | None, *tuple[str, ...]]
_WORD_KEYS, _TURN_KEYS = itemgetter("start", "end", "text", "speaker"), itemgetter("start", "end", "speaker")
_log = logging.getLogger(__name__)


class Episode(NamedTuple):
    name: str
    result: Diarization
    uem: np.ndarray | None = None
    word_speakers: list[str | None] | None = None
    """Who says each word, if there is a transcript."""


def is_one_recording(source: PathLike) -> bool:
    """Whether a path is a recording or its transcript, and so no corpus."""
    path = Path(source)
    return path.is_file() and (
        is_transcript(path) or path.suffix.lower() not in (*LABEL_FORMATS, "", ".uem", ".yml", ".yaml")
    )


def episodes(
    source: "Diarization | Transcript | CorpusLike", uem: PathLike | None, problems: list[str]
) -> Iterator[Episode]:
    """Yield the source's recordings. What cannot be read of a corpus is added to `problems`."""
    if isinstance(source, Corpus) or (isinstance(source, str | os.PathLike) and not is_one_recording(source)):
        corpus, listing = load_corpus(source, uem), cache(_listing)
        problems += corpus.problems
        for recording in corpus:
            try:
                yield _as_it_stands(recording, listing)
            except InputError as error:
                problems.append(str(error))
                _log.warning("%s; %s is counted from its labels alone", error, recording.name)
                yield Episode(recording.name, recording.reference, recording.uem)
        return
    result, transcript = (source, None) if isinstance(source, Diarization) else _turns_and_words(source)
    (recording,) = load_corpus(Corpus((Recording(result.name, result),)), uem)
    yield _episode(result.name, result, transcript.words if transcript else None, recording.uem)


def _episode(
    name: str, result: Diarization, words: Sequence[_Word] | None, uem: np.ndarray | None
) -> Episode:
    if words is None:
        return Episode(name, result, uem)
    if uem is not None:
        words = list(compress(words, covered(uem, np.array([(word[0] + word[1]) / 2 for word in words]))))
    return Episode(name, result, uem, [word[3] for word in words if _IS_WORD(word[2])])


def _turns_and_words(source: "Transcript | PathLike") -> tuple[Diarization, "Transcript | None"]:
    from whowhen.transcripts import Transcript

    if isinstance(source, str | os.PathLike):
        if not is_transcript(path := Path(source)):
            return _of_audio(path)
        source = _timed_transcript(path)
    if not isinstance(source, Transcript):
        raise UsageError(f"talk time needs a result, a transcript or a path, not a {type(source).__name__}")
    lines = [Turn(line.start, line.end, line.speaker) for line in source.lines if line.speaker is not None]
    return Diarization(tuple(source.turns or lines), source.name), source


def _timed_transcript(path: Path) -> "Transcript":
    from whowhen.transcripts import SpokenWord, Transcript
    from whowhen.transcripts.readers.attributed import read_utterances

    (name, utterances), *others = read_utterances(path).items()
    if others:
        raise InputError(f"{path}: holds {len(others) + 1} recordings; give each a file of its own")
    words, turns = [], []
    for start, end, speaker, text in utterances:
        if start is None or end is None or speaker is None:
            raise InputError(
                f"{path}: lacks a line's speaker, start or end; name the recording or its result"
            )
        turns.append(Turn(start, end, speaker))
        words += [SpokenWord(start, end, word, speaker) for word in text.split()]
    return Transcript(tuple(words), name.removesuffix(".transcript"), turns=tuple(turns))


def _of_audio(path: Path) -> tuple[Diarization, "Transcript | None"]:
    """The result and words that lie beside a recording. Without any, it is diarized and nothing is kept."""
    from whowhen.batch.jobs import Job
    from whowhen.batch.results import Results
    from whowhen.diarizer import Diarizer
    from whowhen.transcripts.edits import with_edits

    job = Job(path, Path(path.stem), {})
    results = Results([job], Diarizer())
    found, transcript = with_edits(job, results.of(job, job.open(0), lambda share: None), results)
    for note in found.notes:
        _log.warning("%s: %s", path, note)
    return found.result, transcript


def _as_it_stands(recording: Recording, listing: Callable[[Path], list[str]]) -> Episode:
    """Taking in edits costs thirty times what reading labels does, so it is done only where any may be."""
    name, result, uem, labels = recording.name, recording.reference, recording.uem, recording.labels
    if labels is None:
        return Episode(name, result, uem)
    kept = [
        path for path in _named_alike(labels.parent / _HIDDEN, labels.stem, listing) if path.suffix != ".made"
    ]
    beside = [path for path in _named_alike(labels.parent, labels.stem, listing) if path != labels]
    beside = [path for path in beside if path.suffix.lower() in (*LABEL_FORMATS, ".srt", ".vtt")]
    is_download = labels.suffix.lower() == ".json" and b'"words"' in read_bytes(labels)
    if not (kept or beside or is_download):
        return Episode(name, result, uem)
    from whowhen.batch.record import is_as_written

    changed = [path for path in beside if not is_as_written(path)]
    if not is_download:
        if (words := _settled_words(labels, result, kept, changed)) is not None:
            return _episode(name, result, words, uem)
        if not kept and not changed:
            return Episode(name, result, uem)
    from whowhen.transcripts import attribute
    from whowhen.transcripts.edits import edited_in

    if (edited := edited_in(labels.parent, labels.stem)) is None:
        return Episode(name, result, uem)
    found, transcript = edited
    if found.path != labels and found.correction:
        _log.warning("%s: talk time is counted from %s", name, found.path)
    elif found.path != labels and not is_as_written(labels):
        # A person's labels, in a format that is not taken for a correction, count above our own result.
        moved = attribute(replace(transcript, speakers_final=False), result).words if transcript else None
        return _episode(name, result, moved, uem)
    return _episode(name, found.result, transcript.words if transcript else None, uem)


def _settled_words(
    labels: Path, result: Diarization, kept: list[Path], changed: list[Path]
) -> list[_Word] | None:
    """The words as whowhen last stored them, if they go with these turns and no edit is waiting. Or None."""
    edits = labels.parent / _HIDDEN / f"{labels.stem}.edits"
    transcript = labels.with_suffix(".transcript.json")
    try:
        if edits in kept:
            stored = from_json(read_bytes(edits))
            seen = stored["edits"]["seen"]
            same_turns = list(map(_TURN_KEYS, stored["turns"])) == [turn[:3] for turn in result]
            if same_turns and all(seen.get(path.name) == read_text(path) for path in changed):
                return list(map(_WORD_KEYS, stored["words"]))
        elif not kept and changed == [transcript]:
            lines = from_json(read_bytes(transcript))["lines"]
            words = [_WORD_KEYS(word) for line in lines for word in line["words"]]
            if {word[3] for word in words} <= set(result.speakers):
                return words
    except (ValueError, LookupError, TypeError, AttributeError):
        # The full reader then says what is wrong.
        pass
    return None


def _named_alike(folder: Path, stem: str, listing: Callable[[Path], list[str]]) -> list[Path]:
    """The files in a folder that are named after a recording, or are a browser's copies of such."""
    names = listing(folder)
    places = takewhile(lambda n: names[n].startswith(stem), range(bisect_left(names, stem), len(names)))
    return [folder / names[n] for n in places if _AFTER_STEM.match(names[n], len(stem))]


def _listing(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208
    except OSError:
        return []
