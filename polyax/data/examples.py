"""Data that come with the package."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from polyax.data import simulated
from polyax.data.corpus_files import read_corpus
from polyax.priors.names import check_names

_FOLDER = Path(__file__).with_name("bundled")
_EXAMPLES: dict[str, Callable[[], Any]] = {
    "sotu": lambda: read_corpus(_FOLDER / "sotu.ldac.gz", metadata=_FOLDER / "sotu.csv"),
    "penguins": lambda: pd.read_csv(_FOLDER / "penguins.csv"),
    "simulated_microbiome": simulated.microbiome,
    "simulated_hospitals": simulated.hospitals,
    "simulated_growth": simulated.growth,
}


def load_example(name: str) -> Any:
    """Load a bundled data set: a `Corpus` for ``"sotu"``, and otherwise a data frame.

    ``"sotu"`` is the US State of the Union addresses of 1790 to 2021, cut into passages of about
    250 words. ``"penguins"`` is the 333 complete rows of the Palmer penguins. The others are
    ``"simulated_microbiome"``, ``"simulated_hospitals"`` and ``"simulated_growth"``.

    Examples
    --------
    >>> list(load_example("sotu").metadata.columns)
    ['year', 'president', 'party']
    """
    check_names([name], _EXAMPLES, "example")
    return _EXAMPLES[name]()
