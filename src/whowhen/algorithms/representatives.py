"""The first of two clustering stages, for recordings with too many windows to score every pair."""

import numpy as np

from whowhen.algorithms.clustering import group_sums, unit

_BLOCK = 2000


def representatives(vectors: np.ndarray, most: int) -> np.ndarray:
    """The rising indices of at most `most` of the (n, d) vectors, which between them stand for all.

    Each is the most typical of a group by Ward's linkage, so a rare voice keeps one. Real members, unlike
    means, score as a back end expects.
    """
    if len(vectors) <= most:
        return np.arange(len(vectors))
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    chosen = []
    blocks = np.array_split(np.arange(len(vectors)), -(-len(vectors) // _BLOCK))
    for block in blocks:
        points = unit(vectors[block])
        distances = np.sqrt(np.maximum(2 - 2 * squareform(points @ points.T, checks=False), 0))
        groups = hierarchy.fcluster(hierarchy.ward(distances), max(most // len(blocks), 1), "maxclust") - 1
        order = np.argsort(-np.einsum("ij,ij->i", points, group_sums(points, groups)[groups]), kind="stable")
        chosen.append(block[order[np.unique(groups[order], return_index=True)[1]]])
    return np.sort(np.concatenate(chosen))
