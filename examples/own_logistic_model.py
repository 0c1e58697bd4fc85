"""A model of your own: logistic coefficients by polyax's Pólya-Gamma block, their scale by NUTS."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions as dist
from numpyro.infer import MCMC, NUTS, HMCGibbs

import polyax as px

rng = np.random.default_rng(0)
design, truth = rng.normal(size=(500, 20)), rng.normal(0, 0.5, 20)  # simulated
y = rng.random(500) < 1 / (1 + np.exp(1 - design @ truth))


def model() -> None:
    intercept = numpyro.sample("intercept", dist.StudentT(3, 0, 2.5))
    scale = numpyro.sample("scale", dist.HalfCauchy(1))
    beta = numpyro.sample("beta", dist.Normal(0, scale).expand([20]).to_event(1))
    numpyro.sample("y", dist.Bernoulli(logits=intercept + jnp.dot(design, beta)), obs=y)


def update(rng_key: jax.Array, gibbs_sites: dict, hmc_sites: dict) -> dict:
    prior, offset = dist.Normal(0, hmc_sites["scale"]), hmc_sites["intercept"]
    draw = px.inference.draw_logistic_coefficients
    return {"beta": draw(rng_key, gibbs_sites["beta"], design, y, prior, offset=offset)}


mcmc = MCMC(
    HMCGibbs(NUTS(model), update, ["beta"]), num_warmup=300, num_samples=1500, progress_bar=False
)
mcmc.run(jax.random.key(0))
mcmc.print_summary()
