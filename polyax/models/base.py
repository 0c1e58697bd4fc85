"""What every model provides."""

from abc import abstractmethod
from typing import Any, Self

from polyax.priors.record import Record


class Model(Record):
    """A frozen dataclass of sizes and priors, with a NumPyro program and no sampling code."""

    def _defaults(self) -> dict[str, Any]:
        """Give the defaults that do not depend on the data."""
        return {}

    def _with_defaults(self) -> Self:
        defaults = self._defaults().items()
        return self._with(**{name: x for name, x in defaults if getattr(self, name) is None})

    @abstractmethod
    def read(self, data: Any) -> Any:
        """Check the user's data, and put them in the one form that this model's code uses."""

    @abstractmethod
    def resolve(self, data: Any) -> Self:
        """Give this model with every default filled in, checked against the data."""

    @abstractmethod
    def arguments(self, data: Any) -> dict[str, Any]:
        """Give the keyword arguments of `program`."""

    def in_data_units(self, data: Any, draws: dict[str, Any]) -> dict[str, Any]:
        """Convert what a sampler records, if it works in other units."""
        return draws

    @abstractmethod
    def program(self, *args: Any, **kwargs: Any) -> None:
        """The NumPyro model, with labels summed out. Without observations it simulates them."""
