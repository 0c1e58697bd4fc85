"""The clusters that stand for a mixture's draws."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float, Int

from polyax.data import CountTable
from polyax.priors.names import some
from polyax.results.arrays import check_numbers
from polyax.results.diagnostics import count_and_interval
from polyax.results.laws import log_total
from polyax.results.mixture_posterior import MixturePosterior
from polyax.results.partitions import indicators, least_variation, match_atoms

# An atom stands for a cluster in a draw if they have this share of their rows in common.
MATCHED = 0.5


class Clusters(MixturePosterior):
    """One partition of the rows, with each draw's atoms matched to its clusters."""

    _glossary: ClassVar = {
        "size": "the number of rows",
        "groups": "the number of groups that probably have the cluster",
        "found": "the share of draws that have the cluster",
        "uncertainty": "the mean probability that one of its rows belongs elsewhere",
        "typical": "what it has most in excess of the rest",
    }

    @cached_property
    def _sample(self) -> Int[np.ndarray, " sample"]:
        """The draws from which clusters are summarised."""
        return self._draws.evenly(np.clip(1e6 / len(self._draws.tracked), 60, 1000))

    @cached_property
    def _partition(self) -> Int[np.ndarray, " tracked_row"]:
        known = self.model.known(self.data).labels[self._draws.tracked]
        return least_variation(self._draws.arrays["labels"][self._sample].astype(int), known)

    @cached_property
    def _match(self) -> Callable[[int], tuple[np.ndarray, np.ndarray]]:
        """`match_atoms`, for a draw's number."""
        labels, partition = self._draws.arrays["labels"], self._partition
        sizes = self.model.num_atoms, self._draws.num_classes
        return cache(lambda number: match_atoms(labels[number], partition, *sizes))

    @cached_property
    def clusters(self) -> pd.Index:
        """The known classes by name, and then the other clusters by number, largest first."""
        classes, count = self.model.known(self.data).classes, self._partition.max() + 1
        others = [f"new {i}" for i in range(count - len(classes))] if len(classes) else range(count)
        return pd.Index([*classes, *others], name="cluster")

    def _affordable(self, table: Any) -> np.ndarray:
        """Choose as many draws as can score a table in a few seconds."""
        cells = (
            table.counts.nnz + table.shape[1]
            if isinstance(table, CountTable)
            else 3 * table.shape[0]
        )
        return self._draws.evenly(min(400, 3e8 / (cells * self.model.num_atoms)))

    def _chances(
        self, table: Any, new: bool
    ) -> Iterator[tuple[slice, Float[np.ndarray, "row cluster"]]]:
        """Give each row's probability of each cluster, for some of the rows at a time."""
        numbers = self._affordable(table)
        matches, sums = {number: self._match(number)[0] for number in numbers}, np.zeros(())
        for part, number, scores in self._draws.scores(table, numbers, new):
            total = log_total(scores)[:, None]
            logs = np.c_[np.where(matches[number] >= 0, scores[:, matches[number]], -np.inf), total]
            # A new row is evidence on the draws. They have already seen a fitted one.
            logs = logs if new else logs - total
            sums = logs if number == numbers[0] else np.logaddexp(sums, logs)
            if number == numbers[-1]:
                yield part, np.exp(sums[:, :-1] - sums[:, -1:])

    @cached_property
    def _assignment(self) -> tuple[Int[np.ndarray, " row"], Float[np.ndarray, " row"]]:
        draws, known = self._draws, self.model.known(self.data).labels
        labels, chance = np.zeros(len(known), np.int32), np.ones(len(known), np.float32)
        if len(draws.tracked) < len(known):
            for part, chances in self._chances(self.data, new=False):
                labels[part], chance[part] = chances.argmax(axis=1), chances.max(axis=1)
        stays = (
            draws.arrays["labels"][i] == self._match(i)[0][self._partition] for i in self._sample
        )
        labels[draws.tracked] = self._partition
        chance[draws.tracked] = sum(stays) / len(self._sample)
        labels[known >= 0], chance[known >= 0] = known[known >= 0], 1
        return labels, np.maximum(1 - chance, 0)

    @property
    def labels(self) -> pd.Series:
        """Each row's cluster, in the partition with the least expected variation of information."""
        return pd.Series(self.clusters[self._assignment[0]], self.data.covariates.index)

    @property
    def uncertainty(self) -> pd.Series:
        """The probability that each row is not in the cluster of `labels`."""
        return pd.Series(self._assignment[1], self.data.covariates.index, name="uncertainty")

    def similarity(self, rows: Any = None, others: Any = None) -> pd.DataFrame:
        """Give the probability that two rows share a cluster, for each of ``rows`` and ``others``.

        Each is a list of positions or a slice, and ``others`` is ``rows`` unless given. Without
        either, give the mean for each pair of `clusters`. ``slice(None)`` asks for every row.
        """
        draws, index = self._draws, self.data.covariates.index
        if rows is None and others is None:
            sizes, clusters = np.bincount(self._partition), indicators(self._partition[None])
            table = clusters.T @ indicators(draws.arrays["labels"][self._sample].astype(int))
            shared = (table @ table.T).toarray() / len(self._sample) / np.outer(sizes, sizes)
            return pd.DataFrame(shared, self.clusters, self.clusters)
        first, second = (
            np.atleast_1d(np.arange(len(index))[x])
            for x in (slice(None) if rows is None else rows, rows if others is None else others)
        )
        check_numbers("the similarities", len(first) * len(second), "Ask for fewer rows")
        both, places = np.unique(np.r_[first, second], return_inverse=True)
        members = indicators(self._labels_of(both))
        left, right = members[places[: len(first)]], members[places[len(first) :]]
        return pd.DataFrame(
            (left @ right.T).toarray() / len(self._sample), index[first], index[second]
        )

    def _labels_of(self, rows: np.ndarray) -> Int[np.ndarray, "sample row"]:
        """Give these rows' labels in each sampled draw, drawing any that were not kept."""
        draws, known = self._draws, self.model.known(self.data).labels[rows]
        places = pd.Index(draws.tracked).get_indexer(pd.Index(rows))
        labels = draws.arrays["labels"][self._sample][:, places].astype(int)
        if len(missing := np.flatnonzero(places < 0)):
            data: Any = self.data
            table = data.take(rows[missing])
            rng = np.random.default_rng(0)
            for part, number, scores in draws.scores(table, self._sample, new=False):
                drawn = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
                labels[np.searchsorted(self._sample, number), missing[part]] = drawn
        return np.where(known < 0, labels, known)

    @cached_property
    def cluster_parameters(self) -> xr.Dataset:
        """Draws of each cluster's weight and atom, in the data's units.

        A cluster is NaN in a draw where no atom has half of its rows in common with it.
        """
        draws, samples = self._draws, []
        numbers = draws.evenly(min(400, 2e7 / draws.atom_numbers))
        for number, (log_weights, atoms) in zip(numbers, draws.parameters(numbers), strict=True):
            matches, overlap = self._match(number)
            found = {"weight": ((), np.exp(log_weights[matches]))} | draws.coding.decode(
                {name: x[matches] for name, x in atoms.items()}
            )
            samples.append(
                {
                    name: np.where(overlap >= MATCHED, x.T, np.nan).T
                    for name, (_, x) in found.items()
                }
            )
        variables = {
            name: (("sample", "cluster", *axes), np.stack([x[name] for x in samples]))
            for name, (axes, _) in found.items()
        }
        dims = {dim for axes, _ in variables.values() for dim in axes}
        coords = draws.coding.coordinates | {"cluster": self.clusters}
        return xr.Dataset(
            variables, {dim: np.asarray(x) for dim, x in coords.items() if dim in dims}
        )

    def summary(self) -> pd.DataFrame:
        """Give each cluster's size, the share of draws that have it, and what is typical of it."""
        return self._summary.copy()

    @cached_property
    def _summary(self) -> pd.DataFrame:
        labels, uncertainty = self._assignment
        sizes = np.bincount(labels, minlength=len(self.clusters))
        table = pd.DataFrame(
            {
                "size": sizes,
                "found": np.mean([self._match(i)[1] >= MATCHED for i in self._sample], axis=0),
                "uncertainty": np.bincount(labels, uncertainty, len(sizes)) / sizes,
            },
            self.clusters,
        )
        data: Any = self.data
        if isinstance(data, CountTable):
            counts = (indicators(labels[None]).T @ data.counts).toarray()
            lift = counts * np.log(
                (counts + 1)
                / (counts.sum(axis=1, keepdims=True) + 1)
                / ((counts.sum(axis=0) + 1) / counts.sum())
            )
            top = np.argsort(-lift, axis=1, kind="stable")[:, :6]
            return table.assign(typical=[" ".join(map(str, data.categories[x])) for x in top])
        means = {
            f"mean {name}": np.bincount(labels, x, len(sizes)) / sizes
            for name, x in zip(data.columns[:8], data.values.T, strict=False)
        }
        return table.assign(**means)

    def findings(self) -> list[str]:
        data = self.data
        (every, large) = (
            count_and_interval(self.posterior[x]) for x in ("num_clusters", "num_large_clusters")
        )
        names = data.categories if isinstance(data, CountTable) else data.columns
        unused = names.difference(self._draws.coding.coordinates.get("column", names))
        apart = self._chains_may_differ and self._disagreement()
        return [
            f"Clusters: {every}, of which {large} hold at least 1% of the rows.",
            *["The chains settled in different modes; 'found' says which clusters they share."]
            * bool(apart),
            f"Columns: {some(names)}."
            + f" Left out as constant: {some(unused)}." * bool(len(unused)),
        ]

    def tables(self) -> dict[str, pd.DataFrame]:
        rows = pd.concat(
            [self.data.covariates, self.labels.rename("cluster"), self.uncertainty], axis=1
        )
        return super().tables() | {"rows": rows, "num_clusters": self.num_clusters()}
