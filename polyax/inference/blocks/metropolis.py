"""Random-walk steps, and the tuning of step sizes during warm-up."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from polyax.distributions.uniform import Key, draw_normal_and_uniform, draw_uniform

Batch = Float[Array, "*batch"]


def draw_stride(key: Key, shape: tuple[int, ...] = ()) -> Batch:
    """Draw a symmetric step that is seldom short, and so seldom wasted (Yang and Rodríguez 2013).

    It is best accepted 30% of the time.
    """
    normal, uniform = draw_normal_and_uniform(key, shape)
    return jnp.where(uniform < 0.5, -0.95, 0.95) + 0.3 * normal


def accepts(key: Key, log_ratio: Batch) -> Bool[Array, "*batch"]:
    """Decide Metropolis steps.

    A ratio that is NaN or infinite comes of overflow, and is refused.
    """
    return (jnp.log(draw_uniform(key, log_ratio.shape)) < log_ratio) & (log_ratio < jnp.inf)


def tune(
    step: Batch, accepted: Bool[Array, "*batch"], target: float, index: Int[Array, ""]
) -> Batch:
    """Move step sizes towards an acceptance rate, ever more gently until warm-up ends."""
    return step * jnp.exp(jnp.clip(-index / 500, 0, 0.5) * (accepted - target))
