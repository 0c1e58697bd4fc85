import datetime

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from polyax.data.formula import Design
from polyax.results.observed import frame_from_variables, frame_to_variables

LEVELS = {
    "integers": pd.Categorical([1, 2, 3] * 2),
    "two integers": pd.Categorical([5, 2] * 3, [5, 2]),
    "fractions": pd.Categorical([0.1, 0.3, 0.7] * 2),
    "truth values": pd.Categorical([True, False] * 3, [True, False]),
    "texts": pd.Categorical([*"cab"] * 2, [*"cab"]),
}


def stored(frame):
    return frame_from_variables(xr.Dataset(frame_to_variables(frame, "row")))


@pytest.mark.parametrize("levels", LEVELS.values(), ids=LEVELS)
def test_levels_are_coded_alike_when_stored_and_when_given_as_plain_values(levels):
    frame = pd.DataFrame({"k": levels, "x": np.arange(6.0) ** 2})
    design = Design("~ k * x", frame)
    again = Design("~ k * x", stored(frame))
    assert list(again.terms) == list(design.terms)
    np.testing.assert_array_equal(again.matrix, design.matrix)
    plain = frame.assign(k=np.asarray(levels))
    np.testing.assert_allclose(again.standardise(plain[1:]), design.matrix[1:])


def test_truth_values_add_as_numbers_and_keep_their_logic():
    frame = pd.DataFrame({"a": [True, True, False], "b": [True, False, False]})
    assert Design("~ I(a + b)", frame).rows(frame)[:, 1].tolist() == [2, 1, 0]
    assert Design("~ I(a & ~b)", frame).rows(frame)[:, 1].tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("~ I(center(x) * center(x))", "repeats a transform"),
        ("~ center(`a b`) + a_b", "'a_b' would stand for two things"),
        ("~ Intercept + x", "'Intercept' would stand for two things"),
        ("~ scale(scale)", "'scale' would stand for two things"),
    ],
)
def test_a_formula_that_formulaic_would_misread_is_refused(formula, message):
    with pytest.raises(ValueError, match=message):
        Design(formula, pd.DataFrame())


def test_dates_of_arrow_and_times_with_a_zone_are_stored():
    day = pd.Series([datetime.date(2020, 2, 29)], dtype="date32[pyarrow]")
    frame = pd.DataFrame({"day": day, "time": pd.Timestamp("2020-01-01 10:00:00.123456Z")})
    assert stored(frame).iloc[0].tolist() == [pd.Timestamp("2020-02-29"), frame["time"][0]]
