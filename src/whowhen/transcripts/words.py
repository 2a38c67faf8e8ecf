"""A recording's words when no recogniser runs: the user's files, and the words kept by an earlier run."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from whowhen.audio import Audio
from whowhen.batch.companions import WORD_SUFFIXES, Companions, check_length, is_result_json
from whowhen.batch.jobs import HIDDEN, Job, file_name
from whowhen.batch.record import is_as_written
from whowhen.checksums import sound_of
from whowhen.errors import InputError, UsageError
from whowhen.files import write_atomically
from whowhen.formats.json import dumps, loads
from whowhen.formats.text import read_text
from whowhen.intervals import union
from whowhen.transcripts.attribution import seconds_within
from whowhen.transcripts.readers import WordFile
from whowhen.transcripts.transcript import Transcript, as_dict, from_dict
from whowhen.turns import Diarization, Turn

_ENOUGH_WORDS = 10
# Seconds.
_NEAR, _PAUSE, _ENOUGH_PAUSE = 1.0, 0.3, 2.0
_MIN_PAUSE_CORRELATION = 0.15
_MOST_SPEECH = 0.9


class GivenWords:
    """One recording's file, a CTM file for several, or a folder of files named after them."""

    def __init__(self, path: str | os.PathLike[str], jobs: Sequence[Job]) -> None:
        self._files = Companions(path, jobs)
        if self._files.tiers:
            raise UsageError(f"{path}: files of words have no tiers to pick from")
        if self._files.shared and self._files.path.suffix.lower() != ".ctm":
            raise UsageError(f"{path}: holds one recording's words; for several, name a folder")
        self._shared = WordFile(path) if self._files.shared else None

    def of(self, job: Job) -> tuple[Path, Transcript]:
        files = self._files
        for path in files.of(job, WORD_SUFFIXES):
            # In a folder, our own results and subtitles may lie among the user's files.
            if path == files.path or not (is_as_written(path) or is_result_json(path)):
                return path, (self._shared or WordFile(path)).transcript(job.place.name, files.shared)
        raise InputError(f"{files.path}: holds no words for {job.place.as_posix()!r}")


def checked_against_audio(
    words: Transcript, diarization: Diarization, audio: Audio, origin: object
) -> Transcript:
    """Refuse words that cannot be this recording's, and add a note to those that may not be."""
    return replace(words, notes=(*words.notes, *_mismatch_notes(words, diarization, audio, origin)))


def _mismatch_notes(
    words: Transcript, diarization: Diarization, audio: Audio, origin: object
) -> tuple[str, ...]:
    times, speech = np.array([word[:2] for word in words.words]).reshape(-1, 2), diarization.speech()
    # Whisper may add a few words of its own after the end.
    reaches = float(np.quantile(times[:, 0], 0.97, method="higher")) if len(times) else 0.0
    check_length(audio, origin, words.duration, reaches)
    if not len(speech):
        return ("no speech was found, so the words have no speakers",) if len(times) else ()
    widened = times + np.array([-_NEAR, _NEAR])
    in_silence = int((seconds_within(speech, widened) == 0).sum())
    if len(times) >= _ENOUGH_WORDS and in_silence > len(times) / 2:
        raise InputError(
            f"{origin}: {in_silence} of its {len(times)} words fall where nobody speaks in {audio.origin}; "
            "is it another recording's?"
        )
    if (share := seconds_within(union(widened), speech).sum() / np.diff(speech).sum()) < 0.5:
        return (f"the words cover only {share:.0%} of the speech; are they another recording's?",)
    if _pause_correlation(union(times, _PAUSE), union(speech, _PAUSE)) < _MIN_PAUSE_CORRELATION:
        return ("the words' pauses are not the audio's; are they another recording's, or out of step?",)
    return ()


def _pause_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """The correlation of two sets of spans, from 1 to about 0 by chance; 1 if too few pauses tell."""
    if not len(first):
        return 1.0
    window = np.array([[max(first[0, 0], second[0, 0]), min(first[-1, 1], second[-1, 1])]])
    length = float(np.diff(window)[0, 0])
    one, other = (float(seconds_within(spans, window)[0]) for spans in (first, second))
    if min(one, other, length - one, length - other) < _ENOUGH_PAUSE:
        return 1.0
    both = seconds_within(first, second).sum()
    return (both * length - one * other) / np.sqrt(one * other * (length - one) * (length - other))


def keep_words(job: Job, words: Transcript, track: int, recogniser: list[Any] | None) -> None:
    """Words from the user's file have no `recogniser`, and never displace recognised ones."""
    if folder := job.output_folder:
        source = {"audio": sound_of(job.source), "track": track, "recogniser": recogniser}
        source["speech"] = Diarization(words.turns).speech().round(2).tolist()
        path = _kept_path(folder, job, "heard" if recogniser else "given")
        write_atomically(path, dumps({"heard_in": source} | as_dict(words)))


def lack_speech(words: Transcript, diarization: Diarization) -> bool:
    """Whether kept words were recognised in turns that left out much of the speech."""
    if not words.turns:
        return False
    heard = union(Diarization(words.turns).speech() + np.array([-_NEAR, _NEAR]))
    speech = diarization.speech()
    return bool(seconds_within(heard, speech).sum() < _MOST_SPEECH * np.diff(speech).sum())


def forget_words(job: Job, folders: Iterable[Path], track: int | None) -> None:
    """Delete the kept words, once a person's have taken their place."""
    for path, _, _ in list(_kept(job, folders, track)):
        # They are never read again, so those in somebody else's folder may stay.
        with suppress(OSError):
            path.unlink()


def stored_words(
    job: Job, folders: Iterable[Path], track: int | None, recogniser: list[Any] | None = None
) -> Transcript | None:
    """The newest words of this very audio; given a recogniser's identity, only its own.

    With no `track`, the audio is not looked at, and the recording's name is enough.
    """
    return next(
        (words for _, made_by, words in _kept(job, folders, track) if recogniser in (None, made_by)), None
    )


def _kept(job: Job, folders: Iterable[Path], track: int | None) -> Iterator[tuple[Path, Any, Transcript]]:
    """Each file of kept words, with its recogniser and its words, the newest first."""
    paths = [_kept_path(folder, job, kind) for folder in folders for kind in ("heard", "given")]
    for path in sorted(filter(os.path.isfile, paths), key=os.path.getmtime, reverse=True):
        # The words can be had again, so a damaged copy counts as none.
        with suppress(InputError, LookupError, TypeError, ValueError):
            document = loads(read_text(path), path)
            source = document["heard_in"]
            if track is None or (
                source["audio"] == sound_of(job.source) and job.same_track(source["track"], track)
            ):
                turns = tuple(Turn(start, end, "") for start, end in source.get("speech", ()))
                yield path, source["recogniser"], replace(from_dict(document, path), turns=turns)


def _kept_path(folder: Path, job: Job, kind: str) -> Path:
    return folder / HIDDEN / file_name(job.place, f".{kind}")
