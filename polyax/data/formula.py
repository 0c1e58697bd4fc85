"""Formulas, and the standardised design matrices that they make."""

import ast
import math
import re
import warnings
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from polyax.data.cells import check_complete, check_not_mistyped, check_spelling, check_unseen
from polyax.data.tables import as_stored, is_numeric
from polyax.priors.names import check_names

# formulaic evaluates Python, and a saved fit holds its formula. So only these may be called.
TRANSFORMS = (
    *("C", "I", "bs", "center", "contr.sum", "contr.treatment", "exp", "log", "log10", "log2"),
    *("np.exp", "np.log", "np.log10", "np.log1p", "np.log2", "np.sqrt", "poly", "scale"),
)
MAX_TERMS, MAX_NUMBERS = 2000, 500_000_000
# These learn from the fitted rows what they do to others.
_LEARNING = "bs", "center", "poly", "scale"
# The column that C(...) treats as levels.
_CODED = r"\bC\(\s*`?([^`,)]*)"
_LOGICAL = ast.BitAnd, ast.BitOr, ast.BitXor, ast.Invert
_PLAIN = (ast.Name, ast.Constant, ast.BinOp, ast.UnaryOp, ast.Compare, ast.List, ast.keyword)


def _columns_in(node: ast.AST, formula: str) -> set[str]:
    """Give the names that an expression reads, and refuse one that could do anything else."""
    if isinstance(node, ast.Call):
        check_names([ast.unparse(node.func)], TRANSFORMS, f"transform in {formula!r}:")
        children = [*node.args, *node.keywords]
    elif isinstance(node, ast.Attribute) and ast.unparse(node) in TRANSFORMS:
        return set()
    elif isinstance(node, (*_PLAIN, ast.operator, ast.unaryop, ast.cmpop, ast.expr_context)):
        children = list(ast.iter_child_nodes(node))  # type: ignore[arg-type]
    else:
        raise ValueError(
            f"{formula!r} may use only columns, arithmetic and {', '.join(TRANSFORMS)}"
        )
    own = {node.id} if isinstance(node, ast.Name) else set()
    return own.union(*(_columns_in(child, formula) for child in children))


def _check_no_clash(formula: str, columns: set[str], inside: set[str], called: set[str]) -> None:
    """formulaic keeps columns, transforms and its stand-ins for quoted names in one place."""
    stand_ins = [re.sub(r"\W", "_", name) for name in inside if not name.isidentifier()]
    repeated = {name for name in stand_ins if stand_ins.count(name) > 1}
    if clashes := sorted(columns & {"Intercept", *called, *stand_ins} | repeated):
        raise ValueError(
            f"in {formula!r}, the name {clashes[0]!r} would stand for two things. Rename the column"
        )


class Formula(NamedTuple):
    """A parsed formula: the columns on its left, its right side, and the columns that reads."""

    responses: tuple[str, ...]
    terms: Any
    covariates: frozenset[str]
    # Those covariates that are used bare, so that their type decides how they are coded.
    bare: frozenset[str]
    # Those under &, |, ^ or ~. Any other truth values are numbers, or + would mean "or".
    logical: frozenset[str]


