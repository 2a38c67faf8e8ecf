"""Grouping voice vectors. Labels are numbered from 0, in order of first appearance."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# Items compared all against all; longer recordings go block by block.
_BLOCK = 2000
_MOST_GROUPS = 4000
# A group's size lies between its seconds and its share, and is its seconds in a recording of usual length.
_USUAL_SECONDS, _LEAST_SIZE = 150.0, 2.0
# The mean similarity within one voice, and the speech that half convinces us of another.
_ALIKE, _TELLING_SECONDS = 0.85, 1.5
_SPLIT_ROUNDS = 6
# A group's pieces are taken to be this alike until its own pairs, in squared seconds, outweigh that guess.
_GUESSED_TIGHTNESS, _GUESS_WEIGHT, _USUAL_TIGHTNESS = 0.95, 4.0, 0.82
_MOST_LOOSER, MOST_TIGHTER = 0.1, 0.2


def in_first_order(labels: np.ndarray) -> np.ndarray:
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return first.argsort().argsort()[inverse]


def group_sums(values: np.ndarray, labels: np.ndarray, count: int | None = None) -> np.ndarray:
    """The sum of the rows that carry each label."""
    sums = np.zeros((count or labels.max() + 1, *values.shape[1:]), values.dtype)
    order = np.argsort(labels, kind="stable")
    present, starts = np.unique(labels[order], return_index=True)
    sums[present] = np.add.reduceat(values[order], starts)
    return sums


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def average_linkage(similarity: np.ndarray, weights: np.ndarray, threshold: float) -> np.ndarray:
    """Merge the most similar groups while their weighted mean similarity is above `threshold`.

    `similarity` is symmetric, (n, n), and is overwritten. Nearest-neighbour chains make this O(n²).
    """
    weights = weights.astype(float)
    parent = np.arange(len(weights))
    np.fill_diagonal(similarity, -np.inf)
    closed = np.zeros(len(weights), similarity.dtype)
    chain: list[int] = []
    for start in range(len(weights)):
        while chain or not closed[start]:
            chain = chain or [start]
            here = chain[-1]
            row = similarity[here] + closed
            nearest = int(row.argmax())
            if row[nearest] <= threshold:
                # Averaging never raises a maximum, so this group is finished.
                closed[chain.pop()] = -np.inf
            elif len(chain) < 2 or row[nearest] > row[chain[-2]]:
                chain.append(nearest)
            else:
                kept, gone = sorted((chain.pop(), chain.pop()))
                share = float(weights[gone] / (weights[kept] + weights[gone]))
                merged = (1 - share) * similarity[kept] + share * similarity[gone]
                similarity[kept] = similarity[:, kept] = merged
                weights[kept] += weights[gone]
                parent[gone], closed[gone] = kept, -np.inf
    for index in range(len(parent)):
        parent[index] = parent[parent[index]]
    return in_first_order(parent)


def linkage_in_blocks(vectors: np.ndarray, weights: np.ndarray, threshold: float) -> np.ndarray:
    """Average linkage on dot products, in time and memory that grow about linearly.

    A group's weighted mean has the group's average dot product with anything, so a block's groups can
    stand in for its items.
    """
    blocks = np.array_split(np.arange(len(vectors)), -(-len(vectors) // _BLOCK))
    labels, count = np.zeros(len(vectors), int), 0
    for block in blocks:
        labels[block] = count + average_linkage(vectors[block] @ vectors[block].T, weights[block], threshold)
        count = labels[block].max() + 1
    if len(blocks) == 1:
        return labels
    totals = group_sums(weights, labels)
    means = group_sums(vectors * weights[:, None], labels) / totals[:, None]
    heavy = _heaviest(totals)
    merged = np.arange(count) + count
    merged[heavy] = average_linkage(means[heavy] @ means[heavy].T, totals[heavy], threshold)
    return in_first_order(merged[labels])


def _heaviest(totals: np.ndarray) -> np.ndarray:
    """Where there are too many groups for one matrix, the lightest stay as they are."""
    return np.sort(np.argsort(-totals, kind="stable")[:_MOST_GROUPS])


class _Groups(NamedTuple):
    size: np.ndarray
    tightness: np.ndarray
    """The mean dot product of two different members."""


def merged_alike(
    vectors: np.ndarray,
    seconds: np.ndarray,
    labels: np.ndarray,
    threshold: float,
    leniency: float,
    strictness: float = 0.0,
) -> np.ndarray:
    """Go on with average linkage, under a bar that suits each pair of groups.

    A person's voice varies, and the less of the recording a group holds, the likelier it is to be a part of
    somebody else. The bar falls by `leniency` over the square root of the smaller group's size.
    It moves by `strictness` with the mean similarity inside the larger: a steady voice has no loose parts.
    """
    scale = np.sqrt(_USUAL_SECONDS / seconds.sum(), dtype=np.float32)

    def merit(products: np.ndarray, ours: _Groups, theirs: _Groups) -> np.ndarray:
        smaller = np.minimum(ours.size, theirs.size)
        tightness = np.where(ours.size > smaller, ours.tightness, theirs.tightness)
        bar = threshold - leniency / np.sqrt(smaller * scale + _LEAST_SIZE)
        # Bounded, or a wrong merge would loosen a group and invite the next.
        bar += strictness * np.clip(tightness - _USUAL_TIGHTNESS, -_MOST_LOOSER, MOST_TIGHTER)
        return np.where(products > bar, products, -np.inf)

    return _merged_greedily(vectors, seconds, labels, lambda means: means, merit, 1)


def merged_down(vectors: np.ndarray, seconds: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Merge groups until `count` remain, by Ward's cost: a cough joins a voice before two voices join."""

    def merit(products: np.ndarray, ours: _Groups, theirs: _Groups) -> np.ndarray:
        return (products - 1) / (1 / ours.size + 1 / theirs.size)

    return _merged_greedily(vectors, seconds, labels, unit, merit, count)


