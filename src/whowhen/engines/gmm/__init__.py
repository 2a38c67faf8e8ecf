"""The GMM-HMM engine of Anguera's thesis. Every GMM is trained on the recording itself.

It extracts `features`, finds the `speakers` by agglomerative `clustering` under an `hmm`, and decodes turns.
By default, merges go by their `odds`, and `replays` count once.
"""

from dataclasses import dataclass

import numpy as np

from whowhen.audio import Audio
from whowhen.engines import Progress
from whowhen.engines.gmm.features import SpeechFeatures, extract_features
from whowhen.engines.gmm.speakers import Clustering, decode_turns, find_speakers, within_hints
from whowhen.errors import UsageError
from whowhen.options import Options
from whowhen.options.sections import GmmOptions
from whowhen.turns import Diarization, ModelId

MOST_HINTED = 200
"""Meeting a hint compares every pair of that many clusters."""
# Shares of the progress.
_FEATURES_SHARE, _CLUSTERING_SHARE, _DECODING_SHARE = 0.4, 0.5, 0.1


@dataclass(frozen=True)
class GmmAnalysis:
    """The features, and what the engine's options make of them with no hint.

    That much is found in `analyse`, where it can report progress and be cancelled.
    """

    features: SpeechFeatures
    options: GmmOptions
    clustering: Clustering
    result: Diarization


class GmmEngine:
    def __init__(self, options: Options) -> None:
        self._options = options
        self.models: dict[str, ModelId] = {}

    def analyse(self, audio: Audio, speech: np.ndarray | None, progress: Progress) -> GmmAnalysis:
        options, workers = self._options.gmm, self._options.workers
        features = extract_features(audio, speech, workers, lambda done: progress(_FEATURES_SHARE * done))

        def stage_progress(start: float, share: float) -> Progress:
            return lambda done: progress(features.duration * (start + share * done))

        clustering_progress = stage_progress(_FEATURES_SHARE, _CLUSTERING_SHARE)
        clustering = find_speakers(features, options, workers, clustering_progress)
        decoding_progress = stage_progress(_FEATURES_SHARE + _CLUSTERING_SHARE, _DECODING_SHARE)
        result = decode_turns(features, clustering, options, 1, workers, decoding_progress)
        return GmmAnalysis(features, options, clustering, result)

    def assign(self, analysis: GmmAnalysis, options: Options) -> Diarization:
        min_speakers, max_speakers = options.speaker_range
        if min_speakers > MOST_HINTED:
            raise UsageError(
                f"the gmm engine can be asked for {MOST_HINTED} speakers at most, not {min_speakers}"
            )
        features, clustering, result = analysis.features, analysis.clustering, analysis.result
        if options.gmm != analysis.options:
            clustering = find_speakers(features, options.gmm, options.workers)
            result = decode_turns(features, clustering, options.gmm, 1, options.workers)
        if not result or min_speakers <= len(result.speakers) <= max_speakers:
            return result
        clustering = within_hints(features, clustering, options.gmm, min_speakers, max_speakers)
        return decode_turns(features, clustering, options.gmm, min_speakers, options.workers)
