"""Plots of topics."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from polyax.data.formula import parse
from polyax.priors.names import check_names
from polyax.results.correlated import CTMFit
from polyax.results.logistic_normal import LogisticNormalFit
from polyax.results.plots.style import (
    COLOURS,
    GREY,
    INK,
    PALE,
    band,
    colour,
    label_rows,
    legend,
    percent,
    plot,
    text,
    words_beside,
)
from polyax.results.topics import TopicFit


@plot(lambda fit: isinstance(fit, TopicFit))
def top_words(
    fit: TopicFit, ax: Axes, *, topic: int | None = None, n: int = 6, most: int = 30
) -> float:
    """Each topic's share of the tokens, and its most probable words.

    Grey marks a topic that some chain did not find.

    With ``topic``, draw the probabilities of that one's ``n`` top words.
    """
    percent(ax.xaxis)
    if topic is not None:
        check_names([topic], fit.topic_names.index, "topic")
        words = fit.topic_word[topic].to_series().nlargest(n)
        ax.barh(range(len(words)), words, color=COLOURS[0])
        ax.set_xlabel(f"probability in topic {topic}")
        return label_rows(ax, list(words.index))
    table = fit.summary(n).head(most)
    shaky = ~table["stable"] & table["stability"].notna()
    ax.barh(
        range(len(table)),
        table["share"],
        0.7,
        color=np.where(shaky, "#bbbbbb", COLOURS[0]).tolist(),
    )
    ax.set(xlabel="share of the tokens", ylabel="topic")
    words_beside(ax, table["words"])
    return label_rows(ax, list(table.index))


def _numeric_covariates(fit: Any) -> list[str]:
    names = (
        sorted(parse(fit.model.formula).covariates)
        if isinstance(fit, CTMFit) and fit.design
        else []
    )
    return [name for name in names if not fit._values_of(name)[1]]


@plot(lambda fit: bool(_numeric_covariates(fit)))
def prevalence(fit: CTMFit, ax: Axes, *, covariate: str | None = None, topics: Any = None) -> None:
    """The expected share of the topics that change most along a covariate, with 90% intervals."""
    covariate = covariate or _numeric_covariates(fit)[0]
    table = fit.prevalence(covariate)
    topics = (
        table["mean"].groupby("topic").agg(np.ptp).nlargest(6).index if topics is None else topics
    )
    lines = [band(ax, table.loc[topic], colour(i)) for i, topic in enumerate(topics)]
    legend(ax, lines, fit.topic_names[topics], "topic")
    ax.set(xlabel=text(covariate), ylabel="expected share", ylim=(0, None))
    percent(ax.yaxis)


@plot(lambda fit: isinstance(fit, CTMFit | LogisticNormalFit) and len(fit.correlation) > 2)
def correlation_graph(fit: Any, ax: Axes, *, least: float = 0.2, most: int = 30) -> float:
    """What rises and falls together.

    A line joins a pair whose 90% interval excludes 0, and is thicker the stronger the correlation.

    It shows the ``most`` common topics or categories, and correlations of at ``least`` this size.
    """
    from scipy.cluster import hierarchy

    if isinstance(fit, CTMFit):
        names, sizes = fit.topic_names, fit.summary()["share"]
    else:
        names = fit.data.categories.to_series()
        sizes = fit.proportions.mean("row").to_series()
    shown = sizes.nlargest(most).index
    matrix = fit.correlation.to_pandas().loc[shown, shown].to_numpy()
    # Neighbours on the circle are alike, so that most lines are short.
    tree = hierarchy.linkage(
        1 - matrix[np.triu_indices(len(shown), 1)], "average", optimal_ordering=True
    )
    shown = shown[hierarchy.leaves_list(tree)]
    angles = (np.arange(len(shown)) + 0.5) * 2 * np.pi / len(shown)
    places = dict(zip(shown, np.c_[np.sin(angles), np.cos(angles)], strict=True))
    pairs = fit.correlations()
    pairs = pairs[(pairs["lower"] * pairs["upper"] > 0) & (pairs["mean"].abs() >= least)]
    pairs = pairs[[set(pair) <= set(places) for pair in pairs.index]] if len(pairs) else pairs
    for sign, shade, count in ((-1, COLOURS[1], len(shown) // 2), (1, COLOURS[0], 2 * len(shown))):
        for pair, size in (sign * pairs["mean"]).nlargest(count).loc[lambda x: x > 0].items():
            ends = np.array([places[x] for x in pair]).T
            ax.plot(
                *ends,
                color=shade,
                linewidth=5 * size,
                alpha=0.7 if sign > 0 else 0.3,
                solid_capstyle="round",
            )
    points, areas = np.array([*places.values()]), 20 + 160 * sizes[shown] / sizes.max()
    ax.scatter(points[:, 0], points[:, 1], areas, PALE, edgecolors=GREY, zorder=3)
    for name, (x, y) in places.items():
        at = 1.08 * x + 0.03 * np.sign(x), y * (1.05 + 0.1 * y**8 * len(shown) / 20)
        ax.text(
            *at,
            text(names[name], 30),
            ha="left" if x > 0 else "right",
            va="center",
            fontsize="small",
            color=INK,
        )
    handles = [Line2D([], [], color=x, linewidth=2, alpha=0.7) for x in COLOURS[:2]]
    ax.legend(
        handles, ["together", "apart"], loc="lower center", ncols=2, bbox_to_anchor=(0.5, -0.06)
    )
    ax.set(xlim=(-2.3, 2.3), ylim=(-1.3, 1.3), aspect="equal")
    ax.axis("off")
    return 4.8