@cache
def parse(formula: str) -> Formula:
    """Check a formula without evaluating any of it."""
    import formulaic

    try:
        parsed: Any = formulaic.Formula(formula)
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"cannot read the formula {formula!r}: {reason}") from None
    left, right = getattr(parsed, "lhs", ()), getattr(parsed, "rhs", parsed)
    if not isinstance(right, formulaic.SimpleFormula):
        raise ValueError(
            f"the formula {formula!r} must be one sum of terms, with no '|'. Models "
            "with groups take group='column'"
        )
    if "1" not in right:
        raise ValueError(f"the formula {formula!r} needs its intercept: remove '0 +' or '- 1'")
    if any(len(t.factors) > 1 or t.factors[0].eval_method.value != "lookup" for t in left):
        raise ValueError(f"the left side of {formula!r} must be column names joined by '+'")
    bare, inside, called, logical = set(), set(), set(), set()
    for factor in (factor for term in right for factor in term.factors):
        if factor.eval_method.value == "lookup":
            bare.add(factor.expr)
        elif factor.eval_method.value == "python":
            quoted = {f"_{i}_": x for i, x in enumerate(re.findall("`([^`]*)`", factor.expr))}
            names = iter(quoted)
            code = re.sub("`[^`]*`", lambda _: next(names), factor.expr)  # noqa: B023
            if quoted and re.search(r"""['"#]""", code.partition(list(quoted)[-1])[0]):
                raise ValueError(f"in {formula!r}, put names in backticks before any quoted text")
            tree = ast.parse(code, mode="eval").body
            inside |= {quoted.get(name, name) for name in _columns_in(tree, formula)}
            for node in (x for x in ast.walk(tree) if isinstance(getattr(x, "op", None), _LOGICAL)):
                operands = (x.id for x in ast.iter_child_nodes(node) if isinstance(x, ast.Name))
                logical |= {quoted.get(name, name) for name in operands}
            calls = [x for x in ast.walk(tree) if isinstance(x, ast.Call)]
            called |= {ast.unparse(x.func) for x in calls}
            learning = [ast.unparse(x) for x in calls if ast.unparse(x.func) in _LEARNING]
            if len(set(learning)) < len(learning):
                raise ValueError(
                    f"{factor.expr!r} repeats a transform, and formulaic would remember only one "
                    "for new rows. Use it once, as in 'I(center(x)**2)'"
                )
    _check_no_clash(formula, bare | inside, inside, called)
    responses = tuple(term.factors[0].expr for term in left)
    return Formula(responses, right, frozenset(bare | inside), frozenset(bare), frozenset(logical))


def _plain(column: pd.Series, coded: bool, logical: bool) -> Any:
    """Give formulaic only what it reads rightly: text, categories, and numbers that cannot wrap."""
    if column.dtype.kind in "mM" and not coded:
        raise TypeError(f"column {column.name!r} holds dates or durations. Give it as numbers")
    column = as_stored(column)
    if column.dtype == "category":
        return column.cat.remove_unused_categories().array
    if column.dtype.kind in "iuf" or (column.dtype.kind == "b" and not (coded or logical)):
        return column.to_numpy(float if column.dtype.kind == "f" or not coded else np.int64)
    return column.to_numpy(bool if column.dtype.kind == "b" else object)


def _check_size(formula: str, rows: int, terms: float) -> None:
    if terms > MAX_TERMS or rows * terms > MAX_NUMBERS:
        raise ValueError(
            f"{formula!r} makes about {terms:,.0f} terms on {rows:,} rows. The limits are "
            f"{MAX_TERMS:,} terms, and {MAX_NUMBERS:,} numbers. A column of many levels may suit "
            "a model's group"
        )


