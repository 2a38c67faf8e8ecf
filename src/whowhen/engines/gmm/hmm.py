"""The hidden Markov model of a stretch of speech: a state for each cluster, with a mixture per stream."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from whowhen.algorithms.bic import Modelled, delta_bic, purest_frames
from whowhen.algorithms.gmm import Gmm, Trainer, held_out_likelihoods, take
from whowhen.algorithms.viterbi import min_duration_viterbi
from whowhen.engines.gmm.features import FRAMES_PER_SECOND, Stretch
from whowhen.options.sections import GmmOptions

Mixtures = tuple[Gmm, ...]
"""One for each stream."""

# For the cepstra, whose variance is 1, and for the delays, in samples squared.
_VARIANCE_FLOORS = (0.01, 0.25)
_MAX_GAUSSIANS = (128, 16)
# A cluster with fewer frames has nothing to spare.
_HELD_OUT_FOLDS, _HELD_OUT_FRAMES = 8, 500


@dataclass(frozen=True, eq=False)
class Cluster:
    frames: np.ndarray
    """Indices into the stretch."""
    gmms: Mixtures
    evidence: tuple[Modelled, ...]
    """What merges are decided on, which purification may have thinned."""


class Hmm:
    """Trains, compares and decodes clusters, as the options say. Its one variable is `weights`.

    Models are sized for a recording with `seconds` of speech.
    """

    def __init__(self, stretch: Stretch, options: GmmOptions, seconds: float) -> None:
        self.stretch, self.options = stretch, options
        self.ccr = options.ccr and options.ccr + options.ccr_growth * seconds
        acoustic = Trainer(_VARIANCE_FLOORS[0], options.em_iterations, options.cv_folds)
        self.trainers, self.weights = [acoustic], np.ones(1)
        if len(stretch.streams) > 1:
            self.trainers.append(Trainer(_VARIANCE_FLOORS[1], options.em_iterations))
            self.weights = np.array([options.acoustic_weight, 1 - options.acoustic_weight])

    def cluster(self, frames: np.ndarray, gmms: Mixtures | None = None) -> Cluster:
        """Train mixtures on these frames: new ones, or `gmms` further."""
        options = self.options
        sizes = [options.gaussians, options.delay_gaussians] if gmms is None else list(map(len, gmms))
        if self.ccr:
            sizes[0] = max(round(len(frames) / FRAMES_PER_SECOND / self.ccr), 1)
        trained, evidence = [], []
        for stream, trainer in enumerate(self.trainers):
            features = take(self.stretch.streams[stream], frames)
            size = min(sizes[stream], _MAX_GAUSSIANS[stream])
            gmm = trainer.fit(features, size) if gmms is None else trainer.refit(gmms[stream], features, size)
            trained.append(gmm)
            if stream == 0 and options.keep_frames < 1 and size > 1:
                features = take(
                    features, purest_frames(features, gmm, options.keep_frames, options.purify_gaussians)
                )
                gmm = trainer.refit(gmm, features)
            evidence.append(Modelled.of(features, gmm))
        return Cluster(frames, tuple(trained), tuple(evidence))

    def merged(self, a: Cluster, b: Cluster) -> Cluster:
        frames = np.sort(np.concatenate([a.frames, b.frames]), kind="stable")
        return self.cluster(frames, tuple(map(Gmm.joined, a.gmms, b.gmms)))

    def compare(self, a: Cluster, b: Cluster) -> np.ndarray:
        """Return each stream's delta-BIC."""
        return np.array(list(map(delta_bic, a.evidence, b.evidence, self.trainers)))

    def emissions(self, states: Iterable[Mixtures]) -> np.ndarray:
        """Return (frames, states) log-likelihoods, weighted over the streams."""

        def score(gmms: Mixtures) -> np.ndarray:
            each = map(Gmm.log_likelihoods, gmms, self.stretch.streams)
            return np.add.reduce([w * scores for w, scores in zip(self.weights.tolist(), each, strict=True)])

        return np.array(list(map(score, states))).T

    def own_emissions(self, cluster: Cluster) -> np.ndarray:
        """Return a cluster's (frames,) log-likelihoods on the stretch that it was trained on."""
        emissions = self.emissions([cluster.gmms])[:, 0]
        if self.options.held_out_decoding and len(cluster.frames) >= _HELD_OUT_FRAMES:
            # Otherwise a cluster keeps a stranger's turn, just because it has learnt it.
            gmm, features = cluster.gmms[0], take(self.stretch.streams[0], cluster.frames)
            held_out = held_out_likelihoods(gmm, features, _HELD_OUT_FOLDS, _VARIANCE_FLOORS[0])
            emissions[cluster.frames] += self.weights[0] * (held_out - gmm.log_likelihoods(features))
        return emissions

    def decode(self, emissions: np.ndarray, min_seconds: float) -> np.ndarray:
        weight = self.options.transition_weight
        with np.errstate(divide="ignore"):
            switch = np.log(1 / emissions.shape[1] if weight == "1/M" else weight)
        switch = switch - self.options.mid_speech_cost * ~self.stretch.after_pause
        return min_duration_viterbi(emissions, round(min_seconds * FRAMES_PER_SECOND), switch)
