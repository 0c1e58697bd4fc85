import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

import polyax as px
from polyax.data import as_count_table, as_number_table, read_counts, read_table

CLEAN = "site,a,b,c,dose\nx,10,0,3,0.5\ny,2,7,41,1.5\nz,3000,12,9,4\n"
FRAME = pd.DataFrame(
    {"site": [*"xyz"], "a": [10, 2, 3000], "b": [0, 7, 12], "c": [3, 41, 9], "dose": [0.5, 1.5, 4]}
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def write(tmp_path):
    def write(text, name="x.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        GERMAN,
        GERMAN.replace("3000", "3.000"),
        GERMAN.replace(";", "\t"),
        "sep=;\n" + GERMAN,
        CLEAN.replace("3000", '"3,000"'),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\n" + CLEAN.replace("\n", ",\n") + ",,,,,\n\n",
        "My counts\n\n" + CLEAN,
        "\ufeffCounts, by site;;;;\r\n;;;;\r\n" + GERMAN.replace("\ny", "\n;;;;\ny"),
    ],
)
def test_a_file_as_spreadsheets_save_it_gives_the_same_table(text, write):
    pd.testing.assert_frame_equal(read_table(write(text)), FRAME)


def test_other_kinds_of_file_give_the_same_table(write, tmp_path):
    FRAME.to_parquet(tmp_path / "x.parquet")
    FRAME.to_json(tmp_path / "x.jsonl", orient="records", lines=True)
    FRAME.to_excel(tmp_path / "x.xlsx", index=False, startrow=2, startcol=1)
    book = openpyxl.load_workbook(tmp_path / "x.xlsx")
    book.active["A1"] = "My counts"
    book.save(tmp_path / "x.xlsx")
    (tmp_path / "x.csv.gz").write_bytes(gzip.compress(GERMAN.encode()))
    for name in ("x.parquet", "x.jsonl", "x.xlsx", "x.csv.gz"):
        pd.testing.assert_frame_equal(read_table(tmp_path / name), FRAME)
    pd.testing.assert_frame_equal(
        read_table(write(CLEAN, encoding="utf-16"), encoding="utf-16"), FRAME
    )
    book.create_sheet("notes")["XFD1048576"] = book["notes"]["A1"] = "far"
    book.save(tmp_path / "x.xlsx")
    with pytest.raises(ValueError, match=r"sheets \['Sheet1', 'notes'\]"):
        read_table(tmp_path / "x.xlsx")
    with pytest.raises(ValueError, match="17,179,869,184 cells; the limit"):
        read_table(tmp_path / "x.xlsx", sheet="notes")


def test_one_column_may_have_decimal_commas(write):
    assert read_table(write("mass\n1,5\n2\n3,25\n"))["mass"].tolist() == [1.5, 2, 3.25]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("é\n1", "encoding='cp1252'"),
        ("a;b\n1.000;2\n3;4\n", "'1.000' could be a fraction or thousands.*decimal="),
        ("a\tb\n1,234\t2\n", "decimal="),
        ("a,b,a\n1,2,3\n", "two columns are named 'a'"),
        ("0.5,1.5\n1,2\n", "Add a header"),
        ("a,,b\n1,2,3\n", "header=3"),
        ('p\ttext\nD\t"We, he said\nR\tTax\nD\tHe said "no" to war\n', "line 2 starts with a quot"),
        ("a,b\n1,2\n1,2\n1,2,3\n", "line 4"),
        ("4,0,7\n1,2,3\n", "header=1"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause_and_the_setting(text, message, write):
    with pytest.raises(ValueError, match=rf"x\.csv: .*{message}"):
        read_table(write(text, encoding="latin-1"))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, {}),
        (
            "Site,a,b,c,Total\nx,10,0,3,13\ny,2,7,41,50\nz,3000,12,9,3021\nTOTAL,3012,19,53,3084\n",
            {},
        ),
        (
            "#OTU ID\tx\ty\tz\tlineage\na\t10\t2\t3000\tp\nb\t0\t7\t12\tq\nc\t3\t41\t9\tp\n",
            {"transpose": True},
        ),
        ("x,y,z\na,10,2,3000\nb,0,7,12\nc,3,41,9\n", {"covariates": FRAME[["site", "dose"]][::-1]}),
        (
            FRAME.melt(["site", "dose"]).query("value > 0").to_csv(index=False),
            {"long": ["Site", "variable", "value"]},
        ),
    ],
    ids=["wide", "totals", "transposed", "as R writes it", "long"],
)
def test_counts_in_any_layout_give_one_table(text, options, write):
    table = read_counts(write(text), **options)
    assert (list(table.covariates.index), list(table.categories)) == ([*"xyz"], [*"abc"])
    assert table.counts.toarray().tolist() == FRAME[[*"abc"]].to_numpy().tolist()
    if "dose" in text or "covariates" in options:
        assert table.covariates["dose"].tolist() == [0.5, 1.5, 4]


