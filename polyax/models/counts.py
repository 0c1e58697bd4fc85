"""What models of count tables share: which columns are counts, and the design."""

from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd

from polyax.data import CountTable, as_count_table
from polyax.data.formula import Design, parse
from polyax.data.tables import column_names
from polyax.models.base import Model
from polyax.priors.hyperparameters import check_scale
from polyax.priors.names import check_names
from polyax.priors.record import prior

# The samplers hold a few arrays with a cell for each distinct row of covariates and each category.
MAX_CELLS = 200_000_000


@dataclass(frozen=True, eq=False, repr=False)
class CountModel(Model):
    """A model of each row's counts, given its total."""

    columns: tuple[str, ...] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", column_names(self.columns))

    def read(self, data: Any) -> CountTable:
        return as_count_table(data, self.columns)

    def resolve(self, data: Any) -> Self:
        table = self.read(data)
        if table.counts.nnz == 0:
            raise ValueError("the table is empty: every count is 0")
        return self._with(columns=tuple(table.categories.tolist()))


@dataclass(frozen=True, eq=False, repr=False)
class CountRegression(CountModel):
    """A count model with covariates."""

    formula: str = "~ 1"
    effect_scale: Any = prior()
    intercept_scale: float = prior(3.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.formula, str):
            raise TypeError(f"formula must be text such as '~ group', not {self.formula!r:.60}")
        responses = parse(self.formula).responses
        if responses and self.columns not in (None, responses):
            raise ValueError(
                "name the counts in columns or on the left of the formula, not in both"
            )
        if self.effect_scale is None:
            object.__setattr__(self, "effect_scale", self._default_effect_scale())
        check_scale("effect_scale", self.effect_scale)
        check_scale("intercept_scale", self.intercept_scale)

    def _default_effect_scale(self) -> float:
        return 2.0

    def read(self, data: Any) -> CountTable:
        formula = parse(self.formula)
        if isinstance(data, pd.DataFrame):
            check_names(sorted(formula.covariates), data.columns, f"column in {self.formula!r}:")
        return as_count_table(data, self.columns or formula.responses or None, formula.covariates)

    def design(self, data: Any) -> Design:
        """Give the formula's standardised matrix on these data."""
        table = self.read(data)
        design = Design(self.formula, table.covariates)
        if max(design.distinct.shape) * table.shape[1] > MAX_CELLS:
            raise ValueError(
                f"{table} is too large for {self.formula!r}: distinct rows of covariates times "
                f"categories may be at most {MAX_CELLS:,}"
            )
        return design

    def _design_arguments(self, table: CountTable) -> dict[str, Any]:
        """Give the arguments that every regression's program takes."""
        design = self.design(table)
        return {
            "totals": table.totals,
            "design": design.distinct,
            "groups": design.groups,
            "num_categories": table.shape[1],
        }
