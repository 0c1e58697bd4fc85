"""A posterior by importance sampling from the prior of the model's program. It suits tiny data."""

import jax
import numpy as np
from numpyro import handlers
from scipy import special

import polyax as px
from polyax.api import REGISTRY
from polyax.inference.programs import compiler_options

# Gibbs samplers estimate these with some parameters integrated out, or a baseline by rounding.
_ESTIMATED_OTHERWISE = {
    "doc_entropy",
    "word_log_probability",
    "num_topics",
    "num_large_topics",
    "topic_share",
}


def by_weighting(model, data, size=40_000):
    table = model.read(data)
    model = model.resolve(table)
    baseline = REGISTRY[type(model)].methods["nuts"]
    problem = baseline.prepare(model, table, px.inference.NUTS())[0]

    def draw(key):
        keys = jax.random.split(key)
        trace = handlers.trace(handlers.seed(model.program, keys[0])).get_trace(**problem.arguments)
        observed = (x for x in trace.values() if x.get("is_observed"))
        sites = {name: x["value"] for name, x in trace.items()} | {"rng_key": keys[1]}
        small = problem.observe_sites(sites, model, problem.arguments).small
        small = {name: x for name, x in model.in_data_units(table, small).items() if x.size < 20}
        return sum(x["fn"].log_prob(x["value"]).sum() for x in observed), small

    keys = jax.random.split(jax.random.key(0, impl="philox4x32"), size)
    draw_all = jax.jit(lambda keys: jax.lax.map(draw, keys), compiler_options=compiler_options())
    logs, variables = jax.device_get(draw_all(keys))
    weights = special.softmax(logs)
    assert 1 / (weights**2).sum() > 300

    def estimate(x):
        mean = np.tensordot(weights, x, 1)
        return mean, np.sqrt(np.tensordot(weights**2, (x - mean) ** 2, 1)) + 1e-9

    skipped = _ESTIMATED_OTHERWISE | {"row_log_probability"}
    return {name: estimate(x) for name, x in variables.items() if name not in skipped}
