"""Scoring options on a corpus, with nothing worked out twice."""

import hashlib
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

from whowhen.corpus import Corpus, Recording
from whowhen.diarizer import Analysis, Diarizer
from whowhen.errors import InputError
from whowhen.evaluation.metrics import Protocol, score
from whowhen.evaluation.tally import Tally
from whowhen.evaluation.tuning.journal import Journal
from whowhen.options import Options
from whowhen.turns import Diarization
from whowhen.version import VERSION

_ANALYSES_KEPT = 8
_log = logging.getLogger(__name__)


@dataclass
class _Analyser:
    """One setting of the costly options, and what it found in each recording."""

    diarizer: Diarizer
    analyses: dict[Recording, Analysis | None] = field(default_factory=dict)


class Runner:
    def __init__(
        self, protocol: Protocol, reference_speech: bool, journal: Journal, progress: Callable[[str], object]
    ) -> None:
        self._protocol, self._reference_speech = protocol, reference_speech
        self._journal, self._progress = journal, progress
        self._identity = cache(_identity)
        self._analysers = lru_cache(_ANALYSES_KEPT)(lambda costly: _Analyser(Diarizer(**dict(costly))))
        self.problems: list[str] = []

    def diarizer(self, options: Options) -> Diarizer:
        return self._analyser(options).diarizer

    def tallies(self, corpus: Corpus, options: Options) -> list[Tally]:
        analyser, known = self._analyser(options), self._journal.tallies
        models = dict(analyser.diarizer.models)
        setting = VERSION, options.for_record(), models, self._protocol, self._reference_speech
        keys = {recording: _digest(setting, self._identity(recording)) for recording in corpus}
        pending = [recording for recording in corpus if keys[recording] not in known]
        for recording in pending:
            if recording not in analyser.analyses:
                analyser.analyses[recording] = self._analysis(analyser.diarizer, recording)
        # Recordings share the threads out between them.
        values: dict[str, Any] = options.flat() | {"threads": max(options.workers // max(len(pending), 1), 1)}

        def tally(recording: Recording) -> Tally:
            analysis = analyser.analyses[recording]
            output = analyser.diarizer.assign(analysis, **values) if analysis else Diarization()
            return score(recording.reference, output, self._protocol, recording.uem, output.duration)

        pool, unheard = ThreadPoolExecutor(options.workers), {}
        try:
            for recording, result in zip(pending, pool.map(tally, pending), strict=True):
                if analyser.analyses[recording]:
                    self._journal.add_tally(keys[recording], result)
                else:
                    unheard[keys[recording]] = result
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return [unheard.get(key) or known[key] for key in keys.values()]

    def _analyser(self, options: Options) -> _Analyser:
        return self._analysers((*options.costly().items(), ("threads", options.threads)))

    def _analysis(self, diarizer: Diarizer, recording: Recording) -> Analysis | None:
        self._progress(f"listening to {recording.name}")
        speech = recording.reference if self._reference_speech else None
        try:
            return diarizer.analyse(str(recording.audio), speech=speech)
        except InputError as error:
            if str(error) not in self.problems:
                self.problems.append(str(error))
                _log.warning("%s; all its speech counts as missed", error)
            return None


def _identity(recording: Recording) -> str:
    """Changes whenever the audio or the labels do."""
    status = recording.audio.stat() if recording.audio and recording.audio.exists() else None
    regions = None if recording.uem is None else recording.uem.tolist()
    sound = status and (status.st_size, status.st_mtime_ns)
    return _digest(recording.name, sound, recording.reference.turns, regions)


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]
