"""Enrolment: from a person's clips, or their turns in a recording, to a voiceprint."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from whowhen.audio import RATE, ArrayAudio, Audio, AudioLike, media_files, open_audio
from whowhen.audio.stream import BLOCK
from whowhen.engines import REMOTE_ENGINES, Engine
from whowhen.errors import InputError, UsageError
from whowhen.formats.text import loosely
from whowhen.models.counting import CentroidJudge
from whowhen.options import Options
from whowhen.threads import in_order, one_blas_thread
from whowhen.voices.matching import (
    LEAST_SECONDS,
    TWO_IN_ONE_RECORDING,
    KnownVoices,
    Voiceprint,
    as_name,
    check_model,
    embeddings_of,
    pooled,
    voiceprints_of,
)

Clips = str | os.PathLike[str] | Mapping[str, AudioLike | Sequence[AudioLike]]
"""A folder, or each person's clip or list of clips."""
VOICEPRINTS = "voiceprints.sqlite"
"""The file that makes a folder a library."""
MAX_CLIPS = 20_000
# How much is embedded of a clip, of a person's speech in an episode, and of one turn in that.
_CLIP_SECONDS, _EPISODE_SECONDS, _TURN_SECONDS = 300, 60, 10
# Above these odds of one person, two names get a notice.
_ONE_PERSON = 20.0
# Sittings differ more than anything that the counting model was fitted on, so other clips are refused only
# below this share of the voice model's threshold, and below the cosine that one person's sittings can reach.
_SITTINGS_SHARE, _SITTINGS_COSINE = 0.5, 0.33
_WORTH_A_NOTICE = 0.25
# The limit falls in proportion for less speech than this. Very short clips prove nothing.
_CONCLUSIVE_SECONDS, _ONE_RECORDING_SECONDS, _LEAST_COMPARED_SECONDS = 9.0, 4.0, 2.0
_MOST_COMPARED = 200
_TURN_FILE = re.compile(r"\d+_(.+)_[\d.]+s")
_NO_EMBEDDINGS = "makes no speaker embeddings, so it cannot recognise known voices; use --engine neural"
_log = logging.getLogger(__name__)
# Real wideband recordings have a `narrowband` score under 0.5, and telephone lines about 0.7 or more.
_TELEPHONE_SCORE = 0.6
_BANDWIDTH_SECONDS = 60


class Clip(NamedTuple):
    voiceprint: Voiceprint
    analysis: Any
    speakers: list[str]
    """The engine's labels for the main voice."""


def clips_in(folder: Path) -> dict[str, list[Path]]:
    """A file is named after its person, or lies in a subfolder that is."""
    clips: dict[str, list[Path]] = {}
    spellings: dict[str, str] = {}
    for path in media_files(folder):
        name = as_name(path.stem if folder in (path, path.parent) else path.relative_to(folder).parts[0])
        clips.setdefault(spellings.setdefault(loosely(name), name), []).append(path)
    return clips


def check_folder(folder: Path, link: bool) -> None:
    """Linking starts a library where there is none."""
    if link and not os.path.lexists(folder):
        return
    if not os.path.isdir(folder):
        raise UsageError(f"{folder}: is not a folder; --known takes one with clips named after people")
    if not (link or os.path.exists(folder / VOICEPRINTS) or media_files(folder)):
        raise UsageError(
            f"{folder}: holds no clips; put in one for each person, or start a library with --link"
        )


def check_options(options: Options, threshold: float | None = None) -> None:
    """What can be refused before any model is loaded."""
    if options.engine in ("gmm", *REMOTE_ENGINES):
        raise UsageError(f"the {options.engine} engine {_NO_EMBEDDINGS}")
    if threshold is not None and not 0 < threshold <= 1:
        raise UsageError(f"known_threshold = {threshold}: must be above 0, and at most 1")


