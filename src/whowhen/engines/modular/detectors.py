"""Detectors of speech (VAD) and of overlap. Each gives a probability for every 10 ms frame."""

from pathlib import Path

import numpy as np

from whowhen.audio import RATE
from whowhen.audio.stream import reblocked
from whowhen.engines.modular.stages import BANDS, FRAME_RATE, Sound
from whowhen.engines.neural.segmentation import (
    CHANGE,
    OVERLAP,
    SPEECH,
    Window,
    WindowBatch,
    average_windows,
    frame_scores,
    window_batches,
)
from whowhen.errors import require_extra
from whowhen.models.model_file import StageFile
from whowhen.models.runtime import Runtime
from whowhen.models.segmentation import FRAME_SECONDS, FRAMES, Segmenter, frame_edges

CHUNK_FRAMES = 400
"""The length of a ResNet-LSTM's input."""
_CHUNK_STEP, _CHUNKS_AT_ONCE = 300, 16
USUAL_PEAK_QUANTILE = 0.98
_CONTEXT_FRAMES = 20 * FRAME_RATE
_SEGMENTATION_STEP = FRAMES // 2
# The challenge's baseline decides every 30 ms, and takes the median of seven decisions.
_WEBRTC_FRAMES, _WEBRTC_MEDIAN = 3, 7


class Webrtc:
    def __init__(self, mode: int) -> None:
        require_extra("webrtc", "webrtcvad")
        self._mode = mode

    def __call__(self, sound: Sound) -> np.ndarray:
        import webrtcvad
        from scipy.ndimage import median_filter

        detector, size, decisions = webrtcvad.Vad(self._mode), _WEBRTC_FRAMES * RATE // FRAME_RATE, []
        for block in reblocked(sound.audio.mono_blocks(), 300 * size):
            frames = (
                (np.pad(block, (0, -len(block) % size)).clip(-1, 1) * 32767).astype("<i2").reshape(-1, size)
            )
            decisions += [detector.is_speech(frame.tobytes(), RATE) for frame in frames]
            sound.progress(min(len(decisions) * _WEBRTC_FRAMES / len(sound.features), 1))
        smooth = median_filter(np.array(decisions, np.float32), _WEBRTC_MEDIAN)
        return smooth.repeat(_WEBRTC_FRAMES)[: len(sound.features)]


class SegmenterDetectors:
    """segmentation-3.0, read as the neural engine reads it. One pass serves all three detectors."""

    def __init__(self, segmenter: Segmenter) -> None:
        self._segmenter, self.identity = segmenter, segmenter.identity

    def speech(self, sound: Sound) -> np.ndarray:
        return self._frame_scores(sound)[SPEECH]

    def overlap(self, sound: Sound) -> np.ndarray:
        return self._frame_scores(sound)[OVERLAP]

    def changes(self, sound: Sound) -> np.ndarray:
        return self._frame_scores(sound)[CHANGE]

    def _frame_scores(self, sound: Sound) -> list[np.ndarray]:
        if self not in sound.shared:
            size = self._segmenter.batch
            batches = window_batches(sound.audio.mono_blocks(), _SEGMENTATION_STEP, size)
            expected_batches = sound.duration / (size * _SEGMENTATION_STEP * FRAME_SECONDS)
            firsts, scores = zip(*sound.each(self._segment, batches, expected_batches), strict=True)
            average = _overlap_add(np.concatenate(firsts), np.concatenate(scores))
            centres = frame_edges(0, len(average))[:-1] + FRAME_SECONDS / 2
            sound.shared[self] = [_at_feature_frames(sound, centres, column) for column in average.T]
        return sound.shared[self]

    def _segment(self, batch: WindowBatch) -> tuple[list[int], np.ndarray]:
        windows = batch.windows()
        return batch.firsts, np.stack(list(map(frame_scores, self._segmenter(windows), windows)))


class ResNetLstm:
    """A file from `whowhen train speech` or `overlap`, which is its `kind`."""

    def __init__(self, path: Path, kind: str, runtime: Runtime) -> None:
        file = StageFile(path, kind)
        self.identity = file.identity
        with file.checked():
            self._network = file.network(runtime)
            _, outputs = self._network(np.zeros((1, CHUNK_FRAMES, BANDS), np.float32)).shape
            self._stride = CHUNK_FRAMES // outputs

    def __call__(self, sound: Sound) -> np.ndarray:
        stride, frames = self._stride, len(sound.features)
        peaks = sound.features.max(axis=1).astype(np.float32)

        def chunk(first: int) -> np.ndarray:
            # Past the end, the last frame stands in.
            rows = (first + np.arange(CHUNK_FRAMES)).clip(max=frames - 1)
            # Against its own peak, a pause would be as loud as speech, with every far voice and rustle in it.
            context = peaks[max(first - _CONTEXT_FRAMES, 0) : first + CHUNK_FRAMES + _CONTEXT_FRAMES]
            peak = max(peaks[rows].max(), np.quantile(context, USUAL_PEAK_QUANTILE))
            return sound.features[rows].astype(np.float32) - np.float32(peak)

        def detect(firsts: np.ndarray) -> np.ndarray:
            return self._network(np.stack([chunk(stride * first) for first in firsts]))

        last = max(-(-(frames - CHUNK_FRAMES) // stride), 0)
        firsts = np.array([*range(0, last, _CHUNK_STEP // stride), last])
        groups = np.array_split(firsts, -(-len(firsts) // _CHUNKS_AT_ONCE))
        probabilities = np.concatenate(list(sound.each(detect, groups, len(groups))))
        average = _overlap_add(firsts, probabilities[..., None])[:, 0]
        return _at_feature_frames(sound, (np.arange(len(average)) + 0.5) * stride / FRAME_RATE, average)


def _overlap_add(firsts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Average the (windows, steps, n) values of windows that begin at `firsts`, with triangular weights."""
    steps = values.shape[1]
    weights = np.bartlett(steps + 2)[1:-1].astype(np.float32)
    return average_windows(list(map(Window, firsts, values)), 0, firsts[-1] + steps, weights)


def _at_feature_frames(sound: Sound, times: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Interpolate values, given at `times` in seconds, at the centre of each 10 ms frame."""
    return np.interp((np.arange(len(sound.features)) + 0.5) / FRAME_RATE, times, values).astype(np.float32)
