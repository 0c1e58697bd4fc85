"""The base of models and component families."""

import inspect
from abc import ABC
from dataclasses import field, fields
from functools import partial
from typing import Any, Self

import jax

from polyax.priors.hyperparameters import traced
from polyax.priors.spec import register, to_spec


def prior(default: Any = None, *, kw_only: bool = True) -> Any:
    """Declare a field that is traced under `jax.jit`, so that no new value recompiles."""
    return field(default=default, kw_only=kw_only, metadata={"traced": True})


def _flatten(record: Any) -> tuple[list[dict], tuple]:
    names = [each.name for each in fields(record) if each.metadata.get("traced")]
    static = tuple(sorted((name, x) for name, x in vars(record).items() if name not in names))
    return [{name: getattr(record, name) for name in names}], static


def _unflatten(cls: type, static: tuple, children: list[dict]) -> Any:
    # The checks of __post_init__ need concrete values, and were passed before.
    record: Any = object.__new__(cls)
    vars(record).update(static, **children[0])
    return record


class Record(ABC):  # noqa: B024 (its subclasses have the abstract methods)
    """A frozen dataclass of sizes and priors.

    Declare subclasses with ``@dataclass(frozen=True, eq=False, repr=False)``: fields may be arrays
    or distributions, so equality and printing go through `to_spec`. A record is a pytree whose
    leaves are its `prior` fields, and its other fields must be hashable.
    """

    def __init_subclass__(cls) -> None:
        register(cls)
        jax.tree_util.register_pytree_node(cls, _flatten, partial(_unflatten, cls))

    def _with(self, **changes: Any) -> Self:
        """Replace fields without checking them again, so that they may be traced."""
        return _unflatten(type(self), (), [vars(self) | changes])

    def as_argument(self) -> Self:
        """Give the record with every prior as float arrays, to pass to a compiled function."""
        return self._with(
            **{
                name: x.as_argument() if isinstance(x, Record) else traced(x)
                for name, x in _flatten(self)[0][0].items()
            }
        )

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and to_spec(self) == to_spec(other)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return describe(to_spec(self))


def describe(spec: Any) -> str:
    """Write a spec as the call that would build it, without its long arrays."""
    if isinstance(spec, dict) and isinstance(spec.get("name"), str):
        parts = (f"{key}={describe(value)}" for key, value in spec.items() if key != "name")
        return f"{spec['name']}({', '.join(parts)})"
    if isinstance(spec, list) and (len(spec) > 6 or any(isinstance(x, list) for x in spec)):
        return f"[{len(spec)} entries]"
    return repr(spec)


def headline(cls: type) -> str:
    """Give the first paragraph of a class's docstring, as one line of plain text."""
    first = inspect.cleandoc(cls.__doc__ or "").partition("\n\n")[0]
    return " ".join(first.replace("`", "").split())