class Design:
    """A formula's matrix on some rows, centred and scaled so that one prior suits every term.

    A term that takes only the values 0 and 1 keeps its scale. Any other is divided by twice its
    standard deviation, which makes the two alike (Gelman 2008). The intercept comes first.
    """

    matrix: Float[np.ndarray, "row term"]
    is_indicator: Bool[np.ndarray, " term"]

    def __init__(self, formula: str, table: pd.DataFrame) -> None:
        self.formula, self._spec = formula, parse(formula).terms
        raw = self._evaluate(table)
        self._spec, self.terms = raw.model_spec, pd.Index(list(raw.columns), name="term")
        _check_size(formula, len(table), len(self.terms))
        values = raw.to_numpy(float)
        constant = self.terms[1:][np.ptp(values[:, 1:], axis=0) == 0]
        single = [name for name in parse(formula).covariates if table[name].nunique() < 2]
        if len(constant) or single:
            raise ValueError(
                f"{[*single, *constant][0]!r} is the same in every row, so it can have no effect"
            )
        self.is_indicator = np.asarray(((values == 0) | (values == 1)).all(axis=0))
        self.centre = np.r_[0, values[:, 1:].mean(axis=0)]
        self.scale = np.where(self.is_indicator, 1, 2 * values.std(axis=0))
        self.matrix = (values - self.centre) / self.scale

    @cached_property
    def _unique(self) -> tuple[np.ndarray, np.ndarray]:
        distinct, groups = np.unique(self.matrix, axis=0, return_inverse=True)
        return distinct, groups.ravel().astype(np.int32)

    @property
    def distinct(self) -> Float[np.ndarray, "group term"]:
        """The distinct rows of `matrix`."""
        return self._unique[0]

    @property
    def groups(self) -> Int[np.ndarray, " row"]:
        """Which of `distinct` each row is."""
        return self._unique[1]

    def _evaluate(self, table: pd.DataFrame) -> Any:
        from formulaic import errors

        _, _, covariates, bare, logical = parse(self.formula)
        check_names(sorted(covariates), map(str, table.columns), f"column in {self.formula!r}:")
        check_not_mistyped(table, bare)
        check_spelling(table, bare)
        check_complete(table, covariates)
        coded = set(re.findall(_CODED, self.formula))
        used = pd.DataFrame(
            {
                name: _plain(table[name], name in coded, name in logical)
                for name in sorted(covariates)
            },
            table.index,
        )
        self._match_levels(used, coded)
        used = used.reset_index(drop=True)
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("error", errors.DataMismatchWarning)
                matrix = self._spec.get_model_matrix(used, na_action="ignore")
        except (errors.FormulaicError, errors.DataMismatchWarning) as error:
            cause = f": {error.__cause__}" if error.__cause__ else ""
            reason = str(error).split(". ")[0] + cause
            raise ValueError(f"cannot apply {self.formula!r}: {reason}") from None
        check_complete(pd.DataFrame(matrix).set_axis(table.index), matrix.columns)
        return matrix

    def _match_levels(self, table: pd.DataFrame, coded: set[str]) -> None:
        """Refuse too many levels in the fitted rows. Give other rows those levels, and no more."""

        def column(expression: str) -> str:
            return [*re.findall(_CODED, expression), expression][0]

        if hasattr(self._spec, "encoder_state"):
            for expression, (_, state) in self._spec.encoder_state.items():
                if "categories" in state and column(expression) in table:
                    check_unseen(table, column(expression), state["categories"])
                if "categories" in state and expression in table:
                    # formulaic would copy plain numbers into each level's column.
                    table[expression] = pd.Categorical(table[expression], state["categories"])
            return
        sizes = {
            name: x.nunique() - 1 for name, x in table.items() if name in coded or not is_numeric(x)
        }
        terms = (
            math.prod(sizes.get(column(x.expr), 1) for x in term.factors) for term in self._spec
        )
        _check_size(self.formula, len(table), sum(terms))

    @property
    def places(self) -> dict[str, list[int]]:
        """The columns that each of the formula's terms became."""
        return {str(term): columns for term, columns in self._spec.term_indices.items()}

    @property
    def mean_row(self) -> Float[np.ndarray, " term"]:
        return np.r_[1, self.centre[1:]]

    def rows(self, table: pd.DataFrame) -> Float[np.ndarray, "row term"]:
        """Give the matrix of new rows, in the data's own units and with the same coding."""
        return self._evaluate(table).to_numpy(float)

    def standardise(self, table: pd.DataFrame) -> Float[np.ndarray, "row term"]:
        """Give new rows as they would stand in `matrix`."""
        return (self.rows(table) - self.centre) / self.scale

    def in_data_units(
        self, coefficients: Float[np.ndarray, "... term outcome"]
    ) -> Float[np.ndarray, "... term outcome"]:
        """Convert coefficients of the standardised matrix."""
        raw = coefficients / self.scale[:, None]
        raw[..., 0, :] -= self.centre @ raw
        return raw