@pytest.mark.parametrize(
    ("counts", "covariates"),
    [
        ("sample,a,b\n13,5,9\n11,7,2\n", "mouse,arm\n11,drug\n12,drug\n13,control\n"),
        ("mouse,a,b\n13,5,9\n11,7,2\n", "arm,Mouse\ndrug,11\ncontrol,13\n"),
        (",sample,a,b\n1,S1,5,9\n2,S2,7,2\n", ",sample,arm\n1,S2,drug\n2,S1,control\n"),
        ("OTU,taxid,002,001\na,562,5,7\nb,1280,9,2\n", "id,arm\n001,drug\n002,control\n"),
        (
            '"a" "b"\n"s1" 5 9\n"s2" 7 2\n',
            "id\tage\tarm\n#q2:types\tnumeric\ttext\nS2\t3\tdrug\nS1\t4\tcontrol\n",
        ),
        (
            "site,subject_id,smoker,depth,a,b\nx,101,True,14,5,9\ny,101,False,9,7,2\n",
            "site,arm\ny,drug\nx,control\n",
        ),
    ],
)
def test_covariates_go_to_their_samples_by_name_and_only_counts_are_counts(
    counts, covariates, write
):
    table = read_counts(write(counts), covariates=write(covariates, "beside.csv"))
    assert (list(table.categories), table.counts.toarray().tolist()) == (
        ["a", "b"],
        [[5, 9], [7, 2]],
    )
    assert table.covariates["arm"].tolist() == ["control", "drug"]
    with pytest.raises(ValueError, match=r"covariates need one row named|the counts do not"):
        read_counts(
            write(counts),
            covariates=write("id,arm\np,drug\nq,control\n", "beside.csv"),
            transpose="OTU" in counts,
        )


def test_a_first_column_of_counts_does_not_name_the_rows(write):
    assert read_counts(write("taxon_1,taxon_2\n5,1\n7,0\n")).counts.toarray().tolist() == [
        [5, 1],
        [7, 0],
    ]


def test_ids_and_covariates_among_counts_are_not_modelled(write):
    table = read_counts(write("sample_id,Age,a,b\n107,30,1,2\n33,41,3,4\n"))
    model = px.models.DMRegression("~ age")
    read = model.read(model.respell(table))
    assert (list(read.covariates.index), list(read.categories)) == (["107", "33"], ["a", "b"])
    assert read.covariates["age"].tolist() == [30, 41]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("OTU,x,y\na,1,2\nb,3,4\n", "transpose=True"),
        (",x,y\nASV_1,1,2\nASV_2,3,4\n", "transpose=True"),
        ("Kingdom,OTU,x,y\nB,a,1,2\nB,b,3,4\n", "transpose=True"),
        ("site,a,b,c\nx,1,-,1\ny,3,-,2\nz,1,40,3\n", "holds the text '-'"),
        ("site,a,b\nx,1,2\ny,3,4\nAverage,2,3\n", "last row"),
        ("sample,taxon,n\nx,a,1\nx,b,2\n", "long="),
        ("site,a,b\nx,1,2\ny,3,l\nz,1,1\n", "holds the text 'l'"),
    ],
)
def test_doubtful_counts_are_refused(text, message, write):
    with pytest.raises(ValueError, match=message):
        read_counts(write(text))


def test_a_repeated_name_is_refused_for_a_category_and_is_a_covariate_of_a_sample(write):
    with pytest.raises(ValueError, match="two rows are named 'other'"):
        read_counts(write("Genus,x,y\nother,1,2\nother,3,4\n"), transpose=True)
    assert list(read_counts(write("subject,x,y\n7,1,2\n7,3,4\n")).categories) == ["x", "y"]


def test_a_row_of_totals_is_not_taken_for_data(write):
    table = read_table(write(CLEAN + "Total,3012,19,53,6\n"))
    with pytest.raises(ValueError, match="'Total', is the total"):
        px.models.GPRegression("a ~ dose").read(table)


class AnnData:
    """What polyax reads of the class of that name."""

    X, obs, var_names = (
        np.array([[1.0, 2], [0, 5]]),
        pd.DataFrame({"n": [7, 9]}, [*"pq"]),
        pd.Index([*"ab"]),
    )

    def to_df(self):
        return pd.DataFrame(self.X, self.obs.index, self.var_names)


def test_anndata_keeps_its_names_and_its_observations_stay_covariates():
    corpus, counts, numbers = (
        read(AnnData()) for read in (px.data.as_corpus, as_count_table, as_number_table)
    )
    assert list(corpus.words) == list(counts.categories) == list(numbers.columns) == [*"ab"]
    assert all(
        x.equals(AnnData.obs) for x in (corpus.metadata, counts.covariates, numbers.covariates)
    )
