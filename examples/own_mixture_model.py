"""A model of your own: a mixture of Student t's.

polyax draws labels and sticks, and NUTS the rest.
"""

import jax
import numpy as np
import numpyro
from numpyro import distributions as dist
from numpyro.infer import MCMC, NUTS, CustomGibbs, Gibbs

import polyax as px

rng = np.random.default_rng(0)
y = rng.choice([-5, 4], 300, p=[0.7, 0.3]) + rng.standard_t(3, 300)  # simulated
sticks = px.distributions.StickBreaking(0.5, truncation=10)


def model() -> None:
    weights = numpyro.sample("weights", sticks)
    df = numpyro.sample("df", dist.Gamma(2, 0.2))
    centres = numpyro.sample("centres", dist.Normal(0, 6).expand([10]).to_event(1))
    with numpyro.plate("row", len(y)):
        labels = numpyro.sample("labels", dist.Categorical(weights))
        numpyro.sample("y", dist.StudentT(df, centres[labels]), obs=y)


def update(rng_key: jax.Array, gibbs_sites: dict, hmc_sites: dict) -> dict:
    keys = jax.random.split(rng_key)
    logs = dist.StudentT(hmc_sites["df"], hmc_sites["centres"]).log_prob(y[:, None])
    labels = px.inference.draw_mixture_labels(keys[0], gibbs_sites["weights"], logs)
    return {"labels": labels, "weights": px.inference.draw_stick_weights(keys[1], labels, sticks)}


kernel = Gibbs(
    [(CustomGibbs(update), ["labels", "weights"]), (NUTS(model, max_tree_depth=6), None)]
)
mcmc = MCMC(kernel, num_warmup=300, num_samples=1000, progress_bar=False)
mcmc.run(jax.random.key(0))
draws = mcmc.get_samples()
below = (draws["weights"] * (draws["centres"] < 0)).sum(axis=1)
print(f"weight below 0: {below.mean():.2f}; degrees of freedom: {draws['df'].mean():.1f}")
