"""From each frame's speaker to turns, with second speakers where there is overlap."""

import numpy as np

from whowhen.engines.modular.sound import FRAME_RATE
from whowhen.intervals import intersection, runs, union
from whowhen.turns import Turn

_NEARBY_FRAMES = 20


def visits(labels: np.ndarray) -> np.ndarray:
    """(n, 3): the first frame, the end and the speaker of each run of one speaker."""
    edges = np.flatnonzero(np.diff(labels, prepend=-1, append=-1))
    rows = np.column_stack([edges[:-1], edges[1:], labels[edges[:-1]]])
    return rows[rows[:, 2] >= 0]


def nearby_speakers(labels: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    """The DKU rule: each overlap gets every speaker who is found within 20 frames of it. Rows as `visits`."""
    rows = [
        (first, end, speaker)
        for first, end in runs(overlap & (labels >= 0))
        for speaker in np.unique(labels[max(first - _NEARBY_FRAMES, 0) : end + _NEARBY_FRAMES])
        if speaker >= 0
    ]
    return np.array(rows, int).reshape(-1, 3)


def nearest_speakers(labels: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    """Each overlap also gets whoever else talks nearest in time. Rows as `visits`."""
    turns, rows = visits(labels), visits(np.where(overlap, labels, -1))
    if len(np.unique(turns[:, 2])) < 2:
        return rows[:0]
    for speaker in np.unique(own := rows[:, 2].copy()):
        others, mine = turns[turns[:, 2] != speaker], own == speaker
        after = others[:, 0].searchsorted(rows[mine, 0])
        pair = others[np.clip([after - 1, after], 0, len(others) - 1)]
        gaps = np.maximum(pair[..., 0] - rows[mine, 1], rows[mine, 0] - pair[..., 1])
        rows[mine, 2] = np.where(gaps[0] <= gaps[1], pair[0, :, 2], pair[1, :, 2])
    return rows


def draw_turns(rows: np.ndarray, allowed: np.ndarray) -> tuple[Turn, ...]:
    """Turns from rows as `visits`, joined where they touch, and cut to the `allowed` (n, 2) seconds."""
    return tuple(
        Turn(start, end, str(speaker))
        for speaker in np.unique(rows[:, 2])
        for start, end in intersection(union(rows[rows[:, 2] == speaker, :2]) / FRAME_RATE, allowed)[
            0
        ].tolist()
        if end > start
    )
