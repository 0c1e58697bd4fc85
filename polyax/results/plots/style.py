"""What all plots share: their look, and users' text kept as text."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's colours, which stay distinct to colour-blind readers, and four more.
COLOURS = [
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#332288",
    "#882255",
    "#999933",
    "#44aa99",
]
INK, GREY, PALE = "#222222", "#8c8c8c", "#dddddd"
SIZE = 7.5, 4.0
_CHINESE = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "PingFang SC",
    "Microsoft YaHei",
    "SimHei",
    "Arial Unicode MS",
)


@functools.cache
def _fallback_fonts() -> list[str]:
    return sorted(set(_CHINESE) & set(font_manager.get_font_names()))[:1]


def style() -> Any:
    settings: Any = {
        "font.family": [*mpl.rcParams["font.family"], *_fallback_fonts()],
        "legend.frameon": False,
        "legend.fontsize": "small",
    }
    return mpl.rc_context(settings)


def text(value: Any, most: int = 48) -> str:
    """Shorten a user's text, and keep matplotlib from reading it as mathematics."""
    words = " ".join(str(value).split())
    return (words if len(words) <= most else words[: most - 1] + "…").replace("$", r"\$")


def percent(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda x, _: f"{100 * x:.3g}%".replace("-", "−"))


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def plot(suits: Callable[[Any], bool]) -> Callable[[Callable[..., Any]], Any]:
    """Make ``draw(fit, ax, ...)`` a plot. It may return a height for a figure that is its own."""

    def decorate(draw: Callable[..., Any]) -> Any:
        @functools.wraps(draw)
        def plotted(fit: Any, ax: Axes | None = None, **options: Any) -> Axes:
            if not suits(fit):
                raise TypeError(f"this {type(fit.model).__name__} has no plot {draw.__name__!r}")
            with style():
                if own := ax is None:
                    from matplotlib import pyplot

                    ax = pyplot.subplots(figsize=SIZE, layout="constrained")[1]
                ax.spines[["top", "right"]].set_visible(False)
                height = draw(fit, ax, **options)
            if height and (own or ax.get_gid() == "report"):
                ax.figure.set_figheight(height)  # type: ignore[union-attr]
            return ax

        plotted.suits = suits  # type: ignore[attr-defined]
        return plotted

    return decorate


def legend(ax: Axes, handles: Sequence[Any], names: Iterable[Any], title: Any = None) -> None:
    """Put it beside the axes, where it hides nothing."""
    found = ax.legend(
        handles, ["x"] * len(handles), loc="upper left", bbox_to_anchor=(1, 1), alignment="left"
    )
    # matplotlib would leave out a label that starts with an underscore.
    for label, name in zip(found.get_texts(), names, strict=True):
        label.set_text(text(name, 30))
    found.set_title("" if title is None else text(title, 30))


def band(ax: Axes, table: pd.DataFrame, shade: str, alpha: float = 0.2) -> Any:
    """Draw a table's mean and interval along its index, and give the line."""
    ax.fill_between(
        table.index, table["lower"], table["upper"], color=shade, alpha=alpha, linewidth=0
    )
    return ax.plot(table.index, table["mean"], color=shade)[0]


def label_rows(ax: Axes, names: Sequence[Any]) -> float:
    """Name rows from the top down, and give the height that they need."""
    ax.set_yticks(range(len(names)), [text(x) for x in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    return 1.1 + 0.25 * len(names)


def words_beside(ax: Axes, rows: Iterable[str]) -> None:
    beside = ax.get_yaxis_transform()
    for row, words in enumerate(rows):
        ax.text(1.02, row, text(words, 64), va="center", transform=beside, fontsize="small")


def intervals(ax: Axes, table: pd.DataFrame, names: Sequence[Any], shades: Any) -> float:
    rows = np.arange(len(table))
    ax.hlines(rows, table["lower"], table["upper"], shades, linewidth=2)
    ax.scatter(table["mean"], rows, 22, shades, zorder=3)
    ax.grid(axis="y", color=PALE, linewidth=0.5)
    ax.set_axisbelow(True)
    return label_rows(ax, names)
