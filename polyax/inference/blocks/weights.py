"""The weights of a mixture, their concentration, and the prior of a partition."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import gammaln
from jaxtyping import Array, Bool, Float, Int

from polyax.distributions.special import log_rising
from polyax.distributions.stick_breaking import draw_sticks
from polyax.distributions.uniform import Key, draw_uniform

Sizes = Float[Array, " atom"]


def walk(weights: Float[Array, " option"], uniform: Float[Array, ""]) -> Int[Array, ""]:
    """Turn a uniform into one option, inside a loop that draws one thing at a time."""

    def step(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        return carry[0] + 1, carry[1] - weights[carry[0] + 1]

    start = jnp.asarray(0, jnp.int32), uniform * weights.sum() - weights[0]
    return lax.while_loop(lambda c: (c[1] > 0) & (c[0] < len(weights) - 1), step, start)[0]


def pick(log_weights: Float[Array, " option"], uniform: Float[Array, ""]) -> tuple[Array, Array]:
    """Give `walk` of ``exp(log_weights)``, and the logarithm of their total."""
    top = log_weights.max()
    weights = jnp.exp((log_weights - top).astype(jnp.float32)).astype(log_weights.dtype)
    return walk(weights, uniform), top + jnp.log(weights.sum())


def sum_from(sizes: Float[Array, "*batch atom"]) -> Float[Array, "*batch atom"]:
    """Add each atom's size to those of all later ones."""
    return lax.cumsum(sizes, sizes.ndim - 1, reverse=True)


def log_dp_evidence(alpha: Array, tails: Float[Array, "*batch atom"]) -> Float[Array, "*batch"]:
    """Give the terms of `log_dp_labels` that depend on α, from the sizes' `sum_from`."""
    ends = log_rising(alpha, tails[..., np.array([0, -1])])
    return ends[..., 1] - ends[..., 0] - jnp.log1p(tails[..., :-1] / alpha).sum(axis=-1)


def log_dp_labels(alpha: Array, sizes: Float[Array, "*batch atom"]) -> Float[Array, "*batch"]:
    """Give `Process.log_labels` without a discount, when most of its terms cancel."""
    return gammaln(1 + sizes[..., :-1]).sum(axis=-1) + log_dp_evidence(alpha, sum_from(sizes))


class Process(NamedTuple):
    """The urn in which a row joins n others with weight n − d, or J clusters with weight θ + Jd.

    It is a Pitman-Yor process for d ≥ 0. H symmetric Dirichlet(α) weights have d = −α, θ = Hα.
    """

    strength: Any
    discount: Any

    def opening(self, num_clusters: Array) -> Array:
        return jnp.maximum(self.strength + num_clusters * self.discount, 0)

    def log_block(self, sizes: Array) -> Array:
        """Give log (1 − d)_{n − 1}, a cluster's factor in the prior of the partition."""
        return gammaln(jnp.maximum(sizes, 1) - self.discount) - gammaln(1.0 - self.discount)

    def log_split(self, sizes: Float[Array, "2 *pair"], num_clusters: Any) -> Array:
        """Give the prior log-odds of two clusters against their union, one of ``num_clusters``."""
        blocks = self.log_block(jnp.stack([sizes[0], sizes[1], sizes[0] + sizes[1]]))
        return blocks[0] + blocks[1] - blocks[2] + jnp.log(self.opening(num_clusters))

    def log_partition(self, sizes: Sizes) -> Float[Array, ""]:
        """Give the log-probability of a partition of these sizes, less its `log_block` factors."""
        j = jnp.arange(1, len(sizes))
        opened = jnp.where(j < (sizes > 0).sum(), jnp.log(self.opening(j)), 0).sum()
        return opened - log_rising(self.strength + 1, sizes.sum() - 1)

    def _sticks(self, sizes: Sizes, num_pinned: Array) -> tuple[Array, Array, Array, Array]:
        """Give each stick's two prior shapes, and what the sizes add to each."""
        h = jnp.arange(len(sizes) - 1)
        later = sizes.sum() - jnp.cumsum(sizes)[:-1]
        first = jnp.full_like(later, 1 - self.discount)
        return first, self.opening(h + 1), sizes[:-1] - (h < num_pinned), later

    def log_labels(self, sizes: Sizes, num_pinned: Array) -> Float[Array, ""]:
        """Give the log-probability of labels under truncated sticks, which are integrated out."""
        a, b, own, later = self._sticks(sizes, num_pinned)
        logs = log_rising(jnp.stack([a, b, a + b]), jnp.stack([own, later, own + later]))
        return (logs[0] + logs[1] - logs[2]).sum()

    def draw_log_weights(self, key: Key, sizes: Sizes, num_pinned: Array) -> Sizes:
        """Draw v_h ~ Beta(1 − d + n_h, θ + hd + n_{>h}).

        The first ``num_pinned`` atoms were chosen for being occupied, which uses up one row of
        each.
        """
        a, b, own, later = self._sticks(sizes, num_pinned)
        return draw_sticks(key, a + own, b + later).log_weights

    def draw_log_weights_in_any_order(self, key: Key, sizes: Sizes) -> Sizes:
        """Draw the clusters' weights from a Dirichlet, and break the rest over empty atoms."""
        order = jnp.argsort(sizes == 0, stable=True)
        return (
            jnp.zeros_like(sizes)
            .at[order]
            .set(self.draw_log_weights(key, sizes[order], (sizes > 0).sum()))
        )

    def draw_places(
        self, key: Key, sizes: Sizes, num_pinned: Array
    ) -> tuple[Int[Array, " atom"], Bool[Array, ""]]:
        """Draw where each cluster lies among untruncated sticks, given only the partition.

        Each place in turn goes to one of the remaining clusters, or stays empty, with the urn's
        weights (Pitman 1996). Also say whether the last atom is left empty, as the truncation
        needs.
        """
        size = len(sizes)
        slots, uniforms = jnp.arange(size), draw_uniform(key, (size,))

        def fill(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            h, places = carry
            waiting = places == size
            weights = jnp.r_[
                jnp.where(waiting, sizes - self.discount, 0), self.opening(h + waiting.sum())
            ]
            return h + 1, jnp.where(slots == walk(weights, uniforms[h]), h, places)

        start = (
            jnp.asarray(num_pinned, int),
            jnp.where(slots < num_pinned, slots, jnp.where(sizes > 0, size, -1)),
        )
        places = lax.while_loop(lambda c: (c[0] < size - 1) & (c[1] == size).any(), fill, start)[1]
        free = jnp.argsort((slots[:, None] == places).any(axis=1), stable=True)
        return jnp.where(places < 0, free[jnp.cumsum(places < 0) - 1], places), (
            places < size
        ).all()
