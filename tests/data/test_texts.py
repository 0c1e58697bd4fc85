import pandas as pd
import pytest

from polyax.data import as_corpus, from_gensim, from_texts, read_corpus, read_texts

TEXTS = ['The war, the "WAR"; we don\'t\nwant it.', "", "Cafe\u0301 &amp; café: 和平, हिन्दी 1999"]
WORDS = ("café", "want", "war", "हिन्दी", "和", "平")
COUNTS = [[0, 1, 2, 0, 0, 0], [0] * 6, [2, 0, 0, 1, 1, 1]]
TABLE = pd.DataFrame({"year": [1, 2, 3], "Speech ": TEXTS})


def counted(corpus):
    return corpus.vocabulary, corpus.counts.toarray().tolist()


@pytest.mark.parametrize(
    "name", ["x.csv", "semicolons.csv", "x.jsonl", "x.parquet", "x.xlsx", "folder"]
)
def test_texts_from_any_source_give_the_same_counts_in_line_with_their_metadata(name, tmp_path):
    path, options = tmp_path / name, {}
    if name == "folder":
        path.mkdir()
        for i, text in enumerate(TEXTS):
            (path / f"d{i}.txt").write_text(text, encoding="utf-8-sig")
        options = {"metadata": pd.DataFrame({"name": ["d2", "d0", "d1"], "year": [3, 1, 2]})}
    elif path.suffix == ".csv":
        TABLE.to_csv(path, index=False, sep=";" if "semi" in name else ",")
    elif path.suffix == ".jsonl":
        TABLE.to_json(path, orient="records", lines=True)
    else:
        (TABLE.to_parquet if path.suffix == ".parquet" else TABLE.to_excel)(path, index=False)
    corpus = read_texts(path, **options)
    assert counted(corpus) == (WORDS, COUNTS)
    assert corpus.metadata["year"].tolist() == [1, 2, 3]
    assert corpus.metadata["excerpt"].iloc[0].startswith("The war")


def test_a_text_longer_than_the_sample_of_its_file_is_read(tmp_path):
    pd.DataFrame({"id": [1, 2], "text": ['war, "peace"; tax\n' * 300_000, "debt"]}).to_csv(
        tmp_path / "x.csv", index=False
    )
    assert read_texts(tmp_path / "x.csv", "TEXT").lengths.tolist() == [900_000, 1]


def test_pruning_and_stop_words_keep_every_document():
    texts = ["common rare", *["common usual"] * 50, *["common other"] * 50, None]
    assert from_texts(texts).vocabulary == ("usual",)
    corpus = from_texts(texts, stop_words=["Usual"], min_df=1, max_df=1.0)
    assert (corpus.vocabulary, len(corpus)) == (("common", "other", "rare"), 102)


def test_new_texts_are_split_as_the_fitted_ones_were():
    like = from_texts(["Big Tax", "Big war"], lowercase=False, max_ngram=2)
    new = as_corpus(["the Big war, a tax"], like=like)
    assert [
        word for word, n in zip(like.vocabulary, new.counts.toarray()[0], strict=True) if n
    ] == ["Big", "Big war", "war"]


def test_tokens_and_gensim_corpora_are_taken_as_they_are():
    expected = ("The", "a b"), [[0, 0], [2, 1]]
    assert counted(as_corpus([[], ["The", "a b", "The"]])) == expected
    assert counted(from_gensim(iter([[], [(0, 2), (1, 1.0)]]), {0: "The", 1: "a b"})) == expected
    assert counted(as_corpus([[], [(0, 2), (1, 1)]])) == (None, expected[1])
    with pytest.raises(ValueError, match="tf-idf"):
        as_corpus([[(0, 0.3)]])
    with pytest.raises(TypeError, match="document 1 should be text"):
        from_texts(["war", 7])


def test_svmlight_ids_are_never_shifted_on_a_guess(tmp_path):
    (path := tmp_path / "x.svm").write_text("-1 1:2 3:1 # a note\n1 2:5\n")
    corpus = read_corpus(path, [*"abc"])
    assert (corpus.counts.toarray().tolist(), corpus.metadata["label"].tolist()) == (
        [[2, 0, 1], [0, 5, 0]],
        [-1, 1],
    )
    with pytest.raises(ValueError, match="first_id=0"):
        read_corpus(path, [*"abcd"])
    assert read_corpus(path, [*"abcd"], first_id=0).counts.toarray()[0].tolist() == [0, 2, 0, 1]
    path.write_text("1 2000000000:1\n")
    with pytest.raises(ValueError, match="at most"):
        read_corpus(path)


def test_named_texts_find_their_metadata_and_markup_is_not_words():
    texts = pd.Series(['<p class="x">The bill</p>', "war https://a.example/b"], ["b", "a"])
    corpus = from_texts(texts, pd.DataFrame({"party": ["A", "B"]}, ["a", "b"]))
    assert (counted(corpus), corpus.metadata["party"].tolist()) == (
        (("bill", "war"), [[1, 0], [0, 1]]),
        ["B", "A"],
    )
    assert as_corpus([None, "war"], like=corpus).lengths.tolist() == [0, 1]
    assert as_corpus([[(0, 3)]], like=corpus).counts.toarray().tolist() == [[3, 0]]
    with pytest.raises(ValueError, match="no word that the fit knows"):
        as_corpus("speeches.csv", like=corpus)
