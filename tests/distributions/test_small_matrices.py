import numpy as np
import pytest

from polyax.distributions.small_matrices import cholesky


@pytest.mark.parametrize("shape", [(3, 4), (20, 7), (2, 7)], ids=["unrolled", "looped", "LAPACK"])
def test_each_way_gives_numpys_factors(shape):
    roots = np.random.default_rng(0).normal(size=(*shape, 30))
    matrices = roots @ roots.mT
    np.testing.assert_allclose(cholesky(matrices), np.linalg.cholesky(matrices), atol=1e-4)
