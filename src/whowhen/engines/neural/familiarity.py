"""The voices that have been heard at length so far."""

import numpy as np

from whowhen.models.calibration import Calibration

_KNOWN_SECONDS = 4.0
# A glance is noisy, so it may fall this far under the threshold; but it must lead the next known voice.
_LEEWAY, _MARGIN = 0.15, 0.1
_MOST_VOICES = 200


class Familiarity:
    """A rough clustering as the pieces come. It decides only how long to listen, never who speaks."""

    def __init__(self, dimensions: int, calibration: Calibration) -> None:
        self._calibration = calibration
        self._means = np.zeros((_MOST_VOICES, dimensions), np.float32)
        self._seconds = np.zeros(_MOST_VOICES, np.float32)

    def recognised(self, vector: np.ndarray, seconds: float) -> int | None:
        """The known voice that a unit vector plainly is, if any. It is remembered either way."""
        vector = vector / self._calibration.reliability(np.array(seconds, np.float32))
        similarity, least = self._means @ vector, self._calibration.threshold - _LEEWAY
        known = similarity * (self._seconds >= _KNOWN_SECONDS)
        second, best = np.argpartition(known, -2)[-2:]
        if similarity[voice := similarity.argmax()] < least:
            self._seconds[voice := self._seconds.argmin()] = 0
        self._seconds[voice] += seconds
        self._means[voice] += (vector - self._means[voice]) * (seconds / self._seconds[voice])
        return int(best) if known[best] > max(least, known[second] + _MARGIN) else None
