import jax
import numpy as np
from numpyro import distributions as dist

from polyax.priors.ordering import pinned, unpinned


def test_a_priors_arrays_come_in_one_order_however_numpyro_lists_them(monkeypatch):
    prior = {"alpha": dist.Gamma(2.0, 3.0).expand([4]), "beta": 5.0}
    for names in (("concentration", "rate"), ("rate", "concentration")):
        monkeypatch.setattr(
            dist.Gamma, "gather_pytree_data_fields", classmethod(lambda _, x=names: x)
        )
        assert np.hstack(jax.tree.leaves(pinned(prior))).tolist() == [2, 3, 5]
        law = unpinned(pinned(prior))["alpha"]
        assert (law.shape(), law.base_dist.rate) == ((4,), 3)
