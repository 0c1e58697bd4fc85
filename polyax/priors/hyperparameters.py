"""Hyperparameters: a number or array is fixed, and a NumPyro distribution is learnt."""

from numbers import Integral, Real
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, ArrayLike, Float
from numpyro import distributions as dist

from polyax.priors.spec import to_spec

Hyperparameter: TypeAlias = ArrayLike | dist.Distribution

# Outside this range, float32 products of concentrations and probabilities under- or overflow.
SMALLEST, LARGEST = 1e-12, 1e12


def check_whole(name: str, value: Any, minimum: int) -> None:
    """Refuse anything but a whole number of at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}")


def is_learnt(value: Hyperparameter) -> bool:
    return isinstance(value, dist.Distribution)


def shape_of(value: Any) -> tuple[int, ...]:
    return value.shape() if is_learnt(value) else np.shape(value)


def elementwise(prior: dist.Distribution) -> dist.Distribution:
    """Undo ``to_event``, which changes how a prior is declared and not what it says."""
    return elementwise(prior.base_dist) if isinstance(prior, dist.Independent) else prior


def as_normal(name: str, prior: Any) -> Any:
    """Undo ``to_event`` and ``expand``, and refuse any prior that is then not normal."""
    if isinstance(prior, dist.Independent | dist.ExpandedDistribution):
        return as_normal(name, prior.base_dist)
    if type(prior) not in (dist.Normal, dist.MultivariateNormal):
        kind = type(prior).__name__
        raise TypeError(f"{name} must be NumPyro's Normal or MultivariateNormal, not {kind}")
    return prior


def check_spread(name: str, value: Any) -> None:
    """Refuse anything but None, or one number from 0 up, in any units."""
    if value is not None and not (isinstance(value, Real) and 0 <= float(value) < np.inf):
        raise ValueError(f"{name} must be one positive number, not {value!r}")


def traced(value: Any) -> Any:
    """Give a hyperparameter one form as an argument, so that no new value of it recompiles."""
    if is_learnt(value):
        return jax.tree.map(lambda x: np.array(x, float), elementwise(value))
    return jax.tree.map(lambda x: np.array(x, float), value, is_leaf=lambda x: isinstance(x, list))


def check_concentration(name: str, value: Any, size: int | None = None) -> None:
    """Refuse a concentration that is not positive, or is neither one value nor ``size`` values."""
    if value is None:
        return
    try:
        to_spec(value)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    if is_learnt(value):
        prior = elementwise(value)
        lowest = getattr(prior.support, "lower_bound", -np.inf)
        if prior.event_shape or prior.is_discrete or np.any(np.asarray(lowest) < 0):
            raise ValueError(
                f"{name} needs a prior on the positive numbers, such as Gamma or LogNormal, "
                f"not {to_spec(value)['name']}"
            )
    else:
        array = np.asarray(value)
        if array.dtype.kind not in "iuf":
            raise TypeError(f"{name} must be a number, an array or a distribution, not {value!r}")
        bad = np.flatnonzero(~((array >= SMALLEST) & (array <= LARGEST)))
        if len(bad):
            place = f"{name}[{bad[0]}]" if array.ndim else name
            raise ValueError(
                f"{place} must be positive, from {SMALLEST:g} to {LARGEST:g}, "
                f"not {array.flat[bad[0]]}"
            )
    if size is not None and shape_of(value) not in ((), (size,)):
        raise ValueError(f"{name} must have one value or {size}, but has shape {shape_of(value)}")


def check_scale(name: str, value: Any) -> None:
    """Refuse anything but one fixed positive number."""
    if is_learnt(value) or value is None or np.ndim(value):
        raise ValueError(f"{name} must be one positive number, not {value!r}")
    check_concentration(name, value)


def check_single(name: str, value: Any) -> None:
    """Refuse anything but one positive number, its prior, or None for a default."""
    check_concentration(name, value)
    if value is not None and shape_of(value):
        raise ValueError(f"{name} must be one value, but has shape {shape_of(value)}")


def starting_value(value: Any, usual: ArrayLike) -> Array:
    """Give a fixed hyperparameter itself, and for a learnt one ``usual`` if its prior allows."""
    if not is_learnt(value):
        return jnp.asarray(value, float)
    usual = jnp.broadcast_to(
        jnp.asarray(usual, float), jnp.broadcast_shapes(shape_of(value), jnp.shape(usual))
    )
    return jnp.where(
        value.support(usual), usual, dist.biject_to(value.support)(jnp.zeros_like(usual))
    )


def declare(name: str, value: Any, size: int) -> Float[Array, " size"]:
    """Inside a program, make a sample site if the value is learnt, and broadcast it."""
    if is_learnt(value):
        value = numpyro.sample(name, value.to_event())
    return jnp.broadcast_to(jnp.asarray(value, float), (size,))
