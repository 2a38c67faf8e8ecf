"""Fitting an embedding back end, and selecting the models and thresholds that lower development DER."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from whowhen.algorithms.filterbank import log_mel
from whowhen.audio import RATE
from whowhen.corpus import Corpus
from whowhen.corpus.recording import solo_spans
from whowhen.engines.modular.embeddings import NeuralEmbedder
from whowhen.engines.neural.segmentation import normalise_gain
from whowhen.evaluation.metrics import STRICT
from whowhen.evaluation.tally import Tally
from whowhen.evaluation.tuning.runner import Journal, Runner
from whowhen.evaluation.tuning.searching import grid
from whowhen.models.embedding import EmbeddingModel
from whowhen.models.voice_backend import save_backend
from whowhen.options import Options
from whowhen.threads import in_order
from whowhen.training.adapt.parts import Part, as_corpus, by_corpus

_FRAME_SWEEPS = {
    "neural.speech_threshold": "0.3:0.8:0.1",
    "neural.overlap_threshold": "0.3:0.9:0.1",
    "bridge": "0:1:0.25",
}
_CLUSTERING_SWEEP = {"neural.threshold": "0.4:0.92:0.04"}
# A gain on one recording alone comes to one standard error.
_STANDARD_ERRORS, _LEAST_POINTS = 1.2, 0.1
# A segmenter that goes further loses about this much more on other audio.
_FURTHER_POINTS = 1.0
_SEGMENTS, _SEGMENTS_A_SPEAKER, _FEWEST_SEGMENTS, _AT_ONCE = 600, 4, 20, 24
_SHORTEST_SECONDS, _LONGEST_SECONDS = 1.0, 2.0
# On mixed conversations, the back end also does the work that thresholds and counting are kept from.
_STRENGTH, _MIXED_STRENGTH = 0.1, 0.3


class _Trial(NamedTuple):
    changes: dict[str, Any]
    points: np.ndarray
    """What each recording adds to the DER."""

    def clearly_beats(self, other: "_Trial", least: float = _LEAST_POINTS) -> bool:
        gains = other.points - self.points
        standard_error = gains.std(ddof=1) * np.sqrt(len(gains)) if len(gains) > 1 else 0
        return bool(gains.sum() > max(_STANDARD_ERRORS * standard_error, least))


class Chooser:
    """Changes no more than the data calls for, since every change costs accuracy on other kinds of audio.

    Each corpus counts alike. `model_threshold` is the embedding model's default threshold. A change is
    refused if its DER on `held`, whose references are the original's results, is over `max_drift`.
    """

    def __init__(
        self,
        options: Options,
        model_threshold: float,
        development: Sequence[Part],
        journal: Path | None = None,
        progress: Callable[[str], object] = lambda caption: None,
        held: Corpus | None = None,
        max_drift: float = math.inf,
    ) -> None:
        self._options = options
        self._start = options.flat()
        if options.neural.threshold is None:
            self._start["neural.threshold"] = model_threshold
        recorded = [part for part in development if not part.mixed]
        self._only_mixed = not recorded
        self._corpora = [as_corpus(parts) for parts in by_corpus(recorded or development).values()]
        self._held, self._max_drift = held, max_drift
        self._runner = Runner(STRICT, False, Journal(journal), progress)

    def choose(
        self, segmenters: Sequence[Path], backend: Path | None, train: Sequence[Part], counting: Path
    ) -> dict[str, Any]:
        """New values of options. `segmenters` lie ever further from the original.

        The counting model is refitted on `train`, through the back end if that is chosen, into `counting`.
        """
        if self._only_mixed:
            return self._choose_on_mixed(segmenters, backend)
        base = self._trial({})
        if backend and self._improves(fitted := self._trial({"neural.backend": backend}), base):
            base = fitted
        if recorded := [part for part in train if not part.mixed]:
            options = self._options.changed(base.changes)
            refit = self._runner.refit_counting([(as_corpus(recorded), options)], counting)
            if refit and self._improves(fitted := self._trial(base.changes | refit), base):
                base = fitted
        base = self._swept(base, _CLUSTERING_SWEEP)
        best = self._swept(base, _FRAME_SWEEPS)
        for index, path in enumerate(segmenters):
            tuned = self._swept(self._trial(base.changes | {"segmentation": path}), _FRAME_SWEEPS)
            best = tuned if self._improves(tuned, best, _FURTHER_POINTS if index else _LEAST_POINTS) else best
        return best.changes

    def drift(self, changes: dict[str, Any]) -> float | None:
        """The DER against the original's results on the held audio, or None if there is none."""
        if self._held is None:
            return None
        return sum(self._runner.tallies(self._held, self._options.changed(changes)), Tally()).der

    def _choose_on_mixed(self, segmenters: Sequence[Path], backend: Path | None) -> dict[str, Any]:
        """Thresholds and counting act on all audio alike, so they stay: a mixer's would not suit real talk.

        The back end and a held segmenter leave other audio much as it was. Each is taken unless it clearly
        does harm, since a few development voices seldom show a gain that is above the noise.
        """
        best = self._trial({})
        for key, paths in (("neural.backend", [backend] if backend else []), ("segmentation", segmenters)):
            for path in reversed(paths):
                trial = self._trial(best.changes | {key: path})
                if not best.clearly_beats(trial) and self._stays_near(trial):
                    best = trial
                    break
        return best.changes

    def _improves(self, trial: _Trial, other: _Trial, least: float = _LEAST_POINTS) -> bool:
        return trial.clearly_beats(other, least) and self._stays_near(trial)

    def _stays_near(self, trial: _Trial) -> bool:
        return (self.drift(trial.changes) or 0) <= self._max_drift

    def _swept(self, trial: _Trial, sweeps: dict[str, str]) -> _Trial:
        """Each option in turn goes to the value nearest its start that the best does not clearly beat."""
        for key, values in sweeps.items():
            nearest_first = sorted((abs(value - self._start[key]), value) for value in grid(key, values))
            trials = [trial, *(self._trial(trial.changes | {key: value}) for _, value in nearest_first)]
            trials = [other for other in trials if other is trial or self._stays_near(other)]
            best = min(trials, key=lambda other: other.points.sum())
            trial = next(other for other in trials if not best.clearly_beats(other))
        return trial

    def _trial(self, changes: dict[str, Any]) -> _Trial:
        points = []
        for corpus in self._corpora:
            tallies = self._runner.tallies(corpus, self._options.changed(changes))
            scored = sum(tally.scored_seconds for tally in tallies) * len(self._corpora)
            points += [100 * tally.error_seconds / scored for tally in tallies]
        return _Trial(changes, np.array(points))


