"""What the correctness suite needs to know of regressions."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import pandas as pd

import polyax as px
from polyax.inference.blocks.adaptive_slice import first_moments
from polyax.inference.mixtures.layout import State
from polyax.inference.regression import effects, errors, glm, smooth
from tests.correctness.joint import Joint, run_sweeps
from tests.correctness.mixture_models import BLOCKED

TABLE = pd.DataFrame(
    {
        "x": [-1.0, 0.3, 1.2, -0.4, 0.8],
        "y": [-0.6, 0.9, 1.1, -0.8, 0.2],
        "k": [0, 3, 1, 1, 4],
        "n": [2, 5, 1, 3, 4],
        "kind": [*"uvwuv"],
        "g": [*"aabbc"],
    }
)


def _prepare(module, model):
    table = model.read(TABLE)
    arguments = model.arguments(table) | {"y": None}
    return arguments, *jax.device_put(module.prepare(model.resolve(table), table, BLOCKED))


def _moments(sites, *names):
    found = {name: sites[name] for name in names if name in sites}
    return found | {f"{name} squared": jnp.log1p(x**2) for name, x in found.items()}


def glm_joint(model):
    arguments, data, prior = _prepare(glm, model)
    size = arguments["num_predictors"]

    def advance(key, sites):
        y = sites["y"].astype(float)
        successes = 1.0 * (y == jnp.arange(1, size + 1)[:, None]) if size > 1 else y[None]
        distinct = None if data.outcomes.distinct is None else jnp.stack([y, 1 + 0 * y])
        fresh = data._replace(
            outcomes=data.outcomes._replace(successes=successes, distinct=distinct)
        )
        values = glm.Parameters(
            **{name: sites[name] for name in glm.Parameters._fields if name in sites}
        )
        # The approximation that standardises the intercepts may depend on the data alone.
        near = (
            data.groups
            if data.groups is None
            else glm.approximate(jax.tree.map(lambda x: 0 * x + 0.1, values), fresh)
        )
        point = glm.Point(glm.pack(values, near, prior), jnp.zeros(()), None)
        state = glm.State(
            point._replace(gradient=point.position), prior.start._replace(step=0.7), near
        )
        keys = jax.random.split(key, 3)
        swept = run_sweeps(glm.sweep, keys[0], state, fresh, prior).point.position
        # A Hamiltonian step would hide a wrong Pólya-Gamma step before it, so one often comes last.
        values = glm.draw_coefficients(
            keys[1], glm.unpack(swept, near, fresh, prior)[0], fresh, prior
        )
        last = jnp.where(jax.random.bernoulli(keys[2]), swept, glm.pack(values, near, prior))
        small = glm.observe(state._replace(point=point._replace(position=last)), fresh, prior).small
        if near is not None:
            small["group_scores"] = small["intercepts"] / small["group_scale"][:, None]
        return small

    def statistics(sites):
        predictors = sites["coefficients"] @ data.design.T
        if data.groups is not None:
            predictors += sites["intercepts"][:, data.groups]
        found = _moments(sites, "coefficients", "group_scores", "group_scale", "dispersion")
        return found | {"fit to the data": jnp.tanh(predictors) @ jnp.log1p(sites["y"])}

    return Joint(arguments, "y", advance, statistics, x64=True)


def _blank(module, data, prior):
    return jax.tree.map(
        lambda x: jnp.zeros(x.shape, x.dtype),
        jax.eval_shape(module.init, jax.random.key(0), None, data, prior),
    )


def _from_sites(blank: State, sites, data, atoms):
    labels = (
        jnp.full(data.known.size, data.size, jnp.int32)
        .at[: data.num_rows]
        .set(sites["labels"].astype(jnp.int32))
    )
    return blank._replace(
        labels=labels.reshape(data.known.shape),
        atoms=atoms,
        active=len(data.known),
        **{name: sites[name] for name in ("coefficients", "concentration")},
    )


def _to_sites(state, data):
    return state.atoms | {
        "labels": state.labels.ravel()[: data.num_rows].astype(int),
        "weights": jnp.exp(state.log_weights),
        **{name: getattr(state, name) for name in ("coefficients", "concentration")},
    }


def _of_clusters(sites):
    labels, logs = sites["labels"], jnp.log(sites["concentration"])
    together = labels[0] == labels[1:]
    return {
        "together": together + logs / 100,
        "by alpha": together.sum() * logs,
        "own weight": sites["weights"][labels],
    }


def errors_joint(model):
    arguments, data, prior = _prepare(errors, model)
    prior, blank = prior._replace(search_stop=-1), _blank(errors, data, prior)

    def advance(key, sites):
        y = jnp.resize(sites["y"], data.known.shape)
        fresh = replace(data, design=data.design.at[..., -1].set(y))
        state = _from_sites(blank, sites, data, sites["atoms"])
        state = run_sweeps(errors.sweep, key, state, fresh, prior)
        return _to_sites(state, data) | {"atoms": state.atoms}

    def statistics(sites):
        mean, variance = (sites[name][sites["labels"], 0] for name in ("mean", "variance"))
        white = (sites["y"] - arguments["design"] @ sites["coefficients"] - mean) / variance**0.5
        own = {"errors": white, "own mean": jnp.arcsinh(mean), "own variance": jnp.log(variance)}
        return _moments(sites | own, "coefficients", "concentration", *own) | _of_clusters(sites)

    return Joint(arguments, "errors", advance, statistics, 5000, x64=True)


def effects_joint(model):
    arguments, data, prior = _prepare(effects, model)
    prior, blank = prior._replace(search_stop=-1), _blank(effects, data, prior)
    design, groups, unit = (arguments[name] for name in ("design", "groups", "unit"))

    def advance(key, sites):
        rows = jnp.c_[design, sites["y"]]
        moments = jax.ops.segment_sum(rows[:, :, None] * rows[:, None], groups, 3)
        fresh = replace(data, design=data.design._replace(moments=moments))
        learnt = {
            "noise": sites["noise"] / unit,
            "precision": jnp.linalg.inv(sites["base_covariance"]),
        }
        state = _from_sites(blank, sites, data, {"effects": sites["effects"]})._replace(
            learnt=learnt
        )
        state = run_sweeps(effects.sweep, key, state, fresh, prior)
        return _to_sites(state, data) | {
            "noise": state.learnt["noise"] * unit,
            "base_covariance": jnp.linalg.inv(state.learnt["precision"]),
            **({"departures": state.departures} if model.tolerance else {}),
        }

    def statistics(sites):
        own = sites["effects"][sites["labels"]] + (
            sites["departures"][:-1] if model.tolerance else 0
        )
        mean = design @ sites["coefficients"] + (design[:, arguments["random"]] * own[groups]).sum(
            axis=1
        )
        more = {
            "errors": (sites["y"] - mean) / sites["noise"],
            "own": jnp.arcsinh(own),
            "base": jnp.arcsinh(sites["base_covariance"]),
            "population": jnp.arcsinh(sites["weights"] @ sites["effects"]),
        }
        return _moments(sites | more, "coefficients", "noise", "departures", *more) | _of_clusters(
            sites
        )

    return Joint(arguments, "y", advance, statistics, 5000, x64=True)


def smooth_joint(model):
    arguments, data, prior = _prepare(smooth, model)
    design, features, exact = (
        arguments["design"],
        arguments["features"],
        isinstance(model, px.models.GPRegression),
    )

    moments = first_moments(jnp.zeros(len(prior.units))).at[1:, 1:].add(0.2)

    def advance(key, sites):
        rows = jnp.c_[design if exact else jnp.c_[design, features], sites["y"]]
        fresh = data._replace(rows=rows) if exact else data._replace(moments=rows.T @ rows)
        state = smooth.State(
            {name: sites[name] for name in prior.units}, jnp.zeros(rows.shape[1] - 1), moments
        )
        state = run_sweeps(smooth.sweep, key, state, fresh, prior, 1)
        scores = {} if exact else {"scores": state.linear[1:]}
        return state.hyperparameters | scores | {"coefficients": state.linear[:1]}

    def statistics(sites):
        gaps = sites["y"] - design @ sites["coefficients"]
        more = {
            name: jnp.log(sites[name]) * jnp.log((jnp.diff(gaps) ** 2).sum())
            for name in prior.units
        }
        return _moments(sites | {"gaps": gaps}, "coefficients", "scores", "gaps", *prior.units) | {
            f"{name} by the data": x for name, x in more.items()
        }

    return Joint(arguments, "y", advance, statistics, x64=True)
