"""Readers for the UCI, LDA-C, Matrix Market and svmlight corpus formats."""

import csv
import io
import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import sparse

from polyax.data.checks import check_counts, check_size
from polyax.data.corpus import Corpus
from polyax.data.files import read_whole_file, suffix_of
from polyax.data.table_files import read_table

Format = Literal["uci", "ldac", "mtx", "svmlight"]


class _Entries(NamedTuple):
    """What a file says, before any check. Ids count from 0."""

    table: Float[np.ndarray, "entry 3"]  # document, word, count
    num_documents: int
    num_words: int | None
    line_number: Callable[[int], int]


def _read_text(path: Path, encoding: str) -> str:
    text = read_whole_file(path, encoding)
    if not text or text.isspace():
        raise ValueError(f"{path}: the file is empty")
    return text


def _bad_line(line: str, number: int, expected: str) -> ValueError:
    return ValueError(f"line {number} should be {expected}, but is {line[:60]!r}")


def _numbers(line: str, number: int, expected: str, size: int) -> list[float]:
    try:
        values = [float(field) for field in line.split()]
        if len(values) == size:
            return values
    except ValueError:
        pass
    raise _bad_line(line, number, expected)


def _filled_lines(text: str, skip: int = 0) -> Iterator[tuple[int, str]]:
    """Give the lines that are neither blank nor comments, with their numbers."""
    lines = enumerate((x[0] for x in re.finditer(r"(?m)^.*", text)), 1)
    return islice(((n, line) for n, line in lines if line.strip() and line[0] != "%"), skip, None)


