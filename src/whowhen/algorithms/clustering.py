"""Grouping voice vectors. Labels are numbered from 0, in order of first appearance."""

from collections.abc import Callable

import numpy as np

# Items compared all against all; longer recordings go block by block.
_BLOCK = 2000
_SMALL_GROUP_BONUS = 0.15
# The mean similarity within one voice, and the speech that half convinces us of another.
_ALIKE, _TELLING_SECONDS = 0.85, 1.5
_SPLIT_ROUNDS = 6
# The mean similarity within one voice; the squared seconds of pairs that it counts for; how far to trust it.
_USUAL_COHERENCE, _COHERENCE_PRIOR, _COHERENCE_POWER = 0.85, 8.0, 0.25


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
    heavy = _heaviest(totals, 2 * _BLOCK)
    merged = np.arange(count) + count
    merged[heavy] = average_linkage(means[heavy] @ means[heavy].T, totals[heavy], threshold)
    return in_first_order(merged[labels])


def _heaviest(totals: np.ndarray, most: int) -> np.ndarray:
    """Where there are too many groups for one matrix, the lightest stay as they are."""
    return np.sort(np.argsort(-totals, kind="stable")[:most])


def merged_alike(
    vectors: np.ndarray, seconds: np.ndarray, labels: np.ndarray, threshold: float
) -> np.ndarray:
    """Go on with average linkage, allowing for what a plain mean of dot products overlooks.

    A small group's mean is uncertain, so it needs less to join another. And noise lowers the similarity
    within a group as it does between groups, so the second is judged against the first.
    """
    weighted = vectors * seconds[:, None]
    columns = (seconds, np.square(seconds), np.einsum("ij,ij->i", weighted, weighted))
    stats = group_sums(np.column_stack([*columns, weighted]).astype(float), labels)

    def scaled_means(stats: np.ndarray) -> np.ndarray:
        total, squares, selves, sums = *stats[:, :3].T, stats[:, 3:]
        products, pairs = np.einsum("ij,ij->i", sums, sums) - selves, total**2 - squares
        coherence = (products / _USUAL_COHERENCE + _COHERENCE_PRIOR) / (pairs + _COHERENCE_PRIOR)
        return (sums / (total * np.maximum(coherence, 0.1) ** _COHERENCE_POWER)[:, None]).astype(np.float32)

    def merit(means: np.ndarray, totals: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return means[rows] @ means.T + _SMALL_GROUP_BONUS / np.sqrt(np.minimum(totals[rows, None], totals))

    return in_first_order(_merged_greedily(stats, scaled_means, merit, threshold, 1)[labels])


def merged_down(vectors: np.ndarray, weights: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Merge groups until `count` remain, by Ward's cost: a cough joins a voice before two voices join."""
    stats = group_sums(np.column_stack([weights, vectors * weights[:, None]]), labels)

    def merit(directions: np.ndarray, totals: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return (directions[rows] @ directions.T - 1) / (1 / totals[rows, None] + 1 / totals)

    return in_first_order(
        _merged_greedily(stats, lambda own: unit(own[:, 1:]), merit, -np.inf, count)[labels]
    )


def _merged_greedily(
    stats: np.ndarray,
    describe: Callable[[np.ndarray], np.ndarray],
    merit: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
    threshold: float,
    fewest: int,
) -> np.ndarray:
    """Merge the best pair while it is above `threshold`. Gives each group's new label.

    `stats` has a row for each group, which starts with its weight, and which adds up when groups merge.
    """
    labels, heavy = np.arange(len(stats)), _heaviest(stats[:, 0], 2 * _BLOCK)
    stats, parent = stats[heavy], np.arange(len(heavy))
    described = describe(stats)
    merits = merit(described, stats[:, 0].astype(np.float32), parent)
    np.fill_diagonal(merits, -np.inf)
    best = merits.max(axis=1)
    for _ in range(len(heavy) - fewest):
        # Each pair is found from the side that changed last, so `best` may be too high, but is never lost.
        while best[kept := best.argmax()] != merits[kept].max():
            best[kept] = merits[kept].max()
        if best[kept] <= threshold:
            break
        gone = merits[kept].argmax()
        parent[parent == gone] = kept
        stats[kept] += stats[gone]
        described[kept] = describe(stats[kept, None])[0]
        row = merit(described, stats[:, 0].astype(np.float32), kept[None])[0]
        row[(parent != np.arange(len(parent))) | (parent == kept)] = -np.inf
        merits[kept] = merits[:, kept] = row
        merits[gone] = merits[:, gone] = -np.inf
        best[kept] = row.max()
    labels[heavy] = heavy[parent]
    return labels


def split_up(vectors: np.ndarray, weights: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Halve the group that gains most from it, until there are `count` groups or only single items."""
    labels = labels.copy()

    def best_split(label: int) -> tuple[float, np.ndarray]:
        members = np.flatnonzero(labels == label)
        gain, side = _halves(vectors[members], weights[members])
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
