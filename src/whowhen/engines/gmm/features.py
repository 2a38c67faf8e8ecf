"""One pass over the audio, which detects speech (VAD) and gives the MFCCs and pitch of its 10 ms frames."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from whowhen.algorithms.filterbank import HOP, log_mel
from whowhen.algorithms.gmm import by_column
from whowhen.algorithms.spectra import mask_valleys, mfcc
from whowhen.algorithms.vad import (
    MARGIN,
    VOICED_CLARITY,
    Pitch,
    Timbre,
    detect_speech,
    measure_timbre,
    track_pitch,
)
from whowhen.audio import RATE, Audio
from whowhen.audio.stream import DELAY_STEP
from whowhen.audio.views import with_margins
from whowhen.engines import Progress
from whowhen.intervals import union
from whowhen.threads import in_order

FRAMES_PER_SECOND = RATE // HOP
_WINDOW, _BANDS, _CEPSTRA = 480, 40, 19
# The quietest frames are background, and say nothing of the speaker.
_QUIET_SHARE, _BELOW_PEAK_DB = 0.1, 50
# In frames.
_JUDGED_TOGETHER, _SHORTEST_PAUSE = 3000, 10


class Stretch(NamedTuple):
    """Some frames, end to end, as the models take them."""

    streams: tuple[np.ndarray, ...]
    """Cepstra and, for an array, delays."""
    log_pitch: np.ndarray
    after_pause: np.ndarray

    @property
    def seconds(self) -> float:
        return len(self.after_pause) / FRAMES_PER_SECOND


@dataclass(frozen=True)
class SpeechFeatures:
    duration: float
    regions: np.ndarray
    """(n, 2) seconds, all of which get a speaker."""
    times: np.ndarray
    """(frames,): the place in the recording of each frame that is modelled, in frames."""
    cepstra: np.ndarray
    """(frames, 19) in half precision, with zero mean and unit variance."""
    log_pitch: np.ndarray
    """(frames,): the logarithm of hertz, or NaN where the frame is not voiced."""
    delays: np.ndarray | None
    """(steps, microphones - 1) samples, less their mean."""

    def __len__(self) -> int:
        return len(self.times)

    def stretch(self, frames: np.ndarray, with_delays: bool) -> Stretch:
        times, streams = self.times[frames], [self.cepstra[frames]]
        if with_delays and self.delays is not None:
            steps = (times / (FRAMES_PER_SECOND * DELAY_STEP)).astype(int)
            streams.append(self.delays.take(steps, axis=0, mode="clip"))
        after_pause = np.abs(np.diff(times, prepend=-np.inf)) > _SHORTEST_PAUSE
        return Stretch(tuple(map(by_column, streams)), self.log_pitch[frames], after_pause)


class Measures(NamedTuple):
    """Of every frame of a recording."""

    duration: float
    spectra: list[np.ndarray]
    """The log-mel energies of each block."""
    timbre: Timbre
    pitch: Pitch


def extract_features(
    audio: Audio, regions: np.ndarray | None, workers: int, progress: Progress
) -> SpeechFeatures:
    """`regions` are reference speech regions in seconds, which replace the speech detector."""
    duration, spectra, timbre, pitch = measure_frames(audio, workers, progress)
    if regions is None:
        regions = detect_speech(timbre, pitch) / FRAMES_PER_SECOND
    regions = union(np.clip(regions, 0, duration))
    times = _frames_to_model(regions, timbre.level)
    log_pitch = np.where(pitch.clarity[times] > VOICED_CLARITY, pitch.log_hertz[times], np.nan)
    delays = None if audio.delays is None else audio.delays - audio.delays.mean(axis=0)
    return SpeechFeatures(duration, regions, times, _cepstra(spectra, times), log_pitch, delays)


def measure_frames(audio: Audio, workers: int, progress: Progress) -> Measures:
    def measure(block: np.ndarray) -> tuple[np.ndarray, Timbre, Pitch, int]:
        samples = block[0]
        # Each window is centred on its frame, and a last frame that is not whole counts too.
        before = MARGIN - (_WINDOW - HOP) // 2
        mels = log_mel(samples[before : HOP - 1 - before], _BANDS, _WINDOW)
        pitch = track_pitch(np.pad(samples, (0, -len(samples) % HOP)))
        return mels.astype(np.float16), measure_timbre(mels), pitch, len(samples) - 2 * MARGIN

    # A block with no frames gives even an empty recording its arrays.
    _, timbre, pitch, length = measure(np.zeros((1, 2 * MARGIN), np.float32))
    spectra, timbres, pitches = [], [timbre], [pitch]
    blocks = with_margins((block[None] for block in audio.mono_blocks()), MARGIN)
    for mels, timbre, pitch, samples in in_order(measure, blocks, workers):
        spectra.append(mels)
        timbres.append(timbre)
        pitches.append(pitch)
        length += samples
        progress(length / RATE)
    timbre = Timbre(*map(np.concatenate, zip(*timbres, strict=True)))
    pitch = Pitch(*map(np.concatenate, zip(*pitches, strict=True)))
    return Measures(length / RATE, spectra, timbre, pitch)


def _frames_to_model(regions: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the frames in the regions, less the quietest. Any region at all gives at least one."""
    inside = np.zeros(len(levels), bool)
    for start, end in np.round(regions * FRAMES_PER_SECOND).astype(int):
        inside[min(start, len(levels) - 1) : max(end, start + 1)] = True
    times = np.flatnonzero(inside).astype(np.int32)
    if not len(times):
        return times
    kept = []
    for near in np.array_split(times, max(len(times) // _JUDGED_TOGETHER, 1)):
        quiet, peak = np.quantile(levels[near], [_QUIET_SHARE, 1 - _QUIET_SHARE])
        kept.append(near[levels[near] >= max(quiet, peak - _BELOW_PEAK_DB)])
    return np.concatenate(kept)


def _cepstra(spectra: list[np.ndarray], times: np.ndarray) -> np.ndarray:
    """Return the MFCCs at `times`. This empties `spectra`, which hold a block each, to save memory."""
    firsts = np.cumsum([0, *map(len, spectra)])
    edges, total = times.searchsorted(firsts), np.zeros(_BANDS)
    for block, (start, end) in enumerate(pairwise(edges)):
        spectra[block] = spectra[block][times[start:end] - firsts[block]]
        total += spectra[block].sum(axis=0, dtype=np.float64)
    average = (total / max(len(times), 1)).astype(np.float32)
    cepstra = np.empty((len(times), _CEPSTRA), np.float16)
    for start, end in reversed(list(pairwise(edges))):
        cepstra[start:end] = mfcc(mask_valleys(spectra.pop(), average), _CEPSTRA)
    return _cmvn(cepstra)


def _cmvn(cepstra: np.ndarray) -> np.ndarray:
    """Normalise mean and variance in place, a column at a time, to need no second copy."""
    for column in cepstra.T if len(cepstra) else ():
        wide = column.astype(np.float64)
        column[:] = (wide - wide.mean()) / max(wide.std(), 1e-3)
    return cepstra
