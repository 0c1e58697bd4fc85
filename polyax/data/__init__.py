"""Corpora and tables: readers, checks and bundled examples."""

from polyax.data.corpus import Corpus, as_corpus
from polyax.data.count_table import CountTable, as_count_table
from polyax.data.examples import load_example
from polyax.data.number_table import NumberTable, as_number_table
from polyax.data.readers import read_corpus
from polyax.data.tables import read_table

__all__ = [
    "Corpus",
    "CountTable",
    "NumberTable",
    "as_corpus",
    "as_count_table",
    "as_number_table",
    "load_example",
    "read_corpus",
    "read_table",
]
