"""The GMM-HMM engine of Anguera's thesis. Every model is trained on the recording itself."""

from dataclasses import dataclass

import numpy as np

from whowhen.audio import Audio
from whowhen.engines import Progress
from whowhen.engines.front_end import front_end
from whowhen.engines.gmm.labels import label_turns
from whowhen.engines.gmm.speakers import Speakers, find_speakers, within_hints
from whowhen.engines.gmm.speech import Speech, listen
from whowhen.errors import UsageError
from whowhen.options import Options
from whowhen.options.gmm import GmmOptions
from whowhen.turns import Diarization, ModelId

MOST_HINTED = 200
"""Meeting a hint compares every pair of that many clusters."""
# Shares of the progress.
_LISTENING, _CLUSTERING = 0.4, 0.5


@dataclass(frozen=True)
class Findings:
    """The speech, and what the engine's own options make of it with no hint.

    That much is found in `analyse`, where it can report progress and be cancelled.
    """

    speech: Speech
    options: GmmOptions
    speakers: Speakers
    result: Diarization


class GmmEngine:
    def __init__(self, options: Options) -> None:
        self._options = options
        self.models: dict[str, ModelId] = {}

    def analyse(self, audio: Audio, speech: np.ndarray | None, progress: Progress) -> Findings:
        options, workers = self._options.gmm, self._options.workers
        heard = listen(front_end(audio, self._options), speech, workers, _stage(progress, 0, _LISTENING))
        seconds, clustered = heard.duration, _LISTENING + _CLUSTERING
        speakers = find_speakers(
            heard, options, workers, _stage(progress, _LISTENING * seconds, _CLUSTERING * seconds)
        )
        result = label_turns(
            heard,
            speakers,
            options,
            1,
            workers,
            _stage(progress, clustered * seconds, (1 - clustered) * seconds),
        )
        return Findings(heard, options, speakers, result)

    def assign(self, analysis: Findings, options: Options) -> Diarization:
        least, most = options.speaker_range
        if least > MOST_HINTED:
            raise UsageError(f"the gmm engine can be asked for {MOST_HINTED} speakers at most, not {least}")
        speech, speakers, result = analysis.speech, analysis.speakers, analysis.result
        if options.gmm != analysis.options:
            speakers = find_speakers(speech, options.gmm, options.workers)
            result = label_turns(speech, speakers, options.gmm, 1, options.workers)
        if not result or least <= len(result.speakers) <= most:
            return result
        speakers = within_hints(speech, speakers, options.gmm, least, most)
        return label_turns(speech, speakers, options.gmm, least, options.workers)


def _stage(progress: Progress, start: float, scale: float) -> Progress:
    return lambda done: progress(start + scale * done)
