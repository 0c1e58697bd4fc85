import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import polyax as px
from polyax.data import CountTable, as_count_table, read_table
from polyax.models import DMCounts, DMRegression, LogisticNormalCounts, from_spec, to_spec

CLEAN = "site,a,b,c,dose\nx,10,0,3,0.5\ny,2,7,41,1.5\nz,30,12,9,4\n"
FRAME = pd.DataFrame(
    {"site": [*"xyz"], "a": [10, 2, 30], "b": [0, 7, 12], "c": [3, 41, 9], "dose": [0.5, 1.5, 4]}
)


def test_a_row_of_missing_values_is_not_taken_for_a_blank_one(tmp_path):
    (tmp_path / "x.csv").write_text("a,b\n1,2\n,\nNA,NA\n")
    assert read_table(tmp_path / "x.csv").isna().sum(axis=1).tolist() == [0, 2]


def test_every_form_of_table_gives_the_same_counts():
    expected = FRAME[[*"abc"]]
    forms = [
        DMRegression("~ log(dose)").read(FRAME),
        DMRegression("a + b + c ~ 1").read(FRAME),
        DMCounts(columns=expected.columns).read(FRAME),
        as_count_table(px.data.Corpus(sparse.csr_array(expected), [*"abc"])),
        CountTable(expected, covariates=FRAME[["dose"]][::-1]),
    ]
    for table in forms:
        assert (table.counts.toarray() == expected.to_numpy()).all()
        assert list(table.categories) == [*"abc"]
    assert list(forms[0].covariates.index) == [*"xyz"]
    with pytest.raises(ValueError, match="no row named 'z'"):
        CountTable(expected.set_axis([*"xyz"]), covariates=FRAME.set_axis([*"xyw"]))
    assert list(forms[-1].covariates["dose"]) == list(FRAME["dose"])


COUNTS = FRAME.drop(columns="dose")


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (DMCounts(), FRAME, r"row 0 \(x\), column 'dose' is not a whole number"),
        (DMCounts(), COUNTS.assign(b=[0, None, 1]), r"row 1 \(y\), column 'b' is missing"),
        (DMCounts(), COUNTS.assign(b=["0", "7", "l2"]), r"row 2 \(z\), column 'b' holds the text"),
        (DMCounts(), COUNTS.assign(n=[13, 50, 51]), "'n' is the total"),
        (DMCounts(), np.array([[1], [2]]), "two categories"),
        (DMCounts(), [[0, 0]], "every count is 0"),
        (DMCounts(), [[2e9, 2e9]], "at most"),
        (DMCounts(), pd.DataFrame({"id": range(6), "a": 1, "b": 0}), "row numbers"),
        (DMCounts(columns=["a", "d"]), FRAME, "no column 'd'"),
        (DMCounts(concentration=[1, 2]), COUNTS, "one value or 3"),
        (DMRegression("a + b ~ does"), FRAME, "did you mean 'dose'"),
        (DMRegression("~ dose"), FRAME.assign(dose=[1, None, 2]), r"row 1 \(y\), column 'dose'"),
        (DMRegression("~ dose"), FRAME.assign(dose=["0,5", "1,5", "4"]), "holds the text '0,5'"),
        (DMRegression("~ log(dose)"), FRAME.assign(dose=[1, 0, 2]), r"row 1 \(y\), column 'log"),
        (DMRegression("~ dose"), FRAME.assign(dose="high"), "same in every row"),
        (DMRegression("~ dose"), FRAME.assign(dose=["low", "high", "Low"]), "'low', 'Low'"),
        (
            DMRegression("~ dose"),
            FRAME.assign(Dose=1).rename(columns={"dose": "DOSE"}),
            "could mean",
        ),
        (DMCounts(), COUNTS.assign(SampleID=[107, 33, 2090]), "'SampleID' looks like ids"),
        (DMCounts(), COUNTS.assign(Age=[30, 41, 30]), "'Age' looks like a covariate"),
        (DMCounts(), COUNTS.assign(Total=[14, 55, 60]), "'Total' looks like the total"),
        (DMRegression("~ dose", reference="A"), FRAME, "did you mean 'a'"),
        (LogisticNormalCounts(), np.ones((1, 1001)), "at most 1,000 categories"),
    ],
)
def test_bad_data_are_refused_with_the_cause_and_place(model, data, message):
    with pytest.raises(ValueError, match=message):
        px.fit(model, data)


@pytest.mark.parametrize(
    "formula",
    [
        "~ open('x', 'w')",
        "~ I(a.__class__)",
        "~ {[x for x in a]}",
        "~ np.load(a)",
        "~ I(a[0])",
        "~ 0 + a",
        "~ a | b",
        "log(a) + b ~ c",
        "~ (a",
    ],
)
def test_a_formula_that_could_run_code_or_has_no_meaning_here_is_refused(formula):
    with pytest.raises(ValueError, match=r"formula|transform|may use only|left side"):
        from_spec({"name": "DMRegression", "formula": formula})


def test_formulas_take_odd_names_and_levels_and_ignore_units():
    frame = FRAME.rename(columns={"dose": "dose (mg)"})
    model = DMRegression("~ log(`dose (mg)`) + C(site, contr.treatment('y'))", columns=[*"abc"])
    assert from_spec(to_spec(model)) == model
    assert [term[-5:] for term in model.design(frame).terms[2:]] == ["[T.x]", "[T.z]"]
    near, far = (
        DMRegression("~ dose").design(FRAME.assign(dose=FRAME["dose"] * k + 1e3 * k))
        for k in (1, 1e6)
    )
    np.testing.assert_allclose(near.distinct, far.distinct)
