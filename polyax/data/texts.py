"""Corpora from raw text and from lists of tokens, through scikit-learn's vectoriser."""

import html
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from polyax.data.corpus import Corpus
from polyax.data.count_table import aligned
from polyax.data.files import read_text

EXCERPT = "excerpt"
_EXCERPT_LENGTH = 200
# scikit-learn's stop words include these, which are what a text may be about.
_CONTENT_WORDS = {"amount", "bill", "computer", "detail", "fire", "interest", "mill", "system"}
_HAN = "\u3400-\u4dbf\u4e00-\u9fff"
# What `_letters` matches in ASCII, several times faster.
_ASCII_LETTERS = re.compile("[A-Za-z]{2,}")


@cache
def _letters() -> str:
    """Match a Han character, or two or more other letters. Many scripts write vowels as marks."""
    marks = "".join(x for x in map(chr, range(0x300, 0x2000)) if unicodedata.category(x)[0] == "M")
    return rf"[{_HAN}]|[^\W\d_{_HAN}](?:[^\W\d_{_HAN}]|[{marks}])+"


def _clean(text: str) -> str:
    """Undo HTML's entities and Unicode's variants. Drop tags, links and English contractions."""
    text = re.sub(r"</?[A-Za-z][^<>]{0,300}>|https?://\S+", " ", text)
    text = unicodedata.normalize("NFKC", re.sub(r"&#?\w+;", lambda x: html.unescape(x[0]), text))
    if not re.search(r"['’](?i:t|ll|re|ve)\b", text):  # This search is far quicker than the next.
        return text
    return re.sub(r"(?i)\b(?:can|won)['’]t\b|(?:n['’]t|['’](?:ll|re|ve))\b", "", text)


def _check_documents(documents: Sequence[Any]) -> bool:
    """Say whether these are texts, and not lists of tokens."""
    if len(documents) == 0:
        raise ValueError("there are no documents")
    raw = isinstance(next((x for x in documents if x is not None), ""), str)
    for number, document in enumerate(documents):
        tokens = isinstance(document, list | tuple | np.ndarray) and all(
            isinstance(x, str) for x in document
        )
        if not (isinstance(document, str) if raw else tokens):
            kind = "text" if raw else "a list of words"
            raise TypeError(f"document {number} should be {kind}, but is {document!r:.60}")
    return raw


def fill_missing(documents: Iterable[Any]) -> list[Any]:
    series = pd.Series(list(documents), dtype=object)
    blank: Any = "" if all(isinstance(x, str) for x in series.dropna().iloc[:1]) else []
    return [blank if missing else x for x, missing in zip(series, series.isna(), strict=True)]


def count_words(documents: Sequence[Any], tokeniser: Mapping[str, Any], **options: Any) -> tuple:
    """Give the matrix of counts and its words. The options are those of scikit-learn's."""
    from sklearn.feature_extraction.text import CountVectorizer

    raw, lowercase = _check_documents(documents), tokeniser.get("lowercase", True)
    pattern = re.compile(tokeniser.get("token_pattern") or _letters())
    stop, usual = set(tokeniser.get("stop_words", ())), not tokeniser.get("token_pattern")

    def analyse(document: Any) -> list[str]:
        if not raw:
            return [x for x in document if x not in stop]
        text = _clean(document).lower() if lowercase else _clean(document)
        own = _ASCII_LETTERS if usual and text.isascii() else pattern
        found = [x[0] for x in own.finditer(text)] if own.groups else own.findall(text)
        words = [x for x in found if (x if lowercase else x.lower()) not in stop]
        sizes = range(2, tokeniser.get("max_ngram", 1) + 1)
        return words + [
            " ".join(words[i : i + n]) for n in sizes for i in range(len(words) - n + 1)
        ]

    vectoriser = CountVectorizer(analyzer=analyse, lowercase=False, dtype=np.int32, **options)
    try:
        return vectoriser.fit_transform(documents), vectoriser.get_feature_names_out()
    except ValueError as error:
        raise ValueError(f"no words are left to count: {error}") from None


