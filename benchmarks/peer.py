"""tomotopy and MALLET, behind the few calls that the benchmarks need. It imports no JAX."""

import re
import subprocess
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import tomotopy
from scipy import sparse


class Tomotopy:
    """A tomotopy model over a count matrix, with results in that matrix's order."""

    def __init__(self, kind: str, counts: sparse.csr_array, num_topics: int, seed: int) -> None:
        kinds = {"LDA": tomotopy.LDAModel, "CTM": tomotopy.CTModel, "HDP": tomotopy.HDPModel}
        self.model = kinds[kind](**{"initial_k" if kind == "HDP" else "k": num_topics}, seed=seed)
        self.shape = counts.shape
        self.rows = np.flatnonzero(np.diff(counts.indptr))
        names = np.array([str(word) for word in range(counts.shape[1])], object)
        for row in self.rows:
            span = slice(*counts.indptr[row : row + 2])
            self.model.add_doc(names[np.repeat(counts.indices[span], counts.data[span])].tolist())

    def fix_alpha(self) -> "Tomotopy":
        self.model.optim_interval = 0
        return self

    def train(self, sweeps: int, workers: int) -> float:
        """Run sweeps, and give the seconds they took."""
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            self.model.train(sweeps, workers=workers)
        return time.perf_counter() - start

    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the documents × topics and topics × words counts of the current labels."""
        documents, size = list(self.model.docs), self.model.k
        topics = np.concatenate([doc.topics for doc in documents]).astype(int)
        ids = np.array(list(map(int, self.model.vocabs)))
        words = ids[np.concatenate([doc.words for doc in documents])]
        rows = np.repeat(self.rows, [len(doc) for doc in documents])
        num_documents, num_words = self.shape
        doc_topic = np.bincount(rows * size + topics, minlength=num_documents * size)
        topic_word = np.bincount(topics * num_words + words, minlength=size * num_words)
        return doc_topic.reshape(-1, size), topic_word.reshape(size, -1)

    def logits(self) -> np.ndarray:
        """Give a CTM's current logits, with zeros for the empty documents that it drops."""
        logits = np.zeros((self.shape[0], self.model.k))
        logits[self.rows] = [doc.beta for doc in self.model.docs]
        return logits


class Mallet:
    """MALLET's LDA with fixed priors, by its command line. Times leave out starting and loading."""

    def __init__(self, counts: sparse.csr_array, folder: Path) -> None:
        self.shape, self.folder = counts.shape, folder
        self.rows = np.flatnonzero(np.diff(counts.indptr))
        with (folder / "documents.txt").open("w") as file:
            for row in self.rows:
                span = slice(*counts.indptr[row : row + 2])
                print(row, "x", *np.repeat(counts.indices[span], counts.data[span]), file=file)
        command = "mallet import-file --input documents.txt --output corpus --keep-sequence"
        subprocess.run([*command.split(), "--token-regex", "[0-9]+"], cwd=folder, check=True)

    def train(self, num_topics: int, sweeps: int, alpha: float, beta: float) -> np.ndarray:
        """Run a fresh chain on one thread.

        Give the seconds at every tenth sweep, from the start.
        """
        command = (
            f"mallet train-topics --input corpus --num-topics {num_topics} --beta {beta} "
            f"--alpha {alpha * num_topics} --num-iterations {sweeps} --show-topics-interval 0 "
            "--random-seed 1 --output-state state.gz"
        )
        with subprocess.Popen(command.split(), cwd=self.folder, stderr=subprocess.PIPE) as process:
            marks = [
                time.perf_counter()
                for line in process.stderr
                if re.match(rb"total tokens|<\d+> LL", line)
            ]
        return np.array(marks) - marks[0]

    def counts(self, num_topics: int) -> tuple[np.ndarray, np.ndarray]:
        """Give the documents × topics and topics × words counts of the last chain's labels."""
        tokens = pd.read_csv(self.folder / "state.gz", sep=" ", comment="#", header=None)
        rows, words, topics = self.rows[tokens[0]], tokens[4], tokens[5]
        ones, (num_documents, num_words) = np.ones(len(rows)), self.shape
        return (
            sparse.coo_array((ones, (rows, topics)), (num_documents, num_topics)).toarray(),
            sparse.coo_array((ones, (topics, words)), (num_topics, num_words)).toarray(),
        )
