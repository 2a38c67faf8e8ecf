"""What the segmenter says about who is who: within a window, it tells voices apart by itself."""

from collections.abc import Sequence

import numpy as np

from whowhen.algorithms.labelling import Links
from whowhen.engines.neural.cutting import Span, Window
from whowhen.models.segmentation import FRAMES


def slots_of(spans: Sequence[Span]) -> np.ndarray:
    """A slot is one voice in one span. A row holds its span's index, first frame, end, window and voice."""
    rows = [(index, *span[:3], voice) for index, span in enumerate(spans) for voice in span.voices]
    return np.array(rows, int).reshape(-1, 5)


def links_between(slots: np.ndarray, windows: Sequence[Window]) -> Links:
    """For slots that share a window, the share of such windows that hear one person in both, or two."""
    span, first, end, best_window, voice = slots.T
    overlapped = np.bincount(span)[span] == 2
    keys, votes = [np.zeros(0, int)], [np.zeros((0, 2), np.float32)]
    for index, (offset, activity) in enumerate(windows):
        inside = np.arange(end.searchsorted(offset, "right"), first.searchsorted(offset + FRAMES))
        # Only in its best window do we know which voice of an overlap a slot is.
        inside = inside[~overlapped[inside] | (best_window[inside] == index)]
        start, stop = np.clip([first[inside] - offset, end[inside] - offset], 0, FRAMES)
        running = np.vstack([np.zeros((1, 3), np.float32), activity.astype(np.float32).cumsum(axis=0)])
        who = running[stop] - running[start]
        who[overlapped[inside]] = np.eye(3)[voice[inside][overlapped[inside]]] * FRAMES
        # A window that hears nobody here gets no vote.
        who /= np.maximum(who.sum(axis=1), 0.5 * (stop - start))[:, None]
        who *= ((stop - start) / (end[inside] - first[inside]))[:, None]
        same, either = who @ who.T, np.outer(who.sum(axis=1), who.sum(axis=1))
        pairs = span[inside, None] != span[inside]
        keys.append((inside[:, None] * len(slots) + inside)[pairs])
        votes.append(np.column_stack([same[pairs], (either - same)[pairs]]))
    pair_keys, which = np.unique(np.concatenate(keys), return_inverse=True)
    same, different = (np.bincount(which, column) for column in np.concatenate(votes).T)
    seen = np.maximum(same + different, 1)
    source, target = np.divmod(pair_keys, max(len(slots), 1))
    return Links(source, target, (same / seen).astype(np.float32), (different / seen).astype(np.float32))
