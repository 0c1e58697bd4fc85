"""A topic model's fit for pyLDAvis, which is installed separately."""

from typing import Any

import numpy as np


def ldavis_arguments(fit: Any) -> dict[str, Any]:
    """pyLDAvis divides by lengths and frequencies, so empty documents and unused words go."""
    corpus = fit.data
    frequencies = corpus.counts.sum(axis=0)
    documents, words = corpus.lengths > 0, frequencies > 0
    topics, proportions = fit.topic_word.values[:, words], fit.doc_topic.values[documents]
    return {
        "topic_term_dists": topics / topics.sum(axis=1, keepdims=True, dtype=np.float64),
        "doc_topic_dists": proportions / proportions.sum(axis=1, keepdims=True, dtype=np.float64),
        "doc_lengths": corpus.lengths[documents],
        "vocab": corpus.words[words].astype(str).tolist(),
        "term_frequency": frequencies[words],
        "sort_topics": False,
        "n_jobs": 1,
    }


def prepare(fit: Any, options: dict[str, Any]) -> Any:
    import pyLDAvis

    class Escaped(pyLDAvis.PreparedData):
        def to_json(self) -> str:
            """The JSON goes inside a script, which the word ``</script>`` would end."""
            return super().to_json().replace("<", "\\u003c")

    prepared = pyLDAvis.prepare(**ldavis_arguments(fit) | options)
    # Its eigenvectors may come back as complex numbers, which JSON cannot hold.
    for axis in "xy":
        prepared.topic_coordinates[axis] = np.real(prepared.topic_coordinates[axis].to_numpy())
    return Escaped(*prepared)