class Enroller:
    """Embeds clips with the engine that diarizes the recordings, so that the embeddings compare."""

    def __init__(self, engine: Engine, options: Options, threshold: float | None = None) -> None:
        check_options(options, threshold)
        self.engine: Engine = getattr(engine, "inner", engine)
        if (voice_model := getattr(self.engine, "voice_model", None)) is None:
            raise UsageError(f"with these options, the {options.engine} engine {_NO_EMBEDDINGS}")
        self.options = options.changed(dict.fromkeys(("speakers", "min_speakers", "max_speakers")))
        self.model, self._asked_threshold = voice_model.identity, threshold
        self._judge = CentroidJudge(voice_model.counting, voice_model.calibration)
        self.threshold = threshold or self._judge.similarity_at(1)

    def known(self, prints: Sequence[Voiceprint]) -> KnownVoices:
        return KnownVoices(self.model, self.threshold, tuple(prints), self._judge)

    def checked(self, known: KnownVoices) -> KnownVoices:
        check_model(known.model, self.model)
        return self.known(known.prints) if self._asked_threshold else known

    def voiceprints(self, clips: Path | Mapping[str, AudioLike | Sequence[AudioLike]]) -> list[Voiceprint]:
        people: dict[str, Sequence[Any]] = {
            as_name(name): given if isinstance(given, list | tuple) else [given]
            for name, given in (clips_in(clips) if isinstance(clips, Path) else clips).items()
        }
        if (total := sum(map(len, people.values()))) > MAX_CLIPS:
            raise UsageError(f"there are {total:,} clips of known voices, and the limit is {MAX_CLIPS:,}")
        with one_blas_thread():
            prints = list(
                in_order(lambda name: self._person(name, people[name]), people, self.options.workers)
            )
            _notice_doubles(prints, self._judge.similarity_at(_ONE_PERSON))
        return prints

    def clip(self, audio: Audio) -> Clip:
        """Embed one clip's main voice. Nobody has said that it holds one person, so that needs even odds."""
        samples = opening(audio, _CLIP_SECONDS)
        analysis = self._analyse(samples, None)
        speakers = self._main_speakers(analysis, audio.origin, odds=1)
        _check_enough(speakers, audio.origin, "a voice")
        return Clip(pooled(audio.name, speakers), analysis, [speaker.name for speaker in speakers])

    def from_spans(
        self, source: Audio | Path, track: int | None, people: Sequence[np.ndarray]
    ) -> list[Voiceprint | None]:
        """A voiceprint from each person's (n, 2) seconds in a recording, which is decoded once."""
        audio = open_audio(source, track=track or self.options.track)
        one_speaker = self.options.changed({"speakers": 1})
        voiceprints = []
        with one_blas_thread():
            for samples in _excerpts(audio, [longest_turns(spans) for spans in people]):
                speakers = []
                if len(samples):
                    speech = np.array([[0, len(samples) / RATE]])
                    speakers = self._speakers(self._analyse(samples, speech), one_speaker)
                voiceprints.append(pooled("", speakers) if speakers else None)
        return voiceprints

    def plainly_differ(
        self, clips: Sequence[Voiceprint], one_recording: bool = False, odds: float | None = None
    ) -> tuple[Voiceprint, Voiceprint] | None:
        """A clip from each of two groups that cannot be one person, if the clips fall into such groups.

        The linkage is single, since one person's odd sitting is usually near some other clip of theirs.
        With `odds`, it is enough that the odds of one person are below those.
        """
        clips = [clip for clip in clips if clip.seconds >= _LEAST_COMPARED_SECONDS]
        clips = sorted(clips, key=lambda clip: -clip.seconds)[:_MOST_COMPARED]
        if len(clips) < 2:
            return None
        from scipy.cluster.hierarchy import linkage

        seconds = np.array([clip.seconds for clip in clips])
        compensated = embeddings_of(clips) / self._judge.calibration.reliability(seconds)[:, None]
        similarity = (compensated @ compensated.T)[np.triu_indices(len(clips), 1)]
        if one_recording:
            limit, conclusive = self._judge.similarity_at(TWO_IN_ONE_RECORDING), _ONE_RECORDING_SECONDS
        elif odds:
            limit, conclusive = self._judge.similarity_at(odds), _CONCLUSIVE_SECONDS
        else:
            limit = min(_SITTINGS_SHARE * self._judge.calibration.threshold, _SITTINGS_COSINE)
            conclusive = _CONCLUSIVE_SECONDS
        groups = [[index] for index in range(len(clips))]
        for left, right, distance, _ in linkage(similarity.max() - similarity, "single"):
            first, second = groups[int(left)], groups[int(right)]
            evidence = min(seconds[first].sum(), seconds[second].sum(), conclusive)
            if similarity.max() - distance < limit * evidence / conclusive:
                return clips[min(first)], clips[min(second)]
            groups.append(first + second)
        return None

    def _person(self, name: str, clips: Sequence[AudioLike]) -> Voiceprint:
        paths = [Path(clip) for clip in clips if isinstance(clip, str | Path)]
        labels = [f"clip {n + 1}" for n in range(len(clips))] if len(clips) > 1 else ["the clip"]
        origins = [
            str(clip) if isinstance(clip, str | Path) else f"{label} of {name}"
            for clip, label in zip(clips, labels, strict=False)
        ]
        prints = [voice for pair in zip(clips, origins, strict=True) if (voice := self._main_voice(*pair))]
        _check_enough(prints, origins[0] if origins else name, name)
        was_split = _were_split_from_one_recording(paths)
        if different := self.plainly_differ(_pooled_by_label(prints) if was_split else prints, was_split):
            first, second = sorted(voice.name for voice in different)
            raise InputError(
                f"{first} and {second} are different people, but all the clips in a subfolder count as one "
                f"person, here {name!r}; give each person a file or subfolder of their own, named after them"
            )
        if not was_split and (doubtful := self.plainly_differ(prints, odds=self._judge.PLAINLY_TWO)):
            first, second = sorted(voice.name for voice in doubtful)
            _log.warning("%s and %s may be different people, but both count as %r", first, second, name)
        return pooled(name, prints)

    def _main_voice(self, clip: AudioLike, origin: str) -> Voiceprint | None:
        """The clip's main speaker, under the name `origin`."""
        samples = _clip_samples(clip, origin)
        speakers = self._main_speakers(self._analyse(samples, None), origin, self._judge.PLAINLY_TWO)
        return pooled(origin, speakers)._replace(narrowband=is_narrowband(samples)) if speakers else None

    def _main_speakers(self, analysis: Any, origin: str, odds: float) -> list[Voiceprint]:
        """Whoever speaks most, and any who are them too at these odds: an interviewer must not count."""
        if not (speakers := self._speakers(analysis, self.options)):
            return []
        main = max(speakers, key=lambda speaker: speaker.seconds)
        limit = self._judge.similarity_at(odds)
        kept = [speaker for speaker in speakers if speaker.embedding @ main.embedding > limit]
        seconds = sum(speaker.seconds for speaker in kept)
        if seconds < (1 - _WORTH_A_NOTICE) * sum(speaker.seconds for speaker in speakers):
            _log.warning(
                "%s: may hold several voices; only the main one counts, with %.0f s", origin, seconds
            )
        return kept

    def _analyse(self, samples: np.ndarray, speech: np.ndarray | None) -> Any:
        return self.engine.analyse(ArrayAudio(samples, RATE), speech, lambda seconds: None)

    def _speakers(self, analysis: Any, options: Options) -> list[Voiceprint]:
        speakers = voiceprints_of(self.engine.assign(analysis, options))
        # A speaker who says a syllable has no embedding.
        return [speaker for speaker in speakers if speaker.embedding.any()]


