"""One delay for each microphone and window, from the best few: the two-stage Viterbi of Anguera's thesis."""

import numpy as np

from whowhen.algorithms.viterbi import viterbi

_TRANSITION_WEIGHT = 25
_NOISE_PERCENTILE = 10
_SUPPRESSED = -1e6
_TINY = 1e-9


def track_delays(delays: np.ndarray, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (steps, channels) delays, and which of them come from windows that hold only noise.

    `delays` and `peaks` are (steps, channels, candidates), best first, without the reference channel.
    """
    if not len(delays):
        return delays[..., 0], np.zeros(delays.shape[:2], bool)
    noisy = (peaks[..., 0] < np.percentile(peaks[..., 0].mean(axis=1), _NOISE_PERCENTILE)) | (
        peaks[..., 0] <= 0
    )
    # A noisy window inherits from the latest clear one or, before any, from the first.
    steps = np.arange(len(delays))[:, None]
    source = np.maximum.accumulate(np.where(noisy, noisy.argmin(axis=0), steps), axis=0)[..., None]
    delays, peaks = np.take_along_axis(delays, source, 0), np.take_along_axis(peaks, source, 0) + _TINY
    channels = range(delays.shape[1])
    finalists = np.stack([two_best_paths(delays[:, m], peaks[:, m]) for m in channels], axis=1)
    delays, peaks = np.take_along_axis(delays, finalists, 2), np.take_along_axis(peaks, finalists, 2)
    return np.take_along_axis(delays, joint_path(delays, peaks)[..., None], 2)[..., 0], noisy


def two_best_paths(delays: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """The (steps, 2) candidates on one channel's best path, and on the best that avoids it throughout."""
    emissions = np.log10(peaks / peaks.sum(axis=1, keepdims=True))
    jumps = _jumps(delays)
    transitions = _transitions(jumps, jumps.max(axis=(1, 2)))
    best = viterbi(emissions, transitions)
    emissions[np.arange(len(best)), best] = _SUPPRESSED
    return np.column_stack([best, viterbi(emissions, transitions)])


def joint_path(delays: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """The (steps, channels) candidates on the best path over all combinations of the channels' candidates.

    Once the largest jump of each step is known, the score is a sum over channels. Decoding them one by one
    is therefore exact, with no need for 2 ** channels states, or for blocks of channels.
    """
    channels = range(delays.shape[1])
    largest = np.max([_jumps(delays[:, m]).max(axis=(1, 2)) for m in channels], axis=0)
    return np.column_stack(
        [viterbi(np.log10(peaks[:, m]), _transitions(_jumps(delays[:, m]), largest)) for m in channels]
    )


def _jumps(delays: np.ndarray) -> np.ndarray:
    return np.abs(delays[1:, None, :] - delays[:-1, :, None])


def _transitions(jumps: np.ndarray, largest: np.ndarray) -> np.ndarray:
    largest = largest[:, None, None].astype(np.float64)
    return _TRANSITION_WEIGHT * np.log10((largest + 1 - jumps) / (largest + 2))
