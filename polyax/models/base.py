"""What every model provides."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, Self

from polyax.data.formula import parse
from polyax.data.names import with_names
from polyax.priors.record import Record

# The fields, of any model or family, that name a column or hold a formula.
_COLUMN_FIELDS = "column", "labels", "group", "trials", "offset", "exposure"
_FORMULA_FIELDS = "formula", "weights"


class Model(Record):
    """A frozen dataclass of sizes and priors, with a NumPyro program and no sampling code."""

    def _defaults(self) -> dict[str, Any]:
        """Give the defaults that do not depend on the data."""
        return {}

    def _with_defaults(self) -> Self:
        defaults = self._defaults().items()
        return self._with(**{name: x for name, x in defaults if getattr(self, name) is None})

    def respell(self, data: Any, others: Iterable = ()) -> Any:
        """Spell columns as this model and ``others`` do, where only case or spaces differ."""
        own = vars(getattr(self, "component", self)) | vars(self)
        names = [own.get(x) for x in _COLUMN_FIELDS] + [*(own.get("columns") or ()), *others]
        for formula in map(parse, (x for x in map(own.get, _FORMULA_FIELDS) if isinstance(x, str))):
            names += [*formula.responses, *formula.covariates]
        return with_names(data, [name for name in names if isinstance(name, str)])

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
