import numpy as np
import pytest

from polyax.data import Corpus
from polyax.inference import Chunks
from polyax.inference.tokens import lay_out


@pytest.mark.parametrize("seed", range(40))
def test_every_token_is_placed_once_and_no_step_has_two_of_a_short_document(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.lognormal(-1, 1.5, (rng.integers(1, 40), 1)) * np.ones(9))
    tokens = lay_out(Corpus(counts), 3, Chunks(*rng.integers(1, 12, 4).tolist()))
    found = np.zeros((len(counts) + 1, 10), int)
    np.add.at(found, tuple(tokens.short), 1)
    if tokens.long is not None:
        ids = np.r_[tokens.long_documents, len(counts)]
        np.add.at(found, (ids[tokens.long.documents], tokens.long.words), 1)
    assert (found[:-1] == np.pad(counts, ((0, 0), (0, 1)))).all()
    assert not found[-1, :-1].any()
    for step in np.asarray(tokens.short.documents):
        real = step[step < len(counts)]
        assert len(set(real)) == len(real)
