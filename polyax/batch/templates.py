"""The list of models and their commented configs, read off the classes."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import docstring_parser
import tomli_w

from polyax import api
from polyax.batch import sources
from polyax.batch.config import FIT_KEYS
from polyax.models import NaiveBayes, to_spec
from polyax.models.topics import TopicModel
from polyax.priors.names import check_names
from polyax.priors.record import headline
from polyax.registry import REGISTRY

_PLACEHOLDERS = {"formula": "y ~ x", "group": "group"}
_TEMPLATE = """\
{headline}
# A prior is a number, which is fixed, or a table, which is learnt:
# {{ name = "Gamma", concentration = 1.0, rate = 4.0 }}

[model]
name = "{name}"
{model}

[data]
# A path is relative to this file. In its place, example names a bundled data set.
{file}
{readers}
# The share of rows to leave out of the fit, and score: 0.1 in a sweep, and otherwise 0.
# holdout =

[fit]
{fit}

# A job for each combination, and summary.csv.
# [sweep]
# "fit.seed" = [0, 1, 2]"""


def _descriptions(documented: Iterable[Any]) -> dict[str, str]:
    """Collect the parameters of some docstrings. The first to describe a name wins."""
    found: dict[str, str] = {}
    for each in documented:
        text = inspect.cleandoc(each.__doc__ or "")
        # What follows the list after a blank line is about no parameter in it.
        text = re.sub(r"(?s)(Parameters\n-+\n.*?)\n\n.*", r"\1", text)
        for entry in docstring_parser.parse(text, docstring_parser.Style.NUMPYDOC).params:
            for name in entry.arg_name.split(", "):
                found.setdefault(name, " ".join((entry.description or "").replace("`", "").split()))
    return found


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(x)}" for key, x in value.items()) + " }"
    return " ".join(tomli_w.dumps({"x": value}).removeprefix("x = ").split())


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 100, initial_indent="# ", subsequent_indent="# ")


def _entries(defaults: dict[str, Any], descriptions: dict[str, str]) -> Iterator[str]:
    """Give each key with its description. Only those that have no default are left active."""
    last = None
    for name, default in defaults.items():
        if (text := descriptions.get(name, "")) != last:
            yield from ["", *_comment(last := text)]
        if default is dataclasses.MISSING:
            yield f"{name} = {_toml(_PLACEHOLDERS.get(name, 10))}"
        else:
            yield f"# {name} =" + ("" if default is None else f" {_toml(to_spec(default))}")


def list_models() -> str:
    lines = [
        textwrap.fill(
            headline(cls), 100, initial_indent=f"{cls.__name__:28}", subsequent_indent=" " * 28
        )
        for cls in REGISTRY
    ]
    return "\n".join([*lines, "", "polyax init MODEL prints a config for any of them."])


def template(name: str) -> str:
    """Write a config for a model, with every key and what it means."""
    classes = {cls.__name__.lower(): cls for cls in REGISTRY}
    check_names([] if name.lower() in classes else [name], [x.__name__ for x in REGISTRY], "model")
    cls: Any = classes[name.lower()]
    given = {each.name: each.default for each in dataclasses.fields(cls) if each.init}
    model = {key: given[key] for key in inspect.signature(cls).parameters}
    options = inspect.signature(api.fit).parameters
    method = (
        f"One of {', '.join(REGISTRY[cls].methods)}; or a table of its settings, "
        'such as { name = "nuts", dense_mass = true }.'
    )
    about_fit = _descriptions([api.fit]) | {"method": method}
    _, *fit = _entries({x: options[x].default for x in FIT_KEYS}, about_fit)
    of_texts = issubclass(cls, TopicModel | NaiveBayes)
    readers = (f"For kind = {_toml(x)}: {', '.join(sources.keys(x))}." for x in sources.READERS)
    return _TEMPLATE.format(
        headline="\n".join(_comment(headline(cls))),
        name=cls.__name__,
        model="\n".join(_entries(model, _descriptions(cls.__mro__))),
        file='path = "documents.csv"\ntext = "text"' if of_texts else 'path = "data.csv"',
        readers="\n".join(line for text in readers for line in _comment(text)),
        fit="\n".join(fit),
    )
