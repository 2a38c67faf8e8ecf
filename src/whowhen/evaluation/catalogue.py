"""The turns and words that talk time is counted from, with people's edits.

Most recordings have only labels, so whatever reads transcripts is imported when one turns up.
"""

import logging
import os
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from whowhen.corpus import Corpus, CorpusLike, Recording, load_corpus
from whowhen.corpus.pairing import is_transcript
from whowhen.errors import InputError, UsageError
from whowhen.formats import LABEL_FORMATS, PathLike
from whowhen.intervals import covered
from whowhen.turns import Diarization, Turn

if TYPE_CHECKING:
    from whowhen.transcripts import Transcript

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
                result, transcript = _as_it_stands(recording, listing)
            except InputError as error:
                problems.append(str(error))
                _log.warning("%s; %s is counted from its labels alone", error, recording.name)
                result, transcript = recording.reference, None
            yield _episode(recording.name, result, transcript, recording.uem)
        return
    result, transcript = (source, None) if isinstance(source, Diarization) else _turns_and_words(source)
    (recording,) = load_corpus(Corpus((Recording(result.name, result),)), uem)
    yield _episode(result.name, result, transcript, recording.uem)


def _episode(
    name: str, result: Diarization, transcript: "Transcript | None", uem: np.ndarray | None
) -> Episode:
    if transcript is None:
        return Episode(name, result, uem)
    # Marks such as [inaudible] and lone dashes are no words.
    words = [word for word in transcript.words if word.text[:1] != "[" and any(map(str.isalnum, word.text))]
    if uem is not None:
        inside = covered(uem, np.array([(word.start + word.end) / 2 for word in words]))
        words = [word for word, counts in zip(words, inside, strict=True) if counts]
    return Episode(name, result, uem, [word.speaker for word in words])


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


def _as_it_stands(
    recording: Recording, listing: Callable[[Path], list[str]]
) -> tuple[Diarization, "Transcript | None"]:
    if (labels := recording.labels) is None or not _has_more(labels, listing):
        return recording.reference, None
    from whowhen.transcripts.edits import edited_in

    if (edited := edited_in(labels.parent, labels.stem)) is None:
        return recording.reference, None
    found, transcript = edited
    if found.path != labels and found.correction:
        _log.warning("%s: talk time is counted from %s", recording.name, found.path)
    return found.result, transcript


def _has_more(labels: Path, listing: Callable[[Path], list[str]]) -> bool:
    """Whether words or a correction may lie with a label file. Finding out for sure takes far longer."""

    def named_alike(folder: Path) -> list[str]:
        names, stem = listing(folder), labels.stem
        places = takewhile(lambda n: names[n].startswith(stem), range(bisect_left(names, stem), len(names)))
        return [names[n] for n in places if names[n][len(stem) : len(stem) + 1] in ".( -"]

    if any(not name.endswith(".made") for name in named_alike(labels.parent / ".whowhen")):
        return True
    others = [labels.with_name(name) for name in named_alike(labels.parent) if name != labels.name]
    if not (others := [path for path in others if path.suffix.lower() in LABEL_FORMATS]):
        return False
    from whowhen.batch.record import is_as_written

    return not all(map(is_as_written, others))


def _listing(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208
    except OSError:
        return []