def _stop_words(given: Any) -> list[str]:
    if isinstance(given, PathLike):
        given = read_text(Path(given)).split()
    elif isinstance(given, str):
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        if given != "english":
            raise ValueError(f"stop_words must be 'english', a list or a Path, not {given!r}")
        given = ENGLISH_STOP_WORDS - _CONTENT_WORDS
    return sorted({x.lower() for x in (() if given is None else given)})


def from_texts(
    texts: Iterable[Any],
    metadata: pd.DataFrame | None = None,
    *,
    stop_words: Any = "english",
    min_df: float | None = None,
    max_df: float | None = None,
    max_words: int | None = 50_000,
    lowercase: bool = True,
    token_pattern: str | None = None,
    max_ngram: int = 1,
) -> Corpus:
    """Count the words of texts, or of lists of tokens. No document is dropped or moved.

    A missing text is an empty document. The metadata gain an ``excerpt`` of each text.

    Parameters
    ----------
    stop_words
        ``"english"``, a list, the `pathlib.Path` of a file of them, or None.
    min_df, max_df
        Keep words that are in at least, and at most, this many documents, or this share of them.
        From 100 documents up the defaults are 3 and 0.9. Below that, every word is kept.
    max_words
        Keep at most this many of the commonest words.
    lowercase, token_pattern, max_ngram
        How texts are split. By default a word is two or more letters, or one Chinese character.
        With ``max_ngram=2``, pairs of words count too.

    Examples
    --------
    >>> corpus = from_texts(["The war, the WAR!", None, "A tax on war's profits"])
    >>> corpus.vocabulary, corpus.lengths.tolist()
    (('profits', 'tax', 'war'), [2, 0, 3])
    """
    if isinstance(texts, str | pd.DataFrame):
        raise TypeError("texts must be a list or one column of texts. For a file, use read_texts")
    index = texts.index if isinstance(texts, pd.Series) else None
    documents = fill_missing(texts)
    beside = pd.DataFrame(index=range(len(documents)) if index is None else index)
    named = index is not None and index.dtype.kind != "i"
    metadata = (
        beside if metadata is None else aligned(metadata, beside.index) if named else metadata
    )
    tokeniser = {
        "stop_words": _stop_words(stop_words),
        "lowercase": lowercase,
        "token_pattern": token_pattern,
        "max_ngram": max_ngram,
    }
    many = len(documents) >= 100
    limits = {"min_df": 3 if many else 1, "max_df": 0.9 if many else 1.0}
    limits |= {name: x for name, x in (("min_df", min_df), ("max_df", max_df)) if x is not None}
    counts, words = count_words(documents, tokeniser, max_features=max_words, **limits)
    if (
        isinstance(documents[0], str)
        and EXCERPT not in metadata
        and len(metadata) == len(documents)
    ):
        starts = (" ".join(x[: 2 * _EXCERPT_LENGTH].split())[:_EXCERPT_LENGTH] for x in documents)
        metadata = metadata.assign(**{EXCERPT: list(starts)})
    return Corpus(counts, words, metadata, tokeniser=tokeniser)


def from_gensim(documents: Iterable[Any], dictionary: Mapping[int, str] | None = None) -> Corpus:
    """Take a gensim corpus, of (word id, count) pairs, and its dictionary or ``id2word``."""
    dictionary = getattr(documents, "id2word", None) if dictionary is None else dictionary
    rows = [np.reshape(np.array(pairs, float), (-1, 2)) for pairs in documents]
    ids, counts = np.concatenate(rows).T
    size = 1 + int(ids.max(initial=0) if dictionary is None else max(dictionary.keys()))
    if len(bad := ids[~((ids >= 0) & (ids < size) & (ids % 1 == 0))]):
        raise ValueError(f"the word id {bad[0]:g} is not one of the dictionary's {size:,}")
    places = np.repeat(np.arange(len(rows)), [*map(len, rows)]), ids.astype(int)
    words = None if dictionary is None else [dictionary.get(i, f"#{i}") for i in range(size)]
    return Corpus(sparse.coo_array((counts, places), (len(rows), size)), words)