def _check_enough(prints: Sequence[Voiceprint], origin: str, whom: str) -> None:
    if (seconds := sum(voiceprint.seconds for voiceprint in prints)) < LEAST_SECONDS:
        raise InputError(
            f"{origin}: has {int(seconds * 10) / 10} s of speech, too little to know {whom} by; "
            f"the least is {LEAST_SECONDS:.0f} s, and 10 s is good"
        )


def _were_split_from_one_recording(paths: Sequence[Path]) -> bool:
    """`split` gives each recording a folder, and notes there each file that it wrote."""
    folders = {path.parent for path in paths}
    return len(folders) == 1 and all(
        os.path.exists(path.parent / ".whowhen" / f"{path.name}.made") for path in paths
    )


def _pooled_by_label(prints: Sequence[Voiceprint]) -> list[Voiceprint]:
    """One voiceprint for each speaker of `split`, whose single turns are too short to compare."""
    speakers: dict[str, list[Voiceprint]] = {}
    for voiceprint in prints:
        stem = Path(voiceprint.name).stem.removesuffix(".track")
        turn = _TURN_FILE.fullmatch(stem)
        speakers.setdefault(turn[1] if turn else stem, []).append(voiceprint)
    return [pooled(clips[0].name, clips) for clips in speakers.values()]


