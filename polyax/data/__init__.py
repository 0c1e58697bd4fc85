"""Corpora and tables: readers, checks and bundled examples."""

from polyax.data.corpus import Corpus
from polyax.data.corpus_files import read_corpus
from polyax.data.count_files import read_counts
from polyax.data.count_table import CountTable, as_count_table
from polyax.data.documents import as_corpus
from polyax.data.examples import load_example
from polyax.data.number_table import NumberTable, as_number_table
from polyax.data.table_files import read_table
from polyax.data.text_files import read_texts
from polyax.data.texts import from_gensim, from_texts

__all__ = [
    "Corpus",
    "CountTable",
    "NumberTable",
    "as_corpus",
    "as_count_table",
    "as_number_table",
    "from_gensim",
    "from_texts",
    "load_example",
    "read_corpus",
    "read_counts",
    "read_table",
    "read_texts",
]
