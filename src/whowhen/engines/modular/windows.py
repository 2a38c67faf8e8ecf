"""From speech to sliding windows, and from the frames' labels back to turns.

Windows and segments are (n, 2) arrays of first frame and end. Runs are (n, 3), with the speaker last.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whowhen.engines.modular.stages import FRAME_RATE
from whowhen.intervals import covered, expanded, intersection, runs, union
from whowhen.turns import Turn

SHORTEST_WINDOW = FRAME_RATE // 2
"""A window with less speech is given a speaker, but is not clustered."""
_CHANGE_THRESHOLD, _MIN_SEGMENT_FRAMES = 0.5, 20
_NEARBY_FRAMES = 20


def frames_in(regions: np.ndarray, frames: int) -> np.ndarray:
    """Return a mask of the frames that any of the (n, 2) seconds touch."""
    edges = np.column_stack(
        [np.floor(regions[:, 0] * FRAME_RATE + 1e-6), np.ceil(regions[:, 1] * FRAME_RATE - 1e-6)]
    )
    mask = np.zeros(frames, bool)
    mask[expanded(edges.clip(0, frames).astype(int))[1]] = True
    return mask


def cut_at_changes(segments: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Cut the segments at each clear peak of the (frames,) speaker change score."""
    margin = _MIN_SEGMENT_FRAMES
    surroundings = sliding_window_view(np.pad(change, margin), 2 * margin + 1)
    candidates = np.flatnonzero(change > _CHANGE_THRESHOLD)
    peaks = candidates[surroundings[candidates].argmax(axis=1) == margin]
    interiors = segments[np.diff(segments)[:, 0] > 2 * margin] + [margin, -margin]
    cuts = peaks[covered(interiors, peaks)]
    return np.sort(np.concatenate([segments.ravel(), cuts, cuts])).reshape(-1, 2)


def sliding_windows(segments: np.ndarray, seconds: float, shift: float) -> np.ndarray:
    """Spread windows evenly over each segment, at most `shift` seconds apart. A short segment is one."""
    length, step = round(seconds * FRAME_RATE), round(shift * FRAME_RATE)
    spare = np.maximum(segments[:, 1] - segments[:, 0] - length, 0)
    steps = -(-spare // step)
    segment, position = expanded(np.column_stack([np.zeros_like(steps), steps + 1]))
    firsts = segments[segment, 0] + position * spare[segment] // np.maximum(steps[segment], 1)
    return np.column_stack([firsts, np.minimum(firsts + length, segments[segment, 1])])


def disjoint_windows(windows: np.ndarray) -> np.ndarray:
    """Return a mask of as many of the windows as share no frame with each other."""
    kept, free_from = np.zeros(len(windows), bool), 0
    for index, (first, end) in enumerate(windows):
        if first >= free_from:
            kept[index], free_from = True, end
    return kept


def window_of_each_frame(windows: np.ndarray, speech: np.ndarray) -> np.ndarray:
    """Return each frame's window, or -1 outside the `speech` mask. Two windows halve what they share."""
    splits = (windows[:-1, 1] + windows[1:, 0]) // 2
    return np.where(speech, splits.searchsorted(np.arange(len(speech)), "right"), -1).astype(np.int32)


def speaker_runs(labels: np.ndarray) -> np.ndarray:
    """Return the runs of one speaker in (frames,) labels, which are -1 outside speech."""
    edges = np.flatnonzero(np.diff(labels, prepend=-1, append=-1))
    rows = np.column_stack([edges[:-1], edges[1:], labels[edges[:-1]]])
    return rows[rows[:, 2] >= 0]


def nearby_speakers(labels: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    """Return runs that give each overlap to every speaker within 20 frames of it, which is the DKU rule."""
    rows = []
    for first, end in runs(overlap & (labels >= 0)):
        nearby = labels[max(first - _NEARBY_FRAMES, 0) : end + _NEARBY_FRAMES]
        rows += [(first, end, speaker) for speaker in np.unique(nearby[nearby >= 0])]
    return np.array(rows, int).reshape(-1, 3)


def nearest_speakers(labels: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    """Return runs that give each overlap to whoever else talks nearest in time."""
    all_runs, overlaps = speaker_runs(labels), speaker_runs(np.where(overlap, labels, -1))
    if len(np.unique(all_runs[:, 2])) < 2:
        return overlaps[:0]
    first_speakers = overlaps[:, 2].copy()
    for speaker in np.unique(first_speakers):
        others, rows = all_runs[all_runs[:, 2] != speaker], first_speakers == speaker
        following = others[:, 0].searchsorted(overlaps[rows, 0])
        sides = others[np.clip([following - 1, following], 0, len(others) - 1)]
        gaps = np.maximum(sides[..., 0] - overlaps[rows, 1], overlaps[rows, 0] - sides[..., 1])
        overlaps[rows, 2] = np.where(gaps[0] <= gaps[1], sides[0, :, 2], sides[1, :, 2])
    return overlaps


def runs_to_turns(rows: np.ndarray, regions: np.ndarray) -> tuple[Turn, ...]:
    """Make turns of runs, joined where they touch, and cut to the (n, 2) seconds of `regions`."""
    turns = []
    for speaker in np.unique(rows[:, 2]):
        times, _ = intersection(union(rows[rows[:, 2] == speaker, :2]) / FRAME_RATE, regions)
        turns += [Turn(start, end, str(speaker)) for start, end in times.tolist() if end > start]
    return tuple(turns)
