import numpy as np
import pandas as pd
import pytest
import xarray as xr

import polyax as px
from polyax.results import observed, storage
from tests.full_disk import full_disk


def test_a_loaded_fit_is_the_same_fit(fitted, planted, tmp_path):
    fitted.save(tmp_path / "new folder" / "fit.nc")
    loaded = px.load(tmp_path / "new folder" / "fit.nc")
    assert type(loaded) is type(fitted)
    assert loaded.tree.identical(fitted.tree)
    assert (loaded.model, loaded.settings, repr(loaded)) == (
        fitted.model,
        fitted.settings,
        repr(fitted),
    )
    assert (loaded.data.counts != planted.corpus.counts).nnz == 0
    assert loaded.data.vocabulary == planted.corpus.vocabulary
    assert loaded.perplexity(planted.corpus) == fitted.perplexity(planted.corpus)
    loaded.save(tmp_path / "new folder" / "fit.nc")
    assert px.load(tmp_path / "new folder" / "fit.nc").tree.identical(fitted.tree)


@pytest.mark.parametrize(
    "index",
    [["a", "a", "1"], pd.MultiIndex.from_arrays([[1, 1, 2], ["x", "y", "x"]], names=["m", "n"])],
)
def test_words_and_metadata_of_any_kind_survive(index, tmp_path):
    columns = {
        "text": ["nan", None, "中文"],
        "digits": ["007", "1", "2.0"],
        "number": [1e-300, np.nan, np.pi],
        7: [True, False, True],
        "date": np.array(["1490-01-08", "NaT", "2021-04-28"], "datetime64[s]"),
        "length": pd.to_timedelta([1, 2, 3], "h"),
        "level": pd.Categorical(["lo", "hi", "lo"], ["lo", "hi"], ordered=True),
        "nullable": pd.array([1, None, 3], "Int64"),
    }
    corpus = px.data.Corpus(np.eye(3), ["1", "nan", "año"], pd.DataFrame(columns, index))
    group = observed.corpus_to_group(corpus)
    storage.write(storage.build_tree({"data": group}, px.models.LDA(2), {}), tmp_path / "x.nc")
    loaded = observed.corpus_from_group(storage.read(tmp_path / "x.nc")["data"].to_dataset())
    pd.testing.assert_frame_equal(loaded.metadata, corpus.metadata, check_exact=True)
    assert loaded.vocabulary == corpus.vocabulary


def test_binned_metadata_keep_their_labels():
    columns = {
        "era": pd.cut([1, 5], [0, 2, 9]),
        "year": pd.period_range("2020", periods=2, freq="Y"),
    }
    corpus = px.data.Corpus(np.eye(2), metadata=pd.DataFrame(columns))
    kept = observed.corpus_from_group(observed.corpus_to_group(corpus)).metadata
    assert kept.to_numpy().tolist() == [["(0, 2]", "2020"], ["(2, 9]", "2021"]]


def test_a_full_disk_leaves_the_old_file(fitted, tmp_path):
    (tmp_path / "fit.nc").write_text("old")
    with pytest.raises(OSError, match=r"cannot write .*fit\.nc"), full_disk(20_000):
        fitted.save(tmp_path / "fit.nc")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "x.nc"
    with pytest.raises(FileNotFoundError):
        px.load(path)
    for attrs, message in [({}, "not one that polyax saved"), ({"polyax_format": 99}, "newer")]:
        xr.Dataset(attrs=attrs).to_netcdf(path, engine="h5netcdf")
        with pytest.raises(ValueError, match=message):
            px.load(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match="cut short"):
        px.load(path)
