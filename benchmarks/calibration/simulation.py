"""Parameters from a model's prior, and data from its program, in the form that a user gives."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from numpyro import handlers

from polyax.components import Gaussian
from polyax.models import MultinomialRegression
from polyax.models.dp_effects import GroupEffects
from polyax.models.glm import GLM
from polyax.models.mixtures import Mixture
from polyax.models.regression import Regression

_OBSERVED = "y", "counts"


class Truth(NamedTuple):
    """The program's sites, and the model and table in whose units they are."""

    sites: dict[str, Any]
    log_likelihood: float
    model: Any
    table: Any


def _log_likelihood(model: Any, arguments: dict[str, Any], trace: dict[str, Any]) -> Any:
    """Give what a fit's pointwise values add up to: for a mixture, with its labels summed out."""
    site = trace.get("errors") or trace.get("y") or trace["counts"]
    if "atoms" not in trace or not hasattr(model, "family"):
        return site["fn"].log_prob(site["value"]).sum() if "fn" in site else 0.0
    atoms = jax.tree.map(lambda x: x[:, None], trace["atoms"]["value"])
    law = arguments.get("family", model.family).distribution(atoms, arguments.get("given"))
    weights = getattr(trace["labels"]["fn"], "base_dist", trace["labels"]["fn"]).logits
    return jax.nn.logsumexp(weights + law.log_prob(site["value"]).T, axis=1).sum()


def _in_data_units(model: Any, table: Any, y: np.ndarray) -> tuple[np.ndarray, float]:
    """Also give what that takes from the log density of a row."""
    if isinstance(model, MultinomialRegression):
        return np.array(model.levels(table))[y], 0
    if isinstance(model, Regression) and not isinstance(model, GLM):
        centre, scale, _ = model.units(table)
        return centre + scale * y, np.log(scale)
    if isinstance(model, Mixture) and isinstance(model.family, Gaussian):
        scale = np.sqrt(np.diag(model.family.prior.scale_matrix))
        return model.family.prior.loc + scale * y, np.log(scale).sum()
    return y, 0


def simulate(
    model: Any, template: Any, responses: list[str], count: int, seed: int
) -> Iterator[tuple[Any, Any, Truth]]:
    """Give so many models to fit, each with its data and the truth behind them."""
    table = model.read(template)
    model = model.resolve(table)
    arguments = {k: x for k, x in model.arguments(table).items() if k not in _OBSERVED}

    def draw(key: Any) -> tuple[dict[str, Any], Any]:
        trace = handlers.trace(handlers.seed(model.program, key)).get_trace(**arguments)
        sites = {name: x["value"] for name, x in trace.items() if x["type"] != "plate"}
        return sites, _log_likelihood(model, arguments, trace)

    with jax.enable_x64(True):
        keys = jax.random.split(jax.random.key(seed), count)
        every = jax.device_get(jax.jit(lambda keys: jax.lax.map(draw, keys))(keys))
    for i in range(count):
        sites, value = jax.tree.map(lambda x, i=i: x[i], every)
        y, log_scale = _in_data_units(model, table, sites.get("y", sites.get("counts")))
        data, own = y, model
        if responses:
            data = template.assign(**dict(zip(responses, y.reshape(len(y), -1).T, strict=True)))
        if isinstance(model, MultinomialRegression) and len(set(y)) < len(model.levels(table)):
            continue  # Leaving data out for what they are leaves the ranks uniform.
        if isinstance(model, GroupEffects):
            # This one prior is in the response's standard deviations, so undo that.
            own = model._with(effect_scale=model.effect_scale * model.units(table).scale / y.std())
        yield own, data, Truth(sites, value - len(y) * log_scale, model, table)
