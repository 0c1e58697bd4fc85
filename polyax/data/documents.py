"""Whatever a user has for documents, as a corpus."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from polyax.data.bookkeeping import check_no_totals, check_not_ids
from polyax.data.corpus import Corpus
from polyax.data.tables import is_anndata, is_numeric
from polyax.data.texts import count_words, fill_missing, from_gensim, from_texts


def _first_item(data: Any) -> Any:
    """Give the first text, token or pair of a stream of documents, or None for any other data."""
    plain = isinstance(data, np.ndarray) and data.dtype.kind in "biuf"
    if (
        plain
        or sparse.issparse(data)
        or isinstance(data, str | pd.DataFrame)
        or not isinstance(data, Iterable)
    ):
        return None
    for document in data:
        if isinstance(document, str):
            return document
        if isinstance(document, list | tuple | np.ndarray) and len(document):
            return document[0]
    return None


def as_corpus(data: Any, like: Corpus | None = None) -> Corpus:
    """Accept a `Corpus`, a matrix or frame of counts, AnnData, texts, tokens or a gensim corpus.

    Texts are split as those of ``like`` were, and counted for its words.
    """
    if isinstance(data, Corpus):
        return data
    if is_anndata(data):
        return Corpus(data.X[:], data.var_names, data.obs)
    if isinstance(data, str):
        if like is None:
            raise TypeError(
                "give a list of texts. For a file, use polyax.data.read_texts or read_corpus"
            )
        data = [data]
    data = list(data) if hasattr(data, "__next__") else data
    if isinstance(first := _first_item(data), tuple):
        known = None if like is None or hasattr(data, "id2word") else dict(enumerate(like.words))
        return from_gensim(data, known)
    if isinstance(first, str):
        if like is None:
            raw = isinstance(next(iter(data)), str)
            return (
                from_texts(data)
                if raw
                else from_texts(data, stop_words=None, min_df=1, max_df=1.0, max_words=None)
            )
        if like.vocabulary is None:
            raise ValueError("the fit has no vocabulary, so it cannot read words")
        index = data.index if isinstance(data, pd.Series) else range(len(data))
        # A vocabulary that came with counts may have digits in its words.
        tokeniser = like.tokeniser or {"token_pattern": r"\w+"}
        counts, words = count_words(fill_missing(data), tokeniser, vocabulary=like.vocabulary)
        if not counts.nnz:
            raise ValueError(
                "the texts have no word that the fit knows. For a file, use read_texts"
            )
        return Corpus(counts, words, pd.DataFrame(index=index))
    if not isinstance(data, pd.DataFrame):
        return Corpus(data)
    for name, column in data.items():
        if not is_numeric(column):
            raise TypeError(
                f"column {name!r} holds {column.dtype}, not counts. Drop it or make it the index. "
                "For raw text, give polyax.data.from_texts that column"
            )
    check_not_ids(data, data.columns)
    check_no_totals(data)
    vocabulary = None if data.columns.equals(pd.RangeIndex(data.shape[1])) else data.columns
    return Corpus(data.to_numpy(float, na_value=np.nan), vocabulary, data[[]])
