"""Plots of densities and clusters."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from polyax.components import Gaussian
from polyax.data import NumberTable
from polyax.results.arrays import evenly
from polyax.results.clusters import Clusters
from polyax.results.density_regression import DensityRegressionFit
from polyax.results.diagnostics import band as band_of
from polyax.results.dp_distribution import DistributionFit
from polyax.results.dp_regression import DPErrorFit, EffectsFit
from polyax.results.grouped import GroupedFit, NestedFit
from polyax.results.hdp_topics import HDPTopicsFit
from polyax.results.mixtures import MixtureFit, spanning_grid
from polyax.results.plots.style import (
    COLOURS,
    GREY,
    PALE,
    band,
    colour,
    label_rows,
    legend,
    plot,
    text,
    words_beside,
)


def _histogram(ax: Axes, values: np.ndarray) -> Any:
    return ax.hist(
        values, int(np.clip(2 * np.sqrt(len(values)), 10, 60)), density=True, color=PALE
    )[2]


def _is_gaussian(fit: Any) -> bool:
    return isinstance(fit, MixtureFit) and isinstance(fit.model.family, Gaussian)


@plot(lambda fit: _is_gaussian(fit) or isinstance(fit, DPErrorFit | DensityRegressionFit))
def density(
    fit: Any, ax: Axes, *, column: Any = None, groups: Any = None, data: Any = None
) -> None:
    """The fitted density, with its 90% band, over a histogram of the data.

    ``column`` and ``groups`` choose among a mixture's. For a density regression, ``data`` gives the
    rows of covariates: by default, those with a low, a middling and a high expected response.
    """
    ax.set_ylabel("density")
    if isinstance(fit, DPErrorFit):
        _histogram(ax, fit._residuals)
        band(ax, fit.error_density(), COLOURS[0])
        ax.set_xlabel(f"error in {text(fit.model.response)}")
        return
    column = fit._target().names[0] if column is None else column
    if isinstance(fit, DensityRegressionFit):
        if data is None:
            some = fit._frame.iloc[evenly(len(fit._frame), 50)]
            order = np.argsort(fit.predict(some)["mean"].to_numpy())
            data = some.iloc[np.unique(order[np.array([1, 5, 9]) * len(order) // 10])]
        rows = pd.DataFrame(data).reset_index(drop=True)
        tables, title = fit.density(rows), ", ".join(used := fit._covariates)
        names = {
            i: ", ".join(f"{x:.4g}" if isinstance(x, float) else str(x) for x in row)
            for i, *row in rows[used].itertuples()
        }
    elif isinstance(fit, GroupedFit):
        largest = np.argsort(-np.bincount(fit._draws.groups.codes), kind="stable")[: len(COLOURS)]
        names = {x: x for x in (fit.group_names[np.sort(largest)] if groups is None else groups)}
        title = fit.model.group
        if isinstance(fit, NestedFit) and groups is None:
            families = list(fit.group_labels.groupby(fit.group_labels).groups.values())
            names = {x[0]: ", ".join(map(str, x)) for x in families[: len(COLOURS)]}
        tables = fit.density(column=column, group=list(names))
    else:
        tables, names = pd.concat([fit.density(column=column)], keys=[0]), {0: ""}
    _histogram(ax, fit.data.values[:, fit.data.columns.get_loc(column)])
    alpha = 0.2 if len(names) < 5 else 0.08
    lines = [band(ax, tables.loc[key], colour(i), alpha) for i, key in enumerate(names)]
    if names != {0: ""}:
        legend(ax, lines, names.values(), title)
    ax.set_xlabel(text(column))


@plot(lambda fit: isinstance(fit, DistributionFit))
def cdf(fit: DistributionFit, ax: Axes) -> None:
    """The distribution function, with its 90% band."""
    grid = spanning_grid(fit.data.values[:, 0])
    band(ax, band_of(np.concatenate(fit.cdf(grid).values), pd.Index(grid), 0.9), COLOURS[0])
    ax.set(xlabel=text(fit.data.columns[0]), ylabel="probability of at most this")


def _is_scattered(fit: Any) -> bool:
    return isinstance(fit.data, NumberTable) and fit.data.shape[1] > 1


@plot(lambda fit: isinstance(fit, MixtureFit) and (_is_scattered(fit) or not _is_gaussian(fit)))
def clusters(fit: Any, ax: Axes, *, columns: Any = None) -> float | None:
    """The clusters. In a scatter plot, paler rows are less surely in theirs.

    ``columns`` names the two to plot: by default, those that the clusters explain best.
    """
    if not _is_scattered(fit):
        table = fit.summary().nlargest(20, "size")
        ax.barh(range(len(table)), table["size"], 0.7, color=COLOURS[0])
        words_beside(ax, table.get("typical", ()))
        ax.set(xlabel="rows", ylabel="cluster")
        return label_rows(ax, list(table.index))
    rows = evenly(fit.data.shape[0], 2000)
    frame = pd.DataFrame(fit.data.values[rows], columns=fit.data.columns)
    labels, doubts = (x[rows] for x in fit._assignment)
    explained = frame.groupby(labels).transform("mean").var() / (frame.var() + 1e-300)
    x, y = explained.nlargest(2).index if columns is None else columns
    handles, shown = list[Any](), np.unique(labels)[: len(COLOURS)]
    for k in np.unique(labels):
        own, shade = labels == k, colour(len(handles)) if k in shown else GREY
        ax.scatter(
            frame[x][own], frame[y][own], 14, shade, alpha=0.85 - 0.7 * doubts[own], linewidths=0
        )
        handles += ax.plot([], [], "o", color=shade) if k in shown else []
    legend(ax, handles, fit.clusters[shown], "cluster")
    ax.set(xlabel=text(x), ylabel=text(y))
    return None


@plot(lambda fit: isinstance(fit, MixtureFit | EffectsFit))
def co_clustering(fit: Any, ax: Axes, *, most: int = 200) -> float:
    """The probability that two rows, or two groups, share a cluster.

    Crisp blocks mean sure clusters.

    Where the model clusters groups, it shows those. It takes at ``most`` this many, sorted by
    cluster.
    """
    labels = fit.group_labels if isinstance(fit, NestedFit) else fit.labels
    codes = pd.factorize(labels, sort=True)[0]
    rows = np.argsort(codes, kind="stable")[evenly(len(codes), most)]
    if isinstance(fit, NestedFit | EffectsFit):
        whole = fit.group_similarity() if isinstance(fit, NestedFit) else fit.similarity()
        table, name = whole.iloc[rows, rows], text(fit.model.group)
    else:
        table, name = fit.similarity(rows), "rows, by cluster"
    within = (table.to_numpy() * (codes[rows] == codes[rows, None])).sum(axis=1)
    order = np.lexsort((-within.round(6), codes[rows]))
    table = table.iloc[order, order]
    image = ax.imshow(table, "Blues", vmin=0, vmax=1, interpolation="nearest")
    ax.figure.colorbar(image, ax.inset_axes((1.04, 0, 0.04, 1)), label="probability of one cluster")
    names = [text(x, 14) for x in table.index] if len(table) <= 30 else []
    size = "small" if len(names) < 20 else "x-small"
    ax.set_xticks(
        range(len(names)), names, rotation=90 * (max(map(len, names), default=0) > 2), fontsize=size
    )
    ax.set_yticks(range(len(names)), names, fontsize=size)
    ax.set(xlabel=name, ylabel=name)
    ax.spines[:].set(visible=True, color=GREY)
    return 4.6


@plot(
    lambda fit: (
        isinstance(fit, HDPTopicsFit) or (isinstance(fit, Clusters) and not fit.model.fixed_size)
    )
)
def num_clusters(fit: Any, ax: Axes) -> float:
    """How many there are.

    Tiny ones come and go, so the number of large ones is usually the one to report.
    """
    topics = isinstance(fit, HDPTopicsFit)
    table = fit.num_topics() if topics else fit.num_clusters()
    table = table.loc[: table.index[table.max(axis=1) > 0.002].max()]
    names = ["all", f"with {'0.1% of the tokens' if topics else '1% of the rows'}"]
    handles: list[Any] = [
        ax.bar(table.index + shift, table[name], 0.4, color=shade)
        for name, shift, shade in (
            ("posterior", -0.2, COLOURS[5]),
            ("posterior_large", 0.2, COLOURS[0]),
        )
    ]
    if "prior" in table:
        handles = handles + ax.plot(table["prior"], ".-", color=GREY)
        names = [*names, "all, under the prior"]
    legend(ax, handles, names)
    ax.set(xlabel=f"number of {'topics' if topics else 'clusters'}", ylabel="probability")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return 3.0
