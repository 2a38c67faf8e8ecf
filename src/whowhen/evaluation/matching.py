"""The optimal one-to-one mapping of speakers.

SciPy has this too, but importing it takes several times as long as scoring nine hours of meetings.
"""

import numpy as np


def best_matching(gain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the pairs whose total gain is highest, by shortest augmenting paths.

    Jonker and Volgenant, "A shortest augmenting path algorithm for dense and sparse linear assignment
    problems", 1987.
    """
    if gain.shape[0] > gain.shape[1]:
        return best_matching(gain.T)[::-1]
    rows = np.arange(len(gain))
    if not gain.size:
        return rows, rows
    cost = gain.max(axis=1, keepdims=True) - gain
    # Each row takes its favourite column where that is free, which settles most speakers at once.
    row_of = np.full(cost.shape[1], -1)
    row_of[cost.argmin(axis=1)] = rows
    price = np.zeros(cost.shape[1])
    for row in set(rows.tolist()) - set(row_of.tolist()):
        _augment(cost, price, row_of, row)
    columns = np.flatnonzero(row_of >= 0)
    return row_of[columns], columns


def _augment(cost: np.ndarray, price: np.ndarray, row_of: np.ndarray, row: int) -> None:
    """Give `row` a column, moving other rows along the cheapest chain that ends at a free one."""
    distance = cost[row] - price
    previous = np.full(len(price), -1)
    settled = np.zeros(len(price), bool)
    while True:
        reach = np.where(settled, np.inf, distance)
        nearest = np.flatnonzero(reach == reach.min())
        column = nearest[row_of[nearest].argmin()]
        if row_of[column] < 0:
            break
        settled[column] = True
        onward = cost[row_of[column]] - price
        onward += distance[column] - onward[column]
        shorter = (onward < distance) & ~settled
        distance[shorter], previous[shorter] = onward[shorter], column
    price[settled] += distance[settled] - distance[column]
    while previous[column] >= 0:
        row_of[column] = row_of[previous[column]]
        column = previous[column]
    row_of[column] = row
