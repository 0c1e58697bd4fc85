"""One partition that stands for many draws, and each draw's clusters matched to it."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse
from scipy.special import xlogy

from polyax.results.arrays import check_numbers

Partition = Int[np.ndarray, " row"]
Draws = Int[np.ndarray, "draw row"]


def _f(counts: np.ndarray) -> np.ndarray:
    return xlogy(counts, counts)


def indicators(draws: Draws) -> sparse.csr_array:
    """Give a row for each row, and a column for each atom of each draw."""
    (count, rows), size = draws.shape, int(draws.max()) + 1
    columns = (draws.T + size * np.arange(count)).ravel()
    return sparse.csr_array(
        (np.ones(columns.size), columns, count * np.arange(rows + 1)), (rows, count * size)
    )


def sharing_probabilities(draws: Draws, names: pd.Index) -> pd.DataFrame:
    """Give how often each pair of named things has one label."""
    check_numbers("the similarities", len(names) ** 2, "Use the labels")
    members = indicators(draws)
    return pd.DataFrame((members @ members.T).toarray() / len(draws), names, names)


def contingency(draw: Partition, labels: Partition, size: int) -> Int[np.ndarray, "atom cluster"]:
    width = int(labels.max()) + 1
    return np.bincount(draw.astype(int) * width + labels, minlength=size * width).reshape(
        size, width
    )


class _Loss:
    """The expected variation of information to the draws, times the rows, less a constant."""

    def __init__(self, draws: Draws) -> None:
        members = indicators(draws)
        self.members, self.weight = members[:, np.unique(members.indices)], 2 / len(draws)
        self.atoms = sparse.csr_array(self.members.T)

    def table(self, labels: Partition) -> sparse.csr_array:
        """Count the rows that each atom of each draw shares with each cluster."""
        return sparse.csr_array(self.atoms @ indicators(labels[None]))

    def __call__(self, labels: Partition) -> float:
        return _f(np.bincount(labels)).sum() - self.weight * _f(self.table(labels).data).sum()

    def best_moves(self, labels: Partition) -> tuple[Partition, Float[np.ndarray, " row"]]:
        """Give each row's best other cluster, the last of which is a new one, and the gain."""
        table, rows, sizes = self.table(labels), np.arange(len(labels)), np.bincount(labels)

        def cost(change: int) -> np.ndarray:
            steps = table.copy()
            steps.data = _f(table.data + change) - _f(table.data)
            own = _f(np.maximum(sizes + change, 0)) - _f(sizes)
            return own - self.weight * (self.members @ steps).toarray()

        costs = np.pad(cost(1), ((0, 0), (0, 1))) + cost(-1)[rows, labels][:, None]
        costs[rows, labels] = 0
        return costs.argmin(axis=1), -costs.min(axis=1)

    def merged(self, labels: Partition, num_pinned: int) -> Partition:
        """Merge pairs of clusters, best first and none twice, wherever that lowers the loss."""
        table, sizes = self.table(labels), np.bincount(labels)
        columns, targets = sparse.csc_array(table), np.arange(len(sizes))
        costs = _f(sizes[:, None] + sizes) - _f(sizes[:, None]) - _f(sizes)
        for k, part in enumerate(map(slice, columns.indptr[:-1], columns.indptr[1:])):
            others = table[columns.indices[part]].tocoo()
            own = columns.data[part][others.row]
            shared = _f(own + others.data) - _f(own) - _f(others.data)
            costs[k] -= self.weight * np.bincount(others.col, shared, len(sizes))
        pairs, used = np.argwhere(np.triu(costs < -1e-9, 1)), set[int]()
        for first, second in pairs[np.argsort(costs[*pairs.T])]:
            if second >= num_pinned and not used & {first, second}:
                targets[second] = first
                used |= {first, second}
        return targets[labels]


def _tidy(labels: Partition, known: Partition) -> Partition:
    """Number the known classes first, and the other clusters by size, largest first."""
    sizes = np.bincount(labels)
    keys = np.where(sizes > 0, -sizes, 1)
    keys[labels[known >= 0]] = known[known >= 0] - 2 * len(labels)
    return np.argsort(np.argsort(keys, kind="stable"))[labels]


def _improve(loss: _Loss, labels: Partition, known: Partition) -> tuple[float, Partition]:
    value = loss(labels)
    for _ in range(100):
        targets, gains = loss.best_moves(labels)
        movers = np.flatnonzero((gains > 1e-9) & (known < 0))
        movers = movers[np.argsort(-gains[movers], kind="stable")]
        # Each gain assumes that the other rows stay, so try ever fewer of them together.
        while len(movers):
            new = labels.copy()
            new[movers] = targets[movers]
            if loss(new) < value - 1e-9:
                break
            movers = movers[: len(movers) // 2]
        else:
            new = loss.merged(labels, known.max() + 1)
            if (new == labels).all():
                break
        labels = _tidy(new, known)
        value = loss(labels)
    return value, labels


def least_variation(draws: Draws, known: Partition) -> Partition:
    """Search for the partition with the least expected variation of information to the draws.

    It moves rows and merges clusters greedily, from the best few draws (Wade and Ghahramani 2018).
    """
    loss = _Loss(draws)
    tried = draws[:: -(-len(draws) // int(np.clip(1e7 // draws.size, 8, 200)))]
    starts = sorted((_tidy(x, known) for x in np.unique(tried, axis=0)), key=loss)
    found = (_improve(loss, start, known) for start in starts[: 4 if draws.size < 5e5 else 1])
    return min(found, key=lambda pair: pair[0])[1]


def match_atoms(
    draw: Partition, labels: Partition, size: int, num_pinned: int
) -> tuple[np.ndarray, np.ndarray]:
    """Give each cluster the atom of a draw that shares most rows with it, one to one, or −1.

    Also give the share of their union that the two have in common.
    """
    from scipy.optimize import linear_sum_assignment

    table, pinned = contingency(draw, labels, size).T, np.arange(num_pinned)
    bonus = np.zeros(table.shape)
    bonus[pinned, pinned] = len(labels)
    clusters, atoms = linear_sum_assignment(table + bonus, maximize=True)
    shared = table[clusters, atoms]
    matches, overlap = np.full(len(table), -1), np.zeros(len(table))
    matches[clusters] = np.where(shared > 0, atoms, -1)
    overlap[clusters] = shared / (table.sum(axis=1)[clusters] + table.sum(axis=0)[atoms] - shared)
    return matches, overlap
