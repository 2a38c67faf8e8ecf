"""Labelled recordings, decoded once and checked, as the parts that go to training, development or testing."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whowhen.audio import RATE, open_audio
from whowhen.corpus import Corpus, Recording
from whowhen.corpus.recording import gaps, is_a_name
from whowhen.engines.neural.segmentation import normalise_gain
from whowhen.errors import InputError
from whowhen.evaluation.scores import last_end, runs_past
from whowhen.files import replacing, sha256_of
from whowhen.formats.text import some_of
from whowhen.intervals import intersection, runs, union
from whowhen.models.segmentation import FRAME_SECONDS, WINDOW, Segmenter
from whowhen.options import Options
from whowhen.synthesis.dataset import is_mixed
from whowhen.threads import in_order
from whowhen.timeline import clock
from whowhen.turns import Diarization

# Half the size of float32, and unlike integers as exact for a quiet recording as for a loud one.
_TYPE = np.dtype(np.float16)
_LONG_SPEECH_SECONDS = 5.0
_BRIDGED_PAUSE = 1.0
_log = logging.getLogger(__name__)


class DecodedAudio(NamedTuple):
    path: Path
    length: int
    """In samples."""
    checksum: str

    @property
    def seconds(self) -> float:
        return self.length / RATE

    def excerpt(self, start: int, end: int) -> np.ndarray:
        """Read, not mapped: mapped pages would pile up in the process's memory."""
        count = max(min(end, self.length) - start, 0)
        return np.fromfile(self.path, _TYPE, count, offset=start * _TYPE.itemsize).astype(np.float32)


