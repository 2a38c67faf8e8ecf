"""A labelled recording, a set of them, and what their labels tell about the speakers."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from whowhen.errors import InputError
from whowhen.formats.text import some_of
from whowhen.intervals import intersection, union
from whowhen.turns import Diarization

_log = logging.getLogger(__name__)

_WORDS = "speaker|spkr?|s|person|voice|unknown|unnamed|agent|caller|customer|client|guest|interviewee|patient"
_NUMBERED = re.compile(rf"(({_WORDS})([ _.-]+[a-z])?)?[ _.-]*\d{{0,2}}|[a-z]", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Recording:
    """One recording of a corpus, with its reference and, where they exist, its audio and its UEM."""

    name: str
    """Unique in its corpus: in a folder, the path from there with no suffix."""
    reference: Diarization
    audio: Path | None = None
    uem: np.ndarray | None = None
    """The labelled part as sorted, disjoint (n, 2) seconds; None if all of it is labelled."""
    domain: str = ""
    labels: Path | None = None
    """The file that the reference came from, if it is the whole of one."""

    @cached_property
    def duration(self) -> float | None:
        """The length in seconds, by the audio's header or else by the label file, where either tells."""
        if self.audio:
            from whowhen.audio import open_audio

            try:
                return open_audio(self.audio).expected_duration or self.reference.duration
            except InputError as error:
                _log.warning("%s", error)
        return self.reference.duration

    @property
    def speaker_count(self) -> int:
        """The count to give a system as a hint: the reference's, and at least one."""
        return max(len({turn.speaker for turn in self.reference if turn.duration > 0}), 1)


@dataclass(frozen=True, eq=False)
class Corpus:
    """A set of labelled recordings. Iterating over it gives each `Recording`."""

    recordings: tuple[Recording, ...]
    source: str = "memory"
    """Where it came from, for reports to state."""
    problems: tuple[str, ...] = ()
    """Why any label file could not be read. Its recordings are left out."""

    def __iter__(self) -> Iterator[Recording]:
        return iter(self.recordings)

    def __len__(self) -> int:
        return len(self.recordings)

    def with_audio(self) -> "Corpus":
        """Return the corpus without the recordings that have no audio for a system to run on."""
        kept = tuple(recording for recording in self if recording.audio)
        if not kept:
            raise InputError(f"{self.source}: has labels, but no audio files of the same names")
        if missing := [recording.name for recording in self if not recording.audio]:
            _log.warning("%s: left out for lack of audio: %s", self.source, some_of(missing))
        return replace(self, recordings=kept)


def is_a_name(label: str) -> bool:
    """Tell whether a label may mean the same person in another recording, unlike SPEAKER_01, B or caller."""
    return not _NUMBERED.fullmatch(label)


def solo_spans(recording: Recording, shortest: float = 0.0) -> dict[str, np.ndarray]:
    """Return, for each speaker, the (n, 2) seconds of the labelled part in which nobody else talks."""
    spans, found = recording.reference.spans(), {}
    for speaker, speech in spans.items():
        others = union(np.vstack([speech[:0], *(other for name, other in spans.items() if name != speaker)]))
        alone = intersection(speech, gaps(others))[0]
        if recording.uem is not None:
            alone = intersection(alone, recording.uem)[0]
        if len(alone := alone[alone[:, 1] - alone[:, 0] > shortest]):
            found[speaker] = alone
    return found


def gaps(spans: np.ndarray) -> np.ndarray:
    """Return all the time from zero on that sorted, disjoint spans leave free."""
    return union(np.concatenate([[0], spans.ravel(), [np.inf]]))
