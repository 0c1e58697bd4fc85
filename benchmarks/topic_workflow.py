"""Coherence beside gensim's, and the effect of a blog's rating on its topics."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import polyax as px
from benchmarks.timing import timed


def poliblog(folder: Path) -> Iterator[dict]:
    from gensim.corpora import Dictionary
    from gensim.models import CoherenceModel

    stem = folder / "corpora" / "poliblog5k"
    corpus = px.data.read_corpus(f"{stem}.mtx.gz", metadata=f"{stem}.meta.csv")
    seconds, fit = timed(
        lambda: px.fit(px.models.CTM(20, formula="~ rating + bs(day, df=5)"), corpus)
    )
    table = fit.effects().loc["rating Liberal against Conservative"].join(fit.summary()["stable"])
    for topic, row in table.sort_values("mean", ascending=False).iterrows():
        points = {name: 100 * row[name] for name in ("mean", "lower", "upper", "lowest", "highest")}
        yield {"topic": fit.topic_names[topic]} | points | dict(row[["replicated", "stable"]])

    words = corpus.words.to_numpy()
    texts = [np.repeat(words, row).tolist() for row in corpus.counts.toarray()]
    given = {
        "topics": fit.top_words().values.tolist(),
        "texts": texts,
        "dictionary": Dictionary(texts),
    }
    ours_seconds, ours = timed(fit.coherence)
    for name, measure in (("npmi", "c_npmi"), ("umass", "u_mass")):
        # A window longer than any document is the whole document.
        peer = CoherenceModel(**given, coherence=measure, window_size=10**6, topn=10, processes=1)
        peer_seconds, theirs = timed(peer.get_coherence_per_topic)
        gap = float(np.abs(ours[name] - theirs).max())
        yield {
            "measure": name,
            "largest gap": gap,
            "gensim s": peer_seconds,
            "polyax s": ours_seconds,
            "fit s": seconds,
        }