def fit_backend(parts: Sequence[Part], model: EmbeddingModel, path: Path, seed: int, workers: int) -> bool:
    """Write a map that damps what the corpus's voices have in common. False if there is too little speech.

    It whitens the embeddings in part, about the origin. Taking their mean away would do as well on this
    corpus, but would give all other kinds of audio something in common.
    """
    random, corpora = np.random.default_rng(seed), by_corpus(parts).values()
    most = _SEGMENTS // len(corpora)
    segments = [
        segment for corpus in corpora for segment in islice(_solo_segments(corpus, most, random), most)
    ]
    if len(segments) < _FEWEST_SEGMENTS:
        return False

    def embed(first: int) -> np.ndarray:
        sounds = (part.sound.excerpt(start, end) for part, start, end in segments[first : first + _AT_ONCE])
        return NeuralEmbedder(model).embed([log_mel(normalise_gain(sound)) for sound in sounds])

    embeddings = np.vstack(list(in_order(embed, range(0, len(segments), _AT_ONCE), workers)), dtype=float)
    powers, axes = np.linalg.eigh(embeddings.T @ embeddings)
    strength = _MIXED_STRENGTH if all(part.mixed for part in parts) else _STRENGTH
    gains = (1 - strength + strength * powers / powers.mean()) ** -0.5
    save_backend(path, axes * gains @ axes.T, model.identity)
    return True


def _solo_segments(
    parts: Sequence[Part], wanted: int, random: np.random.Generator
) -> Iterator[tuple[Part, int, int]]:
    """Yield where one person talks, in samples, with about as many segments of each speaker."""
    each = max(_SEGMENTS_A_SPEAKER, wanted // sum(len(part.spans) for part in parts))
    for part in (parts[index] for index in random.permutation(len(parts))):
        for spans in solo_spans(part.as_recording(), _SHORTEST_SECONDS).values():
            places = [
                (at, min(at + _LONGEST_SECONDS, end))
                for start, end in spans
                for at in np.arange(start, end - _SHORTEST_SECONDS, _LONGEST_SECONDS)
            ]
            for start, end in random.permutation(places)[:each]:
                yield part, int(start * RATE), int(end * RATE)
