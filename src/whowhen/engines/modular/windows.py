"""Sliding windows over speech, and their labels back on the frames. All spans here are in frames."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whowhen.engines.modular.sound import FRAME_RATE
from whowhen.intervals import covered, expanded

SHORTEST_WINDOW = FRAME_RATE // 2
"""A window with less speech is given a speaker, but has no say in who the speakers are."""
_SURE_CHANGE, _SHORTEST_PART = 0.5, 20


def frames_in(regions: np.ndarray, frames: int) -> np.ndarray:
    """A mask of the frames that any of the (n, 2) seconds touch."""
    edges = np.column_stack(
        [np.floor(regions[:, 0] * FRAME_RATE + 1e-6), np.ceil(regions[:, 1] * FRAME_RATE - 1e-6)]
    )
    mask = np.zeros(frames, bool)
    mask[expanded(edges.clip(0, frames).astype(int))[1]] = True
    return mask


def cut_at_changes(regions: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """The regions, cut at each clear peak of the frames' chances of a change of speaker."""
    around = sliding_window_view(np.pad(changes, _SHORTEST_PART), 2 * _SHORTEST_PART + 1)
    likely = np.flatnonzero(changes > _SURE_CHANGE)
    peaks = likely[around[likely].argmax(axis=1) == _SHORTEST_PART]
    inner = regions[np.diff(regions)[:, 0] > 2 * _SHORTEST_PART] + [_SHORTEST_PART, -_SHORTEST_PART]
    return np.sort(np.concatenate([regions.ravel(), peaks[covered(inner, peaks)].repeat(2)])).reshape(-1, 2)


def sliding_windows(regions: np.ndarray, seconds: float, shift: float) -> np.ndarray:
    """Windows spread evenly over each region, at most `shift` seconds apart. A short region is one."""
    length, step = round(seconds * FRAME_RATE), round(shift * FRAME_RATE)
    spare = np.maximum(regions[:, 1] - regions[:, 0] - length, 0)
    steps = -(-spare // step)
    region, place = expanded(np.column_stack([0 * steps, steps + 1]))
    firsts = regions[region, 0] + place * spare[region] // np.maximum(steps[region], 1)
    return np.column_stack([firsts, np.minimum(firsts + length, regions[region, 1])])


def own_parts(windows: np.ndarray, speech: np.ndarray) -> np.ndarray:
    """For each frame the window that speaks for it, or -1 outside `speech`. Two split what they share."""
    splits = (windows[:-1, 1] + windows[1:, 0]) // 2
    return np.where(speech, splits.searchsorted(np.arange(len(speech)), "right"), -1).astype(np.int32)
