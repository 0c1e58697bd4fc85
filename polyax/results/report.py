"""A fit as one self-contained page."""

import base64
import html
import inspect
import io
import warnings
from functools import cache
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from polyax.models import to_spec
from polyax.priors.record import describe, headline
from polyax.results.fit import Fit

_MOST_ROWS = 60
_SETTINGS = (
    "method num_chains num_warmup num_samples thinning seed init num_devices dtype device data_hash"
)


class Page(str):
    """The HTML of a report, which a notebook shows in a frame."""

    def __repr__(self) -> str:
        return f"<a report of {len(self):,} characters: write it with fit.report('report.html')>"

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 40em; border: 0"
        return f'<iframe sandbox srcdoc="{html.escape(self)}" style="{style}"></iframe>'


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        form = ",.0f" if 1000 <= abs(float(value)) < 1e12 else ".3g"
        return "" if np.isnan(value) else format(value, form)
    return str(value)


def _table(table: pd.DataFrame, most: int = _MOST_ROWS) -> dict[str, Any]:
    names = [x or "" for x in table.index.names] + list(table.columns)
    numeric = [False] * table.index.nlevels + [x.kind in "iuf" for x in table.dtypes]
    rows = [
        [*map(str, label if isinstance(label, tuple) else [label]), *map(_cell, values)]
        for label, *values in table.head(most).itertuples()
    ]
    return {"names": names, "numeric": numeric, "rows": rows, "more": len(table) - len(rows)}


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("polyax.results")
    return jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )


def _figures(fit: Fit, plots: tuple) -> list[dict[str, str]]:
    import matplotlib as mpl
    from matplotlib.figure import Figure

    from polyax.results.plots.style import SIZE

    found = []
    for plot in (x for x in plots if x.suits(fit)):
        figure, file = Figure(SIZE, layout="constrained"), io.BytesIO()
        plot(fit, figure.add_subplot(gid="report"))
        # Text stays text, so the browser draws it, with any font that a script needs.
        with (
            mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "polyax"}),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings(
                "ignore", "Glyph .* missing|Matplotlib currently does not support"
            )
            figure.savefig(file, format="svg", metadata={"Date": None})
        # A paragraph that names an argument is not for the reader of a report.
        paragraphs = (x for x in inspect.cleandoc(plot.__doc__).split("\n\n") if "``" not in x)
        caption = " ".join(" ".join(paragraphs).split())
        found.append(
            {
                "name": plot.__name__,
                "caption": caption,
                "svg": base64.b64encode(file.getvalue()).decode(),
            }
        )
    return found


def summary_html(fit: Fit) -> str:
    """Give the short summary that a notebook shows."""
    module: Any = _templates().get_template("parts.html").module
    return str(
        module.summary(fit.title, fit.findings(), _table(fit._highlights(), 20), fit.problems())
    )


def render(fit: Fit) -> Page:
    from polyax.results import plots

    checks, table = fit.diagnostics(), fit._highlights()
    settings = {key: fit.settings[key] for key in _SETTINGS.split() if key in fit.settings}
    page = (
        _templates()
        .get_template("report.html")
        .render(
            name=type(fit.model).__name__,
            title=fit.title,
            about=headline(type(fit.model)),
            findings=fit.findings(),
            figures=_figures(fit, plots.FINDINGS),
            table=_table(table),
            glossary={name: x for name, x in fit._glossary.items() if name in table},
            problems=fit.problems(),
            method=fit.settings["method"],
            chains=fit.posterior.sizes["chain"],
            may_differ=fit._chains_may_differ,
            checks=_table(
                checks.sort_values("r_hat", ascending=False).assign(
                    r_hat=lambda x: x["r_hat"].map("{:.3f}".format)
                ),
                6,
            ),
            check_figures=_figures(fit, plots.CHECKS),
            priors={key: describe(x) for key, x in to_spec(fit.model).items() if key != "name"},
            settings=settings | fit.settings["versions"],
        )
    )
    return Page(page)
