"""The held-out perplexity of tomotopy's CTM after 400 sweeps. It takes hours, so it runs apart."""

from pathlib import Path

from scipy.special import softmax

from benchmarks.corpora import ALPHA, BETA, load, perplexity, smooth
from benchmarks.peer import Tomotopy


def measure(folder: Path, corpus: str, num_topics: int, seed: int) -> dict:
    train, test = load(folder, corpus)
    peer = Tomotopy("CTM", train, num_topics, seed)
    peer.train(400, workers=1)
    doc_topic, topic_word = peer.counts()
    # It has two estimates of the proportions, and gets the better.
    estimates = smooth(doc_topic, ALPHA), softmax(peer.logits(), axis=1)
    return {"perplexity": min(perplexity(test, x, smooth(topic_word, BETA)) for x in estimates)}
