"""Exact gamma and Dirichlet draws, in rounds that treat a whole array at once."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from polyax.distributions.fusion import draw_in_chunks, stored
from polyax.distributions.uniform import Key, as_philox, draw_normal_and_uniform

# Up to this size, whole rounds cost less than the time it takes to compile sparse ones.
_SMALL = 50_000


def propose_gamma(
    key: Key, concentration: Float[Array, "*batch"]
) -> tuple[Float[Array, "*batch"], Float[Array, "*batch"]]:
    """Make one round of Marsaglia and Tsang (2000), for concentrations of at least 1.

    Returns
    -------
    value, slack
        The round succeeds, at least 95% of the time, where ``slack < 0``. There ``value`` is
        Gamma(concentration, 1) and ``slack`` is the log of an independent uniform.
    """
    normal, uniform = draw_normal_and_uniform(key, concentration.shape)
    d = concentration - 1 / 3
    root = stored(1 + normal * lax.rsqrt(9 * d))
    # The paper's bound, with the terms that cancel at large d removed by hand.
    t = root - 1
    bound = 3 * d * (jnp.log(root) - t * (1 - t * (1 / 2 - t / 3)))
    return d * root**3, stored(jnp.log(uniform) - bound)


def _propose_log_gamma(key: Key, concentration: Float[Array, " n"]) -> Float[Array, " n"]:
    """One round for any concentration a, as Gamma(a + 1) U^(1/a); +inf marks a failure."""
    value, slack = propose_gamma(key, concentration + 1)
    return jnp.where(slack < 0, jnp.log(value) + slack / concentration, jnp.inf)


def _by_whole_rounds(key: Key, concentration: Float[Array, " n"]) -> Float[Array, " n"]:
    """Repeat rounds on the whole array until every element has succeeded."""

    def retry(carry: tuple[Key, Array]) -> tuple[Key, Array]:
        key, round_key = jax.random.split(carry[0])
        proposal = _propose_log_gamma(round_key, concentration)
        return key, jnp.where(carry[1] == jnp.inf, proposal, carry[1])

    start = key, jnp.full_like(concentration, jnp.inf)
    return lax.while_loop(lambda carry: (carry[1] == jnp.inf).any(), retry, start)[1]


def _by_sparse_rounds(key: Key, concentration: Float[Array, " n"]) -> Float[Array, " n"]:
    """After one whole round, note the failures as bits, and retry one in each 32 at a time."""
    key, round_key = jax.random.split(key)
    draws = draw_in_chunks(round_key, concentration, lambda k, a, _: _propose_log_gamma(k, a))
    failed = jnp.pad(draws == jnp.inf, (0, -len(draws) % 32)).reshape(-1, 32)
    bits = (failed.astype(jnp.uint32) << jnp.arange(32, dtype=jnp.uint32)).sum(1, dtype=jnp.uint32)

    def retry(carry: tuple[Key, Array, Array]) -> tuple[Key, Array, Array]:
        key, draws, bits = carry
        key, round_key = jax.random.split(key)
        lowest = bits & -bits
        index = 32 * jnp.arange(len(bits)) + lax.population_count(lowest - 1).astype(int)
        index = jnp.where(bits > 0, index, len(draws))
        proposal = _propose_log_gamma(round_key, concentration.at[index].get(mode="clip"))
        draws = draws.at[index].set(proposal, mode="drop")
        failed_again = draws.at[index].get(mode="clip") == jnp.inf
        return key, draws, jnp.where(failed_again, bits, bits ^ lowest)

    return lax.while_loop(lambda carry: carry[2].any(), retry, (key, draws, bits))[1]


@jax.custom_jvp
def _log_gamma(key: Key, concentration: Float[Array, " n"]) -> Float[Array, " n"]:
    draw = _by_sparse_rounds if concentration.size > _SMALL else _by_whole_rounds
    return draw(key, concentration)


@_log_gamma.defjvp
def _log_gamma_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """Hold the draw's quantile fixed. Near 0, where x may underflow, the CDF is x^a / Γ(a + 1)."""
    key, a = primals
    logs = _log_gamma(key, a)
    small = logs < -30
    x = jnp.exp(jnp.where(small, 0, logs))
    slope = jnp.where(small, (lax.digamma(a + 1) - logs) / a, lax.random_gamma_grad(a, x) / x)
    return logs, slope * tangents[1]


@jax.jit
def draw_log_gamma(key: Key, concentration: Float[ArrayLike, "*batch"]) -> Float[Array, "*batch"]:
    """Draw the logarithm of a Gamma(concentration, 1) variate, which cannot underflow.

    A concentration of 0 gives -inf; a negative or infinite one gives NaN. The draw is
    differentiable in the concentration.

    Examples
    --------
    >>> draws = draw_log_gamma(jax.random.key(0), jnp.full(1000, 0.001))
    >>> bool(jnp.isfinite(draws).all())
    True
    """
    concentration = jnp.asarray(concentration, float)
    valid = (concentration >= 0) & (concentration < jnp.inf)
    flat = jnp.where(valid, concentration, 1).ravel()
    return jnp.where(valid, _log_gamma(as_philox(key), flat).reshape(valid.shape), jnp.nan)


def draw_gamma(key: Key, concentration: Float[ArrayLike, "*batch"]) -> Float[Array, "*batch"]:
    """Draw from Gamma(concentration, 1). Use `draw_log_gamma` where the result may underflow."""
    return jnp.exp(draw_log_gamma(key, concentration))


def draw_dirichlet(
    key: Key, concentration: Float[ArrayLike, "*batch"], axis: int = -1
) -> Float[Array, "*batch"]:
    """Draw Dirichlet vectors along ``axis``. They sum to 1 however small the concentrations.

    Examples
    --------
    >>> draw_dirichlet(jax.random.key(0), jnp.full((2, 5), 1e-4)).sum(axis=-1).round(5).tolist()
    [1.0, 1.0]
    """
    return jax.nn.softmax(draw_log_gamma(key, concentration), axis=axis)


def refresh_dirichlet(
    key: Key,
    current: Float[Array, "category vector"],
    counts: Int[Array, "category vector"],
    concentration: Float[Array, "*category"],
    mass: Float[Array, " vector"],
) -> Float[Array, "category vector"]:
    """Take a Markov step that leaves each column's Dirichlet(concentration + counts) invariant.

    It renews at least 95% of the entries, and costs less than `draw_dirichlet`. ``current`` must be
    part of the chain's state under this same conditional, so do not call it after a step that
    integrated the vectors out. ``mass`` is each column's sum of concentration and counts. It must
    be at least 1, or a whole column may underflow.

    A fresh gamma total turns a column into independent gammas. Each is offered one round, and keeps
    its value if that fails, which does not depend on the value.
    """
    total_key, round_key = jax.random.split(key)
    by_row = jnp.broadcast_to(concentration, len(counts))
    old_total = draw_gamma(total_key, mass)

    def renew(key: Key, old: Array, take: Callable[[Array], Array]) -> Array:
        # Short rows vectorise badly, so the round is on a flat array.
        flat = stored((take(counts) + take(by_row)[:, None]).ravel())
        value, slack = propose_gamma(key, flat + 1)
        new = stored(jnp.where(slack < 0, value * jnp.exp(slack / flat), -1)).reshape(old.shape)
        return jnp.where(new < 0, old * old_total, new)

    gammas = draw_in_chunks(round_key, current, renew)
    return gammas * (1 / gammas.sum(axis=0))