def longest_turns(spans: np.ndarray, seconds: float = _EPISODE_SECONDS) -> np.ndarray:
    """About `seconds` from the beginnings of the longest of (n, 2) spans, as sorted sample indices."""
    spans = spans[np.argsort(spans[:, 0] - spans[:, 1], kind="stable")]
    lengths = np.minimum(spans[:, 1] - spans[:, 0], _TURN_SECONDS)
    # Somebody who speaks in a few long turns gives more of each.
    if lengths.sum() < seconds:
        lengths = np.minimum(spans[:, 1] - spans[:, 0], seconds)
    chosen = np.column_stack([spans[:, 0], spans[:, 0] + lengths])[lengths.cumsum() - lengths < seconds]
    return (np.sort(chosen, axis=0) * RATE).astype(int)


def _excerpts(audio: Audio, people: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The mono samples within each person's sorted (n, 2) sample indices, joined."""
    pieces = [[np.zeros(0, np.float32)] for _ in people]
    position, last = 0, max(spans.max() for spans in people)
    for block in audio.mono_blocks():
        for collected, spans in zip(pieces, people, strict=True):
            for start, end in np.clip(spans - position, 0, len(block)):
                if start < end:
                    collected.append(block[start:end].copy())
        position += len(block)
        if position >= last:
            break
    return [np.concatenate(collected) for collected in pieces]


def _clip_samples(clip: AudioLike, origin: str) -> np.ndarray:
    if isinstance(clip, np.ndarray):
        raise UsageError(f"{origin}: an array needs its rate; pass whowhen.audio.open_audio(array, rate)")
    try:
        return opening(open_audio(clip), _CLIP_SECONDS)
    except InputError as error:
        raise InputError(str(error) if isinstance(clip, str | Path) else f"{origin}: {error}") from None


def _notice_doubles(prints: Sequence[Voiceprint], least_similarity: float) -> None:
    embeddings = embeddings_of(prints)
    for index, voiceprint in enumerate(prints[1:], 1):
        if (similarity := embeddings[:index] @ voiceprint.embedding).max() > least_similarity:
            other = prints[similarity.argmax()].name
            _log.warning(
                "%r and %r sound like one person, whose clips belong in one subfolder", other, voiceprint.name
            )


def opening(audio: Audio, seconds: int) -> np.ndarray:
    """A recording's first samples, mixed to one channel."""
    return np.concatenate([np.zeros(0, np.float32), *islice(audio.mono_blocks(), seconds * RATE // BLOCK)])


def is_narrowband(samples: np.ndarray) -> bool:
    """Whether (n,) samples at 16 kHz hold next to nothing above 4 kHz, as on a telephone line."""
    from whowhen.engines.neural.embedding import fbank, narrowband

    first = samples[: _BANDWIDTH_SECONDS * RATE]
    return len(first) >= LEAST_SECONDS * RATE and narrowband(fbank(first)) > _TELEPHONE_SCORE


def opens_narrowband(source: Audio | Path, track: int) -> bool:
    # A pipe that was opened by its path is used up.
    readable = isinstance(source, Audio) or source.is_file()
    return readable and is_narrowband(opening(open_audio(source, track=track), _BANDWIDTH_SECONDS))
