import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import polyax as px
from polyax.data import Corpus, as_corpus

COUNTS = np.array([[2, 0, 1], [0, 0, 0], [0, 0, 4]])
FORMS = [
    np.array,
    sparse.csr_matrix,
    sparse.csc_array,
    sparse.coo_array,
    sparse.lil_array,
    pd.DataFrame,
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_every_form_of_matrix_gives_the_same_corpus(form, dtype):
    corpus = as_corpus(form(COUNTS.astype(dtype)))
    assert (corpus.counts.toarray() == COUNTS).all()
    assert (corpus.lengths.tolist(), corpus.vocabulary) == ([3, 0, 4], None)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("value", "fault"),
    [(-1, "negative"), (0.5, "not a whole"), (np.nan, "missing"), (np.inf, "not a whole")],
)
def test_a_bad_count_is_named_with_its_place(form, value, fault):
    counts = COUNTS.astype(float)
    counts[2, 1] = value
    with pytest.raises(ValueError, match=f"row 2, column 1 .* is {fault}"):
        as_corpus(form(counts))


def test_masked_and_nullable_entries_are_missing():
    with pytest.raises(ValueError, match=r"row 2, column 2 .* missing"):
        as_corpus(np.ma.masked_equal(COUNTS, 4))
    with pytest.raises(ValueError, match=r"row 1, column 0 .*'war'.* missing"):
        as_corpus(pd.DataFrame({"war": [1, None]}, dtype="Int64"))


def test_repeated_entries_are_checked_one_by_one_and_added_without_overflow():
    place = ([0, 0], [0, 0])
    assert Corpus(sparse.coo_array((np.uint8([200, 200]), place))).num_tokens == 400
    with pytest.raises(ValueError, match="negative"):
        Corpus(sparse.coo_array(([3, -1], place)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["some text", "more"],), "matrix of numbers"),
        (([1, 2],), "not of shape"),
        ((np.zeros((0, 3)),), "not of shape"),
        ((COUNTS, ["a", "b"]), "2 words for 3 columns"),
        ((COUNTS, ["a", "b", "a"]), "'a' 2 times"),
        ((COUNTS, None, pd.DataFrame({"x": [1]})), "1 rows for 3 documents"),
        (([[3e9]],), "at most 2,000,000,000 tokens"),
        ((sparse.coo_array((10**12, 5)),), "at most 100,000,000 documents"),
    ],
)
def test_other_bad_input_is_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Corpus(*arguments)


def test_a_frame_gives_words_and_ids_and_selection_keeps_them():
    corpus = as_corpus(pd.DataFrame(COUNTS, ["x", "y", "z"], ["a", "b", "c"]))[[2, 0]]
    assert (corpus.vocabulary, list(corpus.metadata.index)) == (("a", "b", "c"), ["z", "x"])
    assert corpus.lengths.tolist() == [4, 3]


def test_splitting_loses_no_token(planted):
    rest, held_out = planted.corpus.split_tokens(0.2)
    assert (rest.counts + held_out.counts != planted.corpus.counts).nnz == 0
    assert held_out.num_tokens / planted.corpus.num_tokens == pytest.approx(0.2, abs=0.012)


def test_the_example_has_counts_with_years_and_parties():
    corpus = px.data.load_example("sotu")
    assert corpus.metadata["year"].agg(["min", "max"]).tolist() == [1790, 2021]
    assert not corpus.metadata.isna().any(axis=None)
    slavery = corpus.counts[:, [corpus.words.get_loc("slavery")]].toarray().ravel()
    assert 1850 < np.median(np.repeat(corpus.metadata["year"].to_numpy(), slavery)) < 1870
    with pytest.raises(ValueError, match=r"choose from \['sotu', "):
        px.data.load_example("ap")
