"""From a person's clips to a voiceprint."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from whowhen.audio import RATE, AudioLike, open_audio
from whowhen.audio.array import ArrayAudio
from whowhen.engines import AWAY, Engine
from whowhen.engines.parallel import in_order
from whowhen.errors import InputError, UsageError
from whowhen.options import Options
from whowhen.threads import one_blas_thread
from whowhen.voices.bandwidth import is_narrowband, opening
from whowhen.voices.clips import clips_in
from whowhen.voices.labels import as_name
from whowhen.voices.matching import (
    LEAST_SECONDS,
    KnownVoices,
    Voiceprint,
    check_model,
    pooled,
    voiceprints_of,
)

MAX_CLIPS = 20_000
_HEARD_SECONDS = 300
_CAMPPLUS_THRESHOLD, _OTHER_THRESHOLD = 0.68, 0.78
# A model whose own threshold for one voice is high needs a higher one here.
_ABOVE_OWN_THRESHOLD = 0.05
# Similarities below which a clip's speakers are two people, and above which two names are one person.
_ANOTHER_PERSON, _ONE_PERSON = 0.4, 0.85
_WORTH_A_NOTICE = 0.25
_NO_VECTORS = "makes no voice vectors, so it cannot recognise known voices; use --engine neural"
_log = logging.getLogger(__name__)


def check_options(options: Options, threshold: float | None = None) -> None:
    """What can be refused before any model is loaded."""
    if options.engine in ("gmm", *AWAY):
        raise UsageError(f"the {options.engine} engine {_NO_VECTORS}")
    if threshold is not None and not 0 < threshold <= 1:
        raise UsageError(f"known_threshold = {threshold}: must be above 0, and at most 1")


class Enroller:
    """Hears clips with the engine that hears the recordings, so that their vectors compare."""

    def __init__(self, engine: Engine, options: Options, threshold: float | None = None) -> None:
        check_options(options, threshold)
        self._engine: Engine = getattr(engine, "inner", engine)
        if (voice_model := getattr(self._engine, "voice_model", None)) is None:
            raise UsageError(f"with these options, the {options.engine} engine {_NO_VECTORS}")
        self._options = options.changed(dict.fromkeys(("speakers", "min_speakers", "max_speakers")))
        self.model, self._asked_threshold = voice_model.identity, threshold
        own = max(_OTHER_THRESHOLD, voice_model.calibration.threshold + _ABOVE_OWN_THRESHOLD)
        self.threshold = threshold or (_CAMPPLUS_THRESHOLD if self.model.name == "campplus" else own)

    def known(self, prints: Sequence[Voiceprint]) -> KnownVoices:
        return KnownVoices(self.model, self.threshold, tuple(prints))

    def checked(self, known: KnownVoices) -> KnownVoices:
        check_model(known.model, self.model, "the known voices")
        return self.known(known.prints) if self._asked_threshold else known

    def voiceprints(self, clips: Path | Mapping[str, AudioLike | Sequence[AudioLike]]) -> list[Voiceprint]:
        people: dict[str, Sequence[Any]] = {
            as_name(name): own if isinstance(own, list | tuple) else [own]
            for name, own in (clips_in(clips) if isinstance(clips, Path) else clips).items()
        }
        if (total := sum(map(len, people.values()))) > MAX_CLIPS:
            raise UsageError(f"there are {total:,} clips of known voices, and the limit is {MAX_CLIPS:,}")
        with one_blas_thread():
            prints = list(
                in_order(lambda name: self._person(name, people[name]), people, self._options.workers)
            )
            _notice_doubles(prints)
        return prints

    def _person(self, name: str, clips: Sequence[AudioLike]) -> Voiceprint:
        origins = [str(clip) if isinstance(clip, str | Path) else f"the clip of {name}" for clip in clips]
        prints = [own for pair in zip(clips, origins, strict=True) for own in self._main_voice(*pair)]
        if (seconds := sum(own.seconds for own in prints)) < LEAST_SECONDS:
            raise InputError(
                f"{origins[0] if origins else name}: has {seconds:.1f} s of speech, too little to know "
                f"{name} by; the least is {LEAST_SECONDS:.0f} s, and 10 s is good"
            )
        return pooled(name, prints)

    def _main_voice(self, clip: AudioLike, origin: str) -> list[Voiceprint]:
        """The parts of a clip that are its main speaker's: an interviewer's question must not count."""
        samples = _opening(clip, origin)
        findings = self._engine.analyse(ArrayAudio(samples, RATE), None, lambda seconds: None)
        if not (speakers := voiceprints_of(self._engine.assign(findings, self._options))):
            return []
        main = max(speakers, key=lambda own: own.seconds)
        kept = [own for own in speakers if own.vector @ main.vector > _ANOTHER_PERSON]
        seconds, total = (sum(own.seconds for own in group) for group in (kept, speakers))
        if seconds < (1 - _WORTH_A_NOTICE) * total:
            _log.warning(
                "%s: may hold several voices; only the main one counts, with %.0f s", origin, seconds
            )
        narrowband = is_narrowband(samples)
        return [own._replace(narrowband=narrowband) for own in kept]


def _opening(clip: AudioLike, origin: str) -> np.ndarray:
    if isinstance(clip, np.ndarray):
        raise UsageError(f"{origin}: an array needs its rate; pass whowhen.audio.open_audio(array, rate)")
    try:
        return opening(open_audio(clip), _HEARD_SECONDS)
    except InputError as error:
        raise InputError(str(error) if isinstance(clip, str | Path) else f"{origin}: {error}") from None


def _notice_doubles(prints: Sequence[Voiceprint]) -> None:
    vectors = np.array([own.vector for own in prints])
    for index, own in enumerate(prints[1:], 1):
        if (similarity := vectors[:index] @ own.vector).max() > _ONE_PERSON:
            other = prints[similarity.argmax()].name
            _log.warning(
                "%r and %r sound like one person, whose clips belong in one subfolder", other, own.name
            )