def decode(audio: Path, track: int, folder: Path) -> DecodedAudio:
    """The recording in mono, decoded into `folder` unless it is there already."""
    opened = open_audio(audio, track=track)
    status = audio.stat()
    key = ascii((str(audio.resolve()), status.st_size, status.st_mtime_ns, track))
    path = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.pcm"
    if not path.exists():
        with replacing(path) as temporary, temporary.open("wb") as file:
            for block in opened.mono_blocks():
                file.write(np.clip(block, -1e4, 1e4).astype(_TYPE).tobytes())
    return DecodedAudio(path, path.stat().st_size // _TYPE.itemsize, sha256_of(path))


@dataclass(frozen=True, eq=False)
class Part:
    recording: Recording
    sound: DecodedAudio
    regions: np.ndarray
    """Sorted, disjoint (n, 2) seconds, all labelled."""
    corpus: str

    @property
    def seconds(self) -> float:
        return float(np.diff(self.regions).sum())

    @cached_property
    def spans(self) -> list[np.ndarray]:
        """Each speaker's (n, 2) seconds."""
        return list(self.recording.reference.spans().values())

    @cached_property
    def mixed(self) -> bool:
        """Whether `whowhen synth` made it, so that its pauses and labels are ours and not a real corpus's."""
        return self.recording.audio is not None and is_mixed(self.recording.audio)

    @property
    def has_speech(self) -> bool:
        return bool(np.diff(intersection(self.recording.reference.speech(), self.regions)[0]).any())

    def pauses(self, shortest: float) -> np.ndarray:
        """The (n, 2) seconds that have no label."""
        pauses = intersection(gaps(self.recording.reference.speech()), self.regions)[0]
        return pauses[pauses[:, 1] - pauses[:, 0] >= shortest]

    def as_recording(self) -> Recording:
        return replace(self.recording, uem=self.regions)


Sets = dict[str, list[Part]]
"""By role: `train`, `development` or `test`."""


def seconds_in(parts: Iterable[Part]) -> float:
    return sum(part.seconds for part in parts)


def by_corpus(parts: Iterable[Part]) -> dict[str, list[Part]]:
    grouped: dict[str, list[Part]] = {}
    for part in parts:
        grouped.setdefault(part.corpus, []).append(part)
    return grouped


def joined(parts: Iterable[Part]) -> list[Part]:
    """One part for each recording."""
    whole: dict[Recording, Part] = {}
    for part in parts:
        if earlier := whole.get(part.recording):
            part = replace(part, regions=union(np.vstack([earlier.regions, part.regions])))
        whole[part.recording] = part
    return list(whole.values())


def fingerprint(*sets: Sequence[Part]) -> str:
    digest = hashlib.sha256()
    for parts in sets:
        for part in parts:
            digest.update(
                ascii((part.sound.checksum, part.regions.tolist(), part.recording.reference.turns)).encode()
            )
        digest.update(b"|")
    return digest.hexdigest()


def as_corpus(parts: Sequence[Part]) -> Corpus:
    return Corpus(tuple(part.as_recording() for part in joined(parts)), parts[0].corpus)


class Inspector:
    """Turns recordings into parts that can be trusted. `notes` tells what was left out, and why.

    `segmenter` finds unlabelled speech; without one, all that has no label counts as silence.
    """

    def __init__(
        self,
        options: Options,
        segmenter: Segmenter | None,
        folder: Path,
        progress: Callable[[float, str], object] = lambda share, caption: None,
    ) -> None:
        self._options, self._segmenter, self._folder, self._progress = options, segmenter, folder, progress
        self._seen: dict[str, list[tuple[str, Part]]] = {}
        self.notes: list[str] = []

    def sets(self, name: str, subsets: Mapping[str, Corpus]) -> Sets:
        """One corpus, by role. Sound that an earlier call or another role had is refused."""
        found = {role: self._parts(name, role, corpus) for role, corpus in subsets.items()}
        if known := _names(found.get("train", ())) & _names(found.get("test", ())):
            self.note(
                f"{name}: the test set shares speakers with the training set, which flatters its "
                f"figures: {some_of(sorted(known), 5)}"
            )
        return found

    def unlabelled(self, files: Sequence[Path]) -> list[Part]:
        """Whole recordings for holding, with empty references. Sound that a labelled set had is refused."""
        parts = []
        for done, audio in enumerate(files):
            self._progress(done / len(files), "checking the audio for holding")
            try:
                sound = decode(audio, self._options.track, self._folder)
            except InputError as error:
                self.note(f"{error}; left out")
                continue
            part = Part(
                Recording(audio.stem, Diarization(), audio), sound, np.array([[0, sound.seconds]]), ""
            )
            if part.seconds and self._is_new("holding", part):
                parts.append(part)
        return parts

    def note(self, text: str) -> None:
        self.notes.append(text)
        _log.warning("%s", text)

    def _parts(self, name: str, role: str, corpus: Corpus) -> list[Part]:
        self.notes += corpus.problems
        if missing := [recording.name for recording in corpus if not recording.audio]:
            self.note(f"{corpus.source}: left out for lack of audio: {some_of(missing)}")
        with_audio, parts = [recording for recording in corpus if recording.audio], []
        inspected = in_order(
            lambda recording: self._inspected(name, recording), with_audio, self._options.workers
        )
        for done, (part, problem) in enumerate(inspected, 1):
            self._progress(done / len(with_audio), f"checking {corpus.source}")
            if problem:
                self.note(problem)
            if part and part.seconds and self._is_new(role, part):
                parts.append(part)
        if not any(part.has_speech for part in parts):
            raise InputError(f"{corpus.source}: has no labelled speech with audio that can be used")
        return parts

    def _inspected(self, name: str, recording: Recording) -> tuple[Part | None, str]:
        assert recording.audio
        try:
            sound = decode(recording.audio, self._options.track, self._folder)
        except InputError as error:
            return None, f"{error}; left out"
        if runs_past(end := last_end(recording.reference), sound.seconds):
            return None, (
                f"{recording.audio}: its labels run to {end:.1f} s, past the audio's end at "
                f"{sound.seconds:.1f} s; left out"
            )
        whole = np.array([[0, sound.seconds]])
        part = Part(
            recording, sound, whole if recording.uem is None else intersection(recording.uem, whole)[0], name
        )
        if not part.seconds:
            return None, f"{recording.audio}: its UEM has no region within the audio; left out"
        pauses = [
            pause for pause in part.pauses(_LONG_SPEECH_SECONDS) if self._holds_long_speech(sound, *pause)
        ]
        if not pauses:
            return part, ""
        places = some_of([f"{clock(start)}-{clock(end)}" for start, end in pauses], 5)
        rest = replace(part, regions=intersection(part.regions, gaps(np.array(pauses)))[0])
        return rest, f"{recording.audio}: has speech with no labels in {places}; that time is left out"

    def _holds_long_speech(self, sound: DecodedAudio, start: float, end: float) -> bool:
        if not self._segmenter:
            return False
        speech = np.zeros((0, 2))
        for first in range(int(start * RATE), last := int(end * RATE), WINDOW):
            samples = sound.excerpt(first, min(first + WINDOW, last))
            window = normalise_gain(np.pad(samples, (0, WINDOW - len(samples))))
            silence = self._segmenter(window[None])[0, :, 0]
            speech = union(
                np.vstack([speech[-1:], first / RATE + runs(silence < 0.5) * FRAME_SECONDS]), _BRIDGED_PAUSE
            )
            if np.diff(speech).max(initial=0) >= _LONG_SPEECH_SECONDS:
                return True
        return False

    def _is_new(self, role: str, part: Part) -> bool:
        """By the sound itself, since a copy may have any name."""
        for earlier_role, earlier in self._seen.setdefault(part.sound.checksum, []):
            if np.diff(intersection(part.regions, earlier.regions)[0]).sum() > 0:
                audio, other = part.recording.audio, earlier.recording.audio
                what = f"{audio}: is" if audio == other else f"{audio}: is a copy of {other}, and so"
                if role != earlier_role:
                    raise InputError(
                        f"{what} in both the {earlier_role} and the {role} set; the sets must not overlap"
                    )
                self.note(f"{what} in the {role} set twice; used once")
                return False
        self._seen[part.sound.checksum].append((role, part))
        return True


def _names(parts: Sequence[Part]) -> set[str]:
    return {label for part in parts for label in part.recording.reference.speakers if is_a_name(label)}
