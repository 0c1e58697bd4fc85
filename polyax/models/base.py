"""What every model provides."""

from abc import ABC, abstractmethod
from typing import Any, Self

from polyax.models.spec import register, to_spec


class Model(ABC):
    """A frozen dataclass of sizes and priors, with a NumPyro program and no sampling code.

    Declare subclasses with ``@dataclass(frozen=True, eq=False, repr=False)``: fields may be arrays
    or distributions, so equality and printing go through `to_spec`.
    """

    def __init_subclass__(cls) -> None:
        register(cls)

    @abstractmethod
    def read(self, data: Any) -> Any:
        """Check the user's data, and put them in the one form that this model's code uses."""

    @abstractmethod
    def resolve(self, data: Any) -> Self:
        """Give this model with every default filled in, checked against the data."""

    @abstractmethod
    def arguments(self, data: Any) -> dict[str, Any]:
        """Give the keyword arguments of `program`."""

    @abstractmethod
    def program(self, *args: Any, **kwargs: Any) -> None:
        """The NumPyro model, with labels summed out. Without observations it simulates them."""

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and to_spec(self) == to_spec(other)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return _describe(to_spec(self))


def _describe(spec: Any) -> str:
    if isinstance(spec, dict):
        parts = (f"{key}={_describe(value)}" for key, value in spec.items() if key != "name")
        return f"{spec['name']}({', '.join(parts)})"
    if isinstance(spec, list) and (len(spec) > 6 or any(isinstance(x, list) for x in spec)):
        return f"[{len(spec)} entries]"
    return repr(spec)
