"""Corpora: readers, checks and bundled examples."""

from polyax.data.corpus import Corpus, as_corpus
from polyax.data.examples import load_example
from polyax.data.readers import read_corpus

__all__ = ["Corpus", "as_corpus", "load_example", "read_corpus"]
