"""A job as a TOML file: a model, its data, and how to fit it."""

import inspect
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from polyax import api
from polyax.data import Corpus, load_example, read_corpus, read_table
from polyax.models import Model, from_spec
from polyax.priors.spec import check_names


class Job(NamedTuple):
    model: Model
    data: Corpus | pd.DataFrame
    options: dict[str, Any]


def _read_data(table: dict[str, Any], folder: Path) -> Corpus | pd.DataFrame:
    check_names(table, ["example", "path", "vocabulary", "metadata", "format"], "key in [data]")
    if list(table) == ["example"]:
        return load_example(table["example"])
    if "example" in table or "path" not in table:
        raise ValueError("[data] needs either 'example' alone, or 'path'")
    files = {key: folder / Path(x).expanduser() for key, x in table.items() if key != "format"}
    if files["path"].suffix.lower() in (".csv", ".tsv"):
        check_names(table, ["path"], "key in [data], for a table")
        return read_table(files["path"])
    metadata = read_table(files["metadata"]) if "metadata" in files else None
    return read_corpus(
        files["path"], files.get("vocabulary"), format=table.get("format"), metadata=metadata
    )


def read_job(path: Path) -> Job:
    """Read a config and the data that it names. Paths in it are relative to it."""
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        check_names(config, ["model", "data", "fit"], "table")
        tables = {name: config.get(name, {}) for name in ("model", "data", "fit")}
        for name, table in tables.items():
            if not isinstance(table, dict) or (not table and name != "fit"):
                raise ValueError(f"the config needs a [{name}] table")
        check_names(tables["fit"], list(inspect.signature(api.fit).parameters)[2:], "key in [fit]")
        check_names([tables["model"].get("name")], [c.__name__ for c in api.REGISTRY], "model name")
        return Job(
            from_spec(tables["model"]), _read_data(tables["data"], path.parent), tables["fit"]
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None
