"""Plots of effects, proportions and curves."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from polyax.data.formula import parse
from polyax.data.tables import is_numeric
from polyax.priors.names import check_names
from polyax.results.arrays import evenly
from polyax.results.correlated import CTMFit
from polyax.results.counts import CountFit, CountRegressionFit
from polyax.results.density_regression import DensityRegressionFit
from polyax.results.dirichlet_multinomial import DMCountsFit
from polyax.results.dp_regression import CurvesFit
from polyax.results.glm import GLMFit, LogisticFit, MultinomialFit
from polyax.results.plots.style import (
    COLOURS,
    GREY,
    INK,
    band,
    colour,
    intervals,
    legend,
    percent,
    plot,
    text,
)
from polyax.results.predictions import Predictions
from polyax.results.regression import RegressionFit
from polyax.results.smooth import SmoothFit


def _has_effects(fit: Any) -> bool:
    if isinstance(fit, CTMFit | CountRegressionFit):
        return fit.design is not None and len(fit.design.terms) > 1
    return (
        isinstance(fit, RegressionFit)
        and not isinstance(fit, CurvesFit)
        and fit.posterior.sizes["term"] > 1
    )


@plot(_has_effects)
def effects(fit: Any, ax: Axes, *, term: str | None = None, most: int = 25) -> float:
    """Effects, with 90% intervals. Those in colour exclude 0 and, for topics, do so in every chain.

    It shows the ``most`` clear ones of one ``term`` or, by default, of all.
    """
    table: Any
    if isinstance(fit, CTMFit):
        table = fit.effects().rename(index=fit.topic_names.to_dict(), level="topic")
        kinds = table.index.unique(0)
        term = term or next((x for x in kinds if " against " in x), kinds[0])
        axis = "change in a topic's expected share"
        percent(ax.xaxis)
    elif isinstance(fit, CountFit):
        table, axis = fit.effects(), "coefficient, on the log scale"  # type: ignore[attr-defined]
    else:
        table = fit.summary().query("term != 'Intercept'")
        table = table.swaplevel() if table.index.nlevels > 1 else table
        axis = "coefficient, on the log scale" if isinstance(fit, GLMFit) else "coefficient"
    terms = table.index.unique(0)
    if table.index.nlevels > 1 and (term := terms[0] if len(terms) == 1 else term):
        check_names([term], terms, "term")
        table = table.loc[term].sort_values("mean", ascending=False)
        axis = f"{axis}\n{text(term, 70)}"
    clarity = (table["mean"].abs() / (table["sd"] + 1e-300)).to_numpy()
    table = table.iloc[np.sort(np.argsort(-clarity, kind="stable")[:most])]
    names = [": ".join(map(str, x)) if isinstance(x, tuple) else x for x in table.index]
    sure = table.get("replicated", True)
    shades = np.select(
        [(table["lower"] > 0) & sure, (table["upper"] < 0) & sure], COLOURS[:2], GREY
    )
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.set_xlabel(axis)
    return intervals(ax, table, names, shades.tolist()) + 0.2


@plot(
    lambda fit: (
        isinstance(fit, DMCountsFit)
        or (isinstance(fit, CountRegressionFit) and not _has_effects(fit))
    )
)
def proportions(fit: Any, ax: Axes, *, most: int = 25) -> float:
    """The typical proportion of the commonest categories, with 90% intervals."""
    table = (
        fit.summary()
        if isinstance(fit, DMCountsFit)
        else fit.predict(pd.DataFrame(index=[0])).loc[0]
    )
    table = table.nlargest(most, "mean")
    percent(ax.xaxis)
    height = intervals(ax, table, list(table.index), COLOURS[0])
    ax.set(xlabel="proportion", xlim=(0, None))
    return height


def _continuous(fit: Any) -> list[str]:
    """List the covariates along which a curve is worth drawing."""
    names = sorted(parse(fit.model.formula).covariates) if isinstance(fit, Predictions) else []
    found = [x for x in names if is_numeric(fit._frame[x]) and fit._frame[x].nunique() > 5]
    return found if len(found) == 1 or isinstance(fit, SmoothFit | DensityRegressionFit) else []


def _cluster_curves(fit: CurvesFit, ax: Axes) -> None:
    model, table = fit.model, fit.curves()
    shown = fit.labels.iloc[evenly(len(fit.labels), 150)]
    for name, rows in fit.data.sort_values(model.time).groupby(model.group, observed=True):
        if name in shown.index:
            ax.plot(
                rows[model.time],
                rows[model.response],
                color=colour(shown[name]),
                linewidth=0.5,
                alpha=0.35,
            )
    sizes = fit.labels.value_counts().sort_index().head(len(COLOURS))
    lines = [band(ax, table.loc[k], colour(k)) for k in sizes.index]
    for line in lines:
        line.set_linewidth(2.5)
    legend(ax, lines, [f"{k} ({size:,})" for k, size in sizes.items()], "cluster (size)")
    ax.set(xlabel=text(model.time), ylabel=text(model.response))


@plot(lambda fit: isinstance(fit, CurvesFit) or bool(_continuous(fit)))
def curves(fit: Any, ax: Axes, *, covariate: str | None = None) -> None:
    """The fitted curve, with its 90% band.

    Any other covariates are held at their typical values.
    """
    if isinstance(fit, CurvesFit):
        return _cluster_curves(fit, ax)
    frame, response = fit._frame, fit._target().names[0]
    check_names([covariate := covariate or _continuous(fit)[0]], frame.columns, "covariate")
    grid = np.linspace(frame[covariate].min(), frame[covariate].max(), 100)
    typical = {
        name: x.median() if is_numeric(x) and x.nunique() > 20 else x.mode().iloc[0]
        for name, x in frame[fit._covariates].items()
    }
    rows = frame.iloc[[0] * len(grid)].assign(**typical | {covariate: grid}).set_axis(grid)
    if group := vars(fit.model).get("group"):
        rows[group] = "a new group"
    table, seen = fit.predict(rows), frame.iloc[evenly(len(frame), 1500)]
    ax.set(xlabel=text(covariate), ylabel=text(response))
    if isinstance(fit, MultinomialFit):
        classes = fit.classes[: len(COLOURS)]
        legend(
            ax,
            [band(ax, table.xs(x, level=1), colour(i)) for i, x in enumerate(classes)],
            classes,
            response,
        )
        ax.set_ylabel("probability")
    elif isinstance(fit, LogisticFit):
        ax.plot(
            seen[covariate],
            fit._response(seen) / np.maximum(fit._trials(seen), 1),
            "|",
            color=GREY,
            alpha=0.5,
        )
        band(ax, table, COLOURS[0])
        ax.set_ylabel(
            text(
                f"probability that {response} is {fit.event}"
                if fit.event is not None
                else "probability"
            )
        )
    else:
        new = ax.fill_between(
            grid,
            table["predictive_lower"],
            table["predictive_upper"],
            color=COLOURS[0],
            alpha=0.12,
            linewidth=0,
        )
        [dots] = ax.plot(seen[covariate], seen[response], ".", color=GREY, markersize=3)
        legend(
            ax,
            [band(ax, table, COLOURS[0], 0.35), new, dots],
            ["expected", "90% of new rows", "data"],
        )
    return None
