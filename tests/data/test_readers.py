import gzip

import numpy as np
import pytest
import scipy.io
from scipy import sparse

from polyax.data import read_corpus

# The first and last documents are empty, and the last word is unused.
COUNTS = np.array([[0, 0, 0], [2, 1, 0], [0, 5, 0], [0, 0, 0]])
WORDS = ("null", "año", "na")
BANNER = "%%MatrixMarket matrix coordinate integer general\n"
TEXTS = {
    "uci": "4\n3\n3\n2 1 2\n2 2 1\n3 2 5\n",
    "ldac": "0\n2 0:2 1:1\n1 1:0.5e+01\n0\n",
    "mtx": BANNER + "% a comment\n4 3 3\n2 1 2\n2 2 1\n3 2 5\n",
}
SAVES = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "stray space": lambda text: "\n" + text.replace("\n", " \n") + "\n\n",
    "tabs and no last newline": lambda text: text.replace(" ", "\t").rstrip(),
}


def write(path, text):
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("save", SAVES.values(), ids=SAVES)
@pytest.mark.parametrize("kind", TEXTS)
def test_each_format_gives_the_same_corpus_however_it_was_saved(tmp_path, kind, save, suffix):
    write(tmp_path / "x.vocab.txt", save("\n".join(WORDS) + "\n"))
    corpus = read_corpus(write(tmp_path / f"x.txt{suffix}", save(TEXTS[kind])))
    assert (corpus.counts.toarray() == COUNTS).all()
    assert corpus.vocabulary == WORDS


@pytest.mark.parametrize(
    ("name", "beside"),
    [("x.docword.txt.gz", "x.vocab.txt"), ("docword.x.txt", "vocab.x.txt"), ("x.a", "x.a.vocab")],
)
def test_the_vocabulary_is_found_beside_the_counts(tmp_path, name, beside):
    assert read_corpus(write(tmp_path / name, TEXTS["uci"])).vocabulary is None
    write(tmp_path / beside, "\n".join(WORDS))
    assert read_corpus(tmp_path / name).vocabulary == WORDS


@pytest.mark.parametrize("dtype", [int, float, np.uint32])
def test_scipys_files_are_read_and_turned_to_suit_the_vocabulary(tmp_path, dtype):
    scipy.io.mmwrite(tmp_path / "x.mtx", sparse.coo_array(COUNTS.T.astype(dtype)))
    assert (read_corpus(tmp_path / "x.mtx", WORDS).counts.toarray() == COUNTS).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2\n3\n2\n1 1 2\n\n2 2 -1\n", "line 6 is negative"),
        ("2\n3\n2\n1 1 2\n% a note\n \n2 2 -1\n", "line 7 is negative"),
        ("2\n3\n1\n1 1 2 % a note\n", "line 4 should be"),
        ("2\n3\n1\n% a note\n", "promises 1 entries, but the file has 0"),
        ("2\n3\n1\n1 1 nan\n", "line 4 is missing"),
        ("2\n3\n2\n1 1 2\n2 2\n", "line 5 should be 'document word count'"),
        ("2\n3\n2\n1 1 2\n", "promises 2 entries, but the file has 1"),
        ("2\n3\n1\n0 1 2\n", "document id at line 4"),
        ("2\n4\n1\n1 1 2\n", "3 words for 4 columns"),
        ("1000000000000\n3\n1\n1 1 2\n", "at most 100,000,000 documents"),
        (BANNER + "2 3 1\n1 1 1.5\n", r"line 3 is not a whole number \(1.5\)"),
        (BANNER.replace("general", "symmetric") + "3 3 1\n2 1 1\n", "scipy.io.mmread"),
        ("1 0:1\n2 1:1\n", "line 2 promises 2 words, but has 1"),
        ("1 0:1\n\n1 1:1\n", "line 2 should be"),
        ("1 0:1\n1 1:\n", "line 2 should be"),
        ("1 0:1\n2 0 1:1:2\n", "line 2 should be"),
        ("1 0:1\n1 3:1\n", "word id at line 2"),
        ("0\n1 1:2.5\n", "line 2 is not a whole number"),
        ("", "is empty"),
        ("2\n3\n", "should start with"),
        ("doc,word,count\n1,1,1\n", "line 1 should be"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(tmp_path, text, message):
    with pytest.raises(ValueError, match=f"bad.txt: .*{message}"):
        read_corpus(write(tmp_path / "bad.txt", text), WORDS)


def test_damaged_and_misnamed_files_are_refused(tmp_path):
    packed = gzip.compress(TEXTS["uci"].encode())
    (tmp_path / "x.gz").write_bytes(packed[:-9])
    (tmp_path / "x.txt").write_bytes(packed)
    with pytest.raises(ValueError, match="not a whole gzip file"):
        read_corpus(tmp_path / "x.gz")
    with pytest.raises(ValueError, match="not UTF-8"):
        read_corpus(tmp_path / "x.txt")
