"""A checked table of word counts, with its vocabulary and document metadata."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int
from scipy import sparse

from polyax.data.checks import check_counts, check_size, matrix_entries


class Corpus:
    """Word counts by document. Empty documents and unused words are kept, so nothing shifts.

    Parameters
    ----------
    counts
        A documents × words matrix, sparse or dense. It is copied.
    vocabulary
        A word for each column. Without it, words go by their column numbers.
    metadata
        A row for each document. Its index names the documents in results.
    tokeniser
        How `from_texts` split the texts, so that a fit can split new ones alike.

    Examples
    --------
    >>> corpus = Corpus([[2, 0, 1], [0, 0, 0]], vocabulary=["war", "peace", "tax"])
    >>> corpus
    Corpus(2 documents, 3 words, 3 tokens)
    >>> corpus[corpus.lengths > 0].shape
    (1, 3)
    """

    def __init__(
        self,
        counts: Any,
        vocabulary: Iterable[str] | None = None,
        metadata: pd.DataFrame | None = None,
        *,
        tokeniser: dict[str, Any] | None = None,
    ) -> None:
        self.tokeniser = tokeniser
        entries = matrix_entries(counts)
        num_documents, num_words = entries.shape
        self.vocabulary = None if vocabulary is None else tuple(map(str, vocabulary))
        self.metadata = pd.DataFrame(index=range(num_documents)) if metadata is None else metadata
        if len(self.metadata) != num_documents:
            raise ValueError(
                f"metadata has {len(self.metadata):,} rows for {num_documents:,} documents"
            )
        if self.vocabulary is not None:
            if len(self.vocabulary) != num_words:
                raise ValueError(
                    f"the vocabulary has {len(self.vocabulary):,} words for {num_words:,} columns"
                )
            word, times = Counter(self.vocabulary).most_common(1)[0]
            if times > 1:
                raise ValueError(f"the vocabulary has the word {word!r} {times} times")

        def place(entry: int) -> str:
            row, column = entries.row[entry], entries.col[entry]
            name = "" if self.vocabulary is None else f"; the word {self.vocabulary[column]!r}"
            return f"row {row}, column {column} (counting from 0{name})"

        check_counts(entries.data.astype(float), place)
        check_size(num_documents, num_words, entries.data.sum(dtype=float))
        whole = entries.data.astype(np.int32)
        self.counts = sparse.csr_array((whole, entries.coords), shape=entries.shape)
        self.counts.eliminate_zeros()

    @property
    def shape(self) -> tuple[int, int]:
        return self.counts.shape

    @property
    def lengths(self) -> Int[np.ndarray, " document"]:
        """The number of tokens in each document."""
        return self.counts.sum(axis=1)

    @property
    def num_tokens(self) -> int:
        return int(self.counts.data.sum())

    @property
    def words(self) -> pd.Index:
        """The vocabulary, or the column numbers if there is none."""
        return pd.Index(self.vocabulary or range(self.shape[1]), name="word")

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> "Corpus":
        """Select documents by position: a number, a slice, a list or a mask."""
        rows = np.atleast_1d(np.arange(len(self))[rows])
        return Corpus(
            self.counts[rows], self.vocabulary, self.metadata.iloc[rows], tokeniser=self.tokeniser
        )

    def __repr__(self) -> str:
        return (
            f"Corpus({len(self):,} documents, {self.shape[1]:,} words, {self.num_tokens:,} tokens)"
        )

    def split_tokens(self, fraction: float = 0.1, *, seed: int = 0) -> tuple["Corpus", "Corpus"]:
        """Hold out each token with the given probability. Returns the rest, then those held out."""
        if not 0 < fraction < 1:
            raise ValueError(f"fraction must lie between 0 and 1, not {fraction}")
        held_out = self.counts.copy()
        held_out.data = np.random.default_rng(seed).binomial(self.counts.data, fraction)
        rest = Corpus(
            self.counts - held_out, self.vocabulary, self.metadata, tokeniser=self.tokeniser
        )
        return rest, Corpus(held_out, self.vocabulary, self.metadata)

    def with_words(self, words: pd.Index) -> "Corpus":
        """Put the columns in the order of ``words``, by name, and drop any others."""
        target = words.get_indexer(self.words)
        known = np.flatnonzero(target >= 0)
        if len(known) == 0:
            raise ValueError("the documents' vocabulary shares no word with that of the fit")
        moves = sparse.csr_array(
            (np.ones_like(known), (known, target[known])), shape=(len(target), len(words))
        )
        return Corpus(self.counts @ moves, words, self.metadata)