def _merged_greedily(
    vectors: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    describe: Callable[[np.ndarray], np.ndarray],
    merit: Callable[[np.ndarray, _Groups, _Groups], np.ndarray],
    fewest: int,
) -> np.ndarray:
    """Merge the pair of the highest finite merit, which follows from its described means and its weights."""
    weighted = vectors * weights[:, None]
    # With the last two, each member's product with itself can be taken out of a group's.
    tallies = group_sums(np.column_stack([weights, weights**2, np.square(weighted).sum(axis=1)]), labels)
    renamed, heavy = np.arange(len(tallies)), _heaviest(tallies[:, 0])
    tallies, sums, parent = tallies[heavy], group_sums(weighted, labels)[heavy], np.arange(len(heavy))
    totals = tallies[:, 0]

    def tightness_of(which: np.intp | slice) -> np.ndarray:
        total, own_weight, own_product = tallies[which].T
        products = np.square(sums[which]).sum(axis=-1) - own_product
        return (products + _GUESS_WEIGHT * _GUESSED_TIGHTNESS) / (total**2 - own_weight + _GUESS_WEIGHT)

    described, groups = describe(sums / totals[:, None]), _Groups(totals, tightness_of(slice(None)))
    merits = merit(described @ described.T, _Groups(totals[:, None], groups.tightness[:, None]), groups)
    np.fill_diagonal(merits, -np.inf)
    best = merits.max(axis=1)
    for _ in range(len(heavy) - fewest):
        # A pair is found from the side that changed last, so `best` may be too high, but misses no pair.
        while best[kept := best.argmax()] != merits[kept].max():
            best[kept] = merits[kept].max()
        if best[kept] == -np.inf:
            break
        gone = merits[kept].argmax()
        parent[parent == gone] = kept
        tallies[kept] += tallies[gone]
        sums[kept] += sums[gone]
        described[kept] = describe(sums[kept] / totals[kept])
        groups.tightness[kept] = tightness_of(kept)
        row = merit(described @ described[kept], _Groups(totals[kept], groups.tightness[kept]), groups)
        row[(parent != np.arange(len(parent))) | (parent == kept)] = -np.inf
        merits[kept] = merits[:, kept] = row
        merits[gone] = merits[:, gone] = -np.inf
        best[kept] = merits[kept].max()
    renamed[heavy] = heavy[parent]
    return in_first_order(renamed[labels])


def split_up(vectors: np.ndarray, seconds: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Halve the group that gains most from it, until there are `count` groups or only single items."""
    labels = labels.copy()

    def best_split(label: int) -> tuple[float, np.ndarray]:
        members = np.flatnonzero(labels == label)
        gain, side = _halves(vectors[members], seconds[members])
        return gain, members[side]

    splits = [best_split(label) for label in range(labels.max() + 1)] if labels.max() + 1 < count else []
    while 0 < len(splits) < count:
        label = max(range(len(splits)), key=lambda label: splits[label][0])
        if not len(leaving := splits[label][1]):
            break
        labels[leaving] = len(splits)
        splits[label] = best_split(label)
        splits.append(best_split(len(splits)))
    return in_first_order(labels)


def _halves(vectors: np.ndarray, seconds: np.ndarray) -> tuple[float, np.ndarray]:
    """The best of two tries at two-means: how unlike the parts are, and who is in one of them.

    One try looks for two large parts, and one for somebody who says little.
    """
    if len(vectors) < 2:
        return -np.inf, np.zeros(len(vectors), bool)
    mean = np.average(vectors, axis=0, weights=seconds)
    centred = vectors - mean
    axis = np.linalg.eigh((centred.T * seconds) @ centred)[1][:, -1]
    oddest = np.argmax((_ALIKE - vectors @ mean) * seconds / (seconds + _TELLING_SECONDS))

    def means(side: np.ndarray) -> list[np.ndarray]:
        return [np.average(vectors[part], axis=0, weights=seconds[part]) for part in (side, ~side)]

    def settled(side: np.ndarray) -> tuple[float, np.ndarray]:
        for _ in range(_SPLIT_ROUNDS):
            one, other = means(side)
            if (nearer := vectors @ (unit(one) - unit(other)) > 0).all() or not nearer.any():
                break
            side = nearer
        smaller = min(seconds[side].sum(), seconds[~side].sum())
        return float((_ALIKE - np.dot(*means(side))) * smaller / (smaller + _TELLING_SECONDS)), side

    starts = [side for side in (centred @ axis > 0, np.arange(len(vectors)) == oddest) if 0 < side.mean() < 1]
    return max(map(settled, starts), key=lambda split: split[0])
