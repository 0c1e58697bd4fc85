"""polyax's readers, which check a file, beside the plain library calls that do not.

python -m benchmarks.scoreboard.files DATA SCALE
"""

import json
import sys
import tempfile
from pathlib import Path

import pandas as pd
from scipy import io
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks.scoreboard.cases import counts, measurements
from benchmarks.timing import take_turns, timed
from polyax import data as readers


def measure(data: Path, scale: int, folder: Path) -> dict[str, dict]:
    table, sheet, texts, matrix = (folder / x for x in ("a.csv", "b.csv", "c.csv", "d.mtx"))
    measurements(100 * scale).to_csv(table, index=False)
    counts(100 * scale).to_csv(sheet, index=False)
    pd.read_csv(data / "corpora" / "sotu.csv.gz")[: 23 * scale].to_csv(texts, index=False)
    io.mmwrite(matrix, io.mmread(data / "corpora" / "poliblog5k.mtx.gz").tocsr()[: 500 * scale])

    def vectorise(path: Path) -> object:
        return CountVectorizer(stop_words="english").fit_transform(pd.read_csv(path)["text"])

    found = {}
    for name, path, peer, theirs in [
        ("read_table", table, "pandas", pd.read_csv),
        ("read_counts", sheet, "pandas", pd.read_csv),
        ("read_texts", texts, "scikit-learn", vectorise),
        ("read_corpus", matrix, "SciPy", lambda path: io.mmread(path).tocsr()),
    ]:
        each = getattr(readers, name), theirs
        ours, other = take_turns(*(lambda f=f, x=path: timed(lambda: f(x))[0] for f in each))
        found[name] = {"MB": path.stat().st_size / 1e6, "polyax": ours, "peer": peer, "its": other}
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measure(Path(sys.argv[1]), int(sys.argv[2]), Path(scratch))))