def _read_triples(text: str, header_lines: int, header: str) -> _Entries:
    """Read three sizes and then ``document word count`` lines, as UCI and Matrix Market have.

    pandas reads the entries. They are gone through line by line only to name a fault.
    """
    head = list(islice(_filled_lines(text), header_lines))
    sizes = [x for n, line in head for x in _numbers(line, n, header, 3 // header_lines)]
    if len(sizes) != 3 or not all(x.is_integer() and x >= 0 for x in sizes):
        raise ValueError(f"the file should start with {header}")
    check_size(*sizes)
    num_documents, num_words, num_entries = map(int, sizes)
    table = np.empty((0, 3))
    try:
        if any(_filled_lines(text, header_lines)):
            # pandas' own comments could also start within a line.
            file = io.BytesIO(re.sub(r"\n%.*", "\n", text).encode())
            options: Any = {"header": None, "dtype": float, "quoting": csv.QUOTE_NONE}
            options |= {"keep_default_na": False, "na_values": ["nan", "NaN"]}
            frame = pd.read_csv(file, sep=r"\s+", skiprows=head[-1][0], **options)
            table = frame.to_numpy(copy=True)
            table = table.reshape(len(table), 3)
    except ValueError:
        for n, line in _filled_lines(text, header_lines):
            _numbers(line, n, "'document word count'", 3)
        raise
    if len(table) != num_entries:
        raise ValueError(
            f"the header promises {num_entries:,} entries, but the file has {len(table):,}"
        )

    def line_number(entry: int) -> int:
        return next(_filled_lines(text, header_lines + entry))[0]

    table[:, :2] -= 1
    return _Entries(table, num_documents, num_words, line_number)


def _read_uci(text: str) -> _Entries:
    return _read_triples(text, 3, "a UCI header: documents, words and entries, on a line each")


def _read_matrix_market(text: str) -> _Entries:
    # SciPy's reader cuts 1.5 to 1 in an integer file, and cannot give a bad count's line.
    banner = next(re.finditer(r"\S.*", text))[0].lower().split()
    if banner[1:3] != ["matrix", "coordinate"] or banner[3:] not in (
        ["integer", "general"],
        ["unsigned-integer", "general"],
        ["real", "general"],
    ):
        raise ValueError(
            "the first line should be '%%MatrixMarket matrix coordinate integer general', or the "
            "same with 'real'. For other kinds, pass scipy.io.mmread(path) to polyax.data.Corpus"
        )
    return _read_triples(text, 1, "the numbers of rows, columns and entries")


def _read_ldac(text: str) -> _Entries:
    expected = "'n id:count id:count ...' with n pairs, or '0' for an empty document"
    lines = text.split("\n")
    filled = [n for n, line in enumerate(lines, 1) if line.strip()]
    values, sizes = array("d"), []
    for n in range(filled[0], filled[-1] + 1):
        line = lines[n - 1]
        pairs = line.count(":")
        if not re.fullmatch(r"\s*[^\s:]+(\s+[^\s:]+:[^\s:]+)*\s*", line):
            raise _bad_line(line, n, expected)
        fields = _numbers(line.replace(":", " "), n, expected, 1 + 2 * pairs)
        if fields[0] != pairs:
            raise ValueError(
                f"line {n} promises {fields[0]:g} words, but has {pairs}. If the "
                "first number is a label, give format='svmlight'"
            )
        values.fromlist(fields[1:])
        sizes.append(pairs)
    documents = np.repeat(np.arange(len(sizes)), sizes)
    table = np.column_stack([documents, np.reshape(values, (-1, 2))])
    return _Entries(table, len(sizes), None, lambda entry: int(filled[0] + documents[entry]))


def _read_svmlight(text: str, num_words: int | None, first_id: int | None) -> tuple[Any, Any]:
    """Give the counts and the labels."""
    from sklearn.datasets import load_svmlight_file

    try:
        counts, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"each line should be 'label id:count id:count ...': {error}") from None
    least, most = counts.indices.min(initial=1), counts.shape[1] - 1
    if first_id is None and least > 0 and num_words not in (None, most):
        raise ValueError("the ids could count from 0 or from 1. Give first_id=0 or first_id=1")
    first_id = min(least, 1) if first_id is None else first_id
    size = max(1, most + 1 - first_id) if num_words is None else num_words
    check_size(len(labels), size)
    if least < first_id or most >= first_id + size:
        raise ValueError(
            f"the ids run from {least} to {most}, outside the {size:,} words from {first_id}"
        )
    arrays = counts.data, counts.indices - first_id, counts.indptr
    return sparse.csr_array(arrays, (len(labels), size)), labels


_READERS = {"uci": _read_uci, "ldac": _read_ldac, "mtx": _read_matrix_market}


def _guess_format(text: str, path: Path) -> Format:
    if suffix_of(path) in (".svm", ".svmlight", ".libsvm"):
        return "svmlight"
    if re.match(r"\s*%%MatrixMarket", text, re.IGNORECASE):
        return "mtx"
    return "ldac" if re.search(r"^\s*\d+\s+\d+:", text[: text.find(":") + 1], re.M) else "uci"


def _to_matrix(entries: _Entries, num_words: int | None) -> sparse.coo_array:
    documents, words, counts = entries.table.T
    check_counts(counts, lambda entry: f"line {entries.line_number(entry)}")
    if entries.num_words is not None:
        num_words = entries.num_words
    elif num_words is None:
        num_words = int(words[np.isfinite(words)].max(initial=0)) + 1
    shape = entries.num_documents, num_words
    check_size(*shape)
    for ids, size, name in zip((documents, words), shape, ("document", "word"), strict=True):
        bad = np.flatnonzero(~((ids >= 0) & (ids < size) & (ids == np.floor(ids))))
        if len(bad):
            line = entries.line_number(int(bad[0]))
            raise ValueError(
                f"the {name} id at line {line} is not one of the {size:,} "
                f"{name}s. Ids count from 1 in UCI and Matrix Market, and from 0 in LDA-C"
            )
    return sparse.coo_array((counts, (documents.astype(int), words.astype(int))), shape=shape)


def _find_vocabulary(path: Path) -> Path | None:
    name = re.sub(r"(?i)\.gz$", "", path.name)
    stem = re.sub(r"(\.docword)?\.[^.]*$", "", name)
    candidates = [f"{stem}.vocab.txt", f"{name}.vocab", re.sub(r"^docword\.", "vocab.", name)]
    paths = (path.with_name(candidate) for candidate in candidates if candidate != name)
    return next((found for found in paths if found.is_file()), None)


def _read_vocabulary(path: Path, encoding: str) -> list[str]:
    words = [line.strip() for line in _read_text(path, encoding).strip().split("\n")]
    if "" in words:
        raise ValueError(
            f"{path}: word {words.index('') + 1} is a blank line. Give one word a line"
        )
    return words


def read_corpus(
    path: str | PathLike[str],
    vocabulary: str | PathLike[str] | Iterable[str] | None = None,
    *,
    format: Format | None = None,
    metadata: str | PathLike[str] | pd.DataFrame | None = None,
    first_id: int | None = None,
    encoding: str = "utf-8",
) -> Corpus:
    """Read word counts from a UCI, LDA-C, Matrix Market or svmlight file, gzipped if named ``.gz``.

    Parameters
    ----------
    vocabulary
        A file with one word a line, or the words themselves. By default a file beside ``path`` is
        used if there is one: ``x.vocab.txt`` or ``x.mtx.vocab`` for ``x.mtx``, and ``vocab.x.txt``
        for ``docword.x.txt``. A Matrix Market file with a row for each word is transposed.
    format
        By default it is told from the contents.
    metadata
        A row for each document, or the file of that table. svmlight's labels join it as ``label``.
    first_id
        Whether svmlight's word ids count from 0 or 1, if the ids and the vocabulary do not tell.
    encoding
        That of all the files.
    """
    if format is not None and format not in get_args(Format):
        raise ValueError(f"format must be one of {list(get_args(Format))}, not {format!r}")
    path = Path(path)
    text = _read_text(path, encoding)
    if vocabulary is None:
        vocabulary = _find_vocabulary(path)
    if isinstance(vocabulary, str | PathLike):
        vocabulary = _read_vocabulary(Path(vocabulary), encoding)
    words = None if vocabulary is None else list(vocabulary)
    num_words = None if words is None else len(words)
    if isinstance(metadata, str | PathLike):
        metadata = read_table(metadata, encoding=encoding)
    format = format or _guess_format(text, path)
    try:
        if format == "svmlight":
            counts, labels = _read_svmlight(text, num_words, first_id)
            corpus = Corpus(counts, words, metadata)
            if "label" not in corpus.metadata:
                corpus.metadata = corpus.metadata.assign(label=labels)
            return corpus
        counts = _to_matrix(_READERS[format](text), num_words)
        if format == "mtx" and counts.shape[0] == num_words != counts.shape[1]:
            counts = counts.T
        return Corpus(counts, words, metadata)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
