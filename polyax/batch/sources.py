"""The [data] table of a config. Its keys are the arguments of the reader that it implies."""

import inspect
from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from polyax import data as readers
from polyax.data.digest import digest
from polyax.data.files import suffix_of
from polyax.data.table_files import TABLE_SUFFIXES
from polyax.priors.names import check_names

READERS: dict[str, Callable[..., Any]] = {
    "table": readers.read_table,
    "counts": readers.read_counts,
    "texts": readers.read_texts,
    "corpus": readers.read_corpus,
}
# These readers pass other arguments on.
_PASSED_TO: dict[str, list[Any]] = {
    "counts": [readers.read_table],
    "texts": [readers.from_texts, readers.read_table],
}
_FILES = "path", "vocabulary", "metadata", "covariates", "stop_words"
_COMMON = "example", "path", "kind", "holdout"


def keys(kind: str) -> list[str]:
    functions: Any = READERS[kind], *_PASSED_TO.get(kind, [])
    parameters = (x for f in functions for x in list(inspect.signature(f).parameters.values())[1:])
    return list(dict.fromkeys(x.name for x in parameters if x.kind != x.VAR_KEYWORD))


def check(table: dict[str, Any]) -> None:
    kinds = [table["kind"]] if "kind" in table else list(READERS)
    check_names(kinds, READERS, "kind of data")
    own = [] if "example" in table and "path" not in table else [x for k in kinds for x in keys(k)]
    check_names(table, dict.fromkeys([*_COMMON, *own]), "key in [data]")
    if ("example" in table) == ("path" in table):
        raise ValueError("[data] needs either 'example' or 'path'")
    holdout = table.get("holdout", 0)
    if not (isinstance(holdout, Real) and 0 <= float(holdout) < 1):
        raise ValueError(f"holdout must be a fraction from 0 to below 1, not {holdout!r}")


def _kind(path: Path, arguments: dict[str, Any]) -> str:
    """Take the first reader that suits the file and has every argument."""
    if path.is_dir():
        return "texts"
    kinds = ["table", "counts", "texts"]
    kinds = kinds if suffix_of(path) in TABLE_SUFFIXES else ["corpus", *kinds]
    return max(kinds, key=lambda kind: len(set(arguments) & set(keys(kind))))


def read(table: dict[str, Any], base: Path) -> Any:
    check(table)
    if "example" in table:
        return readers.load_example(table["example"])
    files = {
        key: base / Path(x).expanduser()
        for key, x in table.items()
        if key in _FILES and isinstance(x, str) and (key, x) != ("stop_words", "english")
    }
    arguments = {key: x for key, x in (table | files).items() if key not in _COMMON}
    kind = table.get("kind") or _kind(files["path"], arguments)
    check_names(arguments, keys(kind), f"key in [data], for the kind {kind!r}:")
    return READERS[kind](files["path"], **arguments)


class Source(NamedTuple):
    """Data with their hash, which the jobs of a sweep share."""

    data: Any
    data_hash: str


def load(table: dict[str, Any], base: Path) -> Source:
    data = read(table, base)
    return Source(data, digest(data))
