"""Data that come with the package."""

from pathlib import Path

import pandas as pd

from polyax.data.corpus import Corpus
from polyax.data.readers import read_corpus

_FOLDER = Path(__file__).with_name("bundled")


def load_example(name: str) -> Corpus:
    """Load a bundled data set.

    ``"sotu"`` is the US State of the Union addresses of 1790 to 2021, cut into passages of about
    250 words, with the ``year``, ``president`` and ``party`` of each. The texts are public domain.

    Examples
    --------
    >>> list(load_example("sotu").metadata.columns)
    ['year', 'president', 'party']
    """
    names = sorted(path.name.removesuffix(".ldac.gz") for path in _FOLDER.glob("*.ldac.gz"))
    if name not in names:
        raise ValueError(f"there is no example {name!r}; choose from {names}")
    return read_corpus(_FOLDER / f"{name}.ldac.gz", metadata=pd.read_csv(_FOLDER / f"{name}.csv"))
