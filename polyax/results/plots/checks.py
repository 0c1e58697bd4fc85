"""Plots that say whether to trust a fit."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from polyax.priors.names import check_names
from polyax.results.arrays import evenly
from polyax.results.fit import Fit
from polyax.results.plots.style import COLOURS, INK, PALE, colour, legend, plot, text
from polyax.results.replicates import can_replicate, replicate


@plot(lambda fit: len(fit.diagnostics()) > 0)
def trace(fit: Fit, ax: Axes, *, quantity: str | None = None) -> float:
    """Each chain's draws of the quantity on which they agree least.

    Each should be level.

    ``quantity`` may be any row of the fit's diagnostics.
    """
    table = fit.diagnostics()
    check_names(
        [quantity := quantity or str(table["r_hat"].fillna(0).idxmax())], table.index, "quantity"
    )
    draws = fit._draws_of(quantity)
    numbers = evenly(draws.shape[1], 400)
    lines = [
        ax.plot(numbers, x[numbers], color=colour(c), linewidth=0.7, alpha=0.8)[0]
        for c, x in enumerate(draws[:10])
    ]
    legend(ax, lines, range(len(lines)), "chain")
    ax.set(xlabel="draw", ylabel=text(quantity, 34))
    return 3.0


@plot(can_replicate)
def predictive_check(fit: Any, ax: Axes) -> float:
    """The data, against data simulated from the fit.

    A point well outside its bar is something that the model misses.
    """
    name, observed, simulated, expected = replicate(fit)
    every = np.r_[observed[None], simulated]
    if expected is None:
        low, high = np.quantile(simulated, [0.005, 0.995])
        low, high = min(low, np.quantile(observed, 0.005)), max(high, np.quantile(observed, 0.995))
        count = int(np.clip(np.sqrt(len(observed)), 6, 25))
        if (every % 1 == 0).all():
            step = np.ceil((high - low + 1) / count)
            edges = np.arange(np.floor(low) - 0.5, high + step, step)
        else:
            edges = np.linspace(low, high + 1e-9, count + 1)
        values = np.array([np.histogram(x.clip(edges[0], edges[-1]), edges)[0] for x in every])
        places, width = (edges[1:] + edges[:-1]) / 2, 0.8 * np.diff(edges)
        ax.set(xlabel=text(name, 60), ylabel="rows", ylim=(0, 1.05 * values.max()))
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        bins = np.minimum(10 * expected, 9).astype(int)
        values = pd.DataFrame(every.T).groupby(bins).mean().to_numpy().T
        places, width = pd.Series(expected).groupby(bins).mean().to_numpy(), np.array([0.03])
        ax.plot([0, 1], [0, 1], color=PALE, zorder=0)
        ax.set(xlabel=f"predicted probability ({text(name)})", ylabel="share of rows")
    lower, upper = np.quantile(values[1:], [0.05, 0.95], axis=0)
    bars = ax.bar(places, upper - lower, width, lower, color=COLOURS[5], alpha=0.6)
    [dots] = ax.plot(places, values[0], "o", color=INK, markersize=4, clip_on=False)
    legend(ax, [dots, bars], ["data", "90% of simulations"])
    return 3.2
