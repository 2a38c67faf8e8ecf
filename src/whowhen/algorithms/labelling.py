"""Choosing a speaker for each item, from its own evidence and from its neighbours' labels."""

from typing import NamedTuple

import numpy as np


class Links(NamedTuple):
    """Directed pairs of items, sorted by source, with the belief that each pair is one voice, or two."""

    source: np.ndarray
    target: np.ndarray
    same: np.ndarray
    different: np.ndarray

    def among(self, chosen: np.ndarray) -> "Links":
        """The links between the items of a mask, renumbered to count only those."""
        number = np.cumsum(chosen) - 1
        kept = chosen[self.source] & chosen[self.target]
        return Links(
            number[self.source[kept]], number[self.target[kept]], self.same[kept], self.different[kept]
        )


def votes(
    links: Links, strength: np.ndarray, labels: np.ndarray, belief: np.ndarray, count: int
) -> np.ndarray:
    """(items, count): for each speaker, the summed `strength` of an item's links to those with that label."""
    cells = links.source * count + labels[links.target]
    total = np.bincount(cells, strength * belief[links.target], len(labels) * count)
    return total.reshape(-1, count).astype(np.float32)


def neighbours(spans: np.ndarray, reach: int, fading: np.ndarray) -> Links:
    """Links from each of the sorted (n, 2) `spans` to the `reach` on either side, weaker across a longer gap.

    `fading` is, for each source, the gap over which its links fall by a factor of e.
    """
    steps = np.r_[-reach:0, 1 : reach + 1]
    source, target = (
        np.repeat(np.arange(len(spans)), len(steps)),
        (np.arange(len(spans))[:, None] + steps).ravel(),
    )
    inside = (target >= 0) & (target < len(spans))
    source, target = source[inside], target[inside]
    gap = np.maximum(spans[source, 0] - spans[target, 1], spans[target, 0] - spans[source, 1])
    nearness = np.exp(-np.maximum(gap, 0) / fading[source]) * (gap >= 0)
    return Links(source, target, nearness, np.zeros_like(nearness))


def best_labels(scores: np.ndarray, partners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each item's likeliest label and its probability, from (items, speakers) log-odds.

    An item and its partner, unless that is itself, sound at the same time and so cannot be one speaker.
    """
    items = np.arange(len(scores))
    odds = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30), dtype=float)
    paired = items[partners != items] if scores.shape[1] > 1 else items[:0]
    theirs = odds[partners[paired]]
    odds[paired] *= np.maximum(theirs.sum(axis=1, keepdims=True) - theirs, 1e-13)
    odds /= odds.sum(axis=1, keepdims=True)
    labels, belief = odds.argmax(axis=1), odds.max(axis=1)
    mine, other = belief[paired], belief[partners[paired]]
    less_sure = (mine < other) | ((mine == other) & (paired > partners[paired]))
    yields = paired[less_sure & (labels[paired] == labels[partners[paired]])]
    odds[yields, labels[yields]] = -1
    labels = odds.argmax(axis=1)
    return labels, odds[items, labels]
