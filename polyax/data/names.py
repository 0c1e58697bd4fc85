"""Columns found by name, whatever their letter case and spacing."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from polyax.data.cells import plain_name
from polyax.data.count_table import CountTable


def respelt(names: Iterable, wanted: Iterable) -> dict[Any, Any]:
    """Give the renaming that makes each wanted name appear, where one is spelt another way."""
    names, wanted = list(names), set(wanted)
    lacking, found = {plain_name(x): x for x in wanted - set(names)}, dict[Any, Any]()
    for name in names if lacking else ():
        if name not in wanted and (target := lacking.get(plain_name(name))) is not None:
            if target in found:
                raise ValueError(f"{target!r} could mean {found[target]!r} or {name!r}. Rename one")
            found[target] = name
    return {name: target for target, name in found.items()}


def with_names(data: Any, wanted: Iterable) -> Any:
    """Respell the columns of a frame, or those beside a matrix of counts, as they are wanted."""
    if isinstance(data, pd.DataFrame):
        return data.rename(columns=changes) if (changes := respelt(data.columns, wanted)) else data
    if isinstance(data, Mapping):
        changes = respelt(data, wanted)
        return {changes.get(name, name): x for name, x in data.items()}
    for beside in {"metadata", "covariates"} & set(getattr(data, "__dict__", ())):
        data = copy.copy(data)
        setattr(data, beside, with_names(getattr(data, beside), wanted))
    if isinstance(data, CountTable):
        changes = respelt(data.categories, set(wanted) - set(data.covariates))
        data.categories = data.categories.map(lambda name: changes.get(name, name))
    return data
