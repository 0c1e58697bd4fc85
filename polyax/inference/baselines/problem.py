"""A model's program as a function of one unconstrained vector."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, Float
from numpyro import handlers
from numpyro.infer.util import constrain_fn, potential_energy, unconstrain_fn

from polyax.distributions.uniform import Key, draw_uniform
from polyax.inference.sampler import STATISTIC, Observation, Variables
from polyax.inference.settings import Settings
from polyax.models import Model

Point = Float[Array, " coordinate"]
ObserveSites = Callable[[Variables, Any, dict[str, Any]], Observation]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Problem:
    """Arrays and priors are traced. Sizes, and the names and shapes of the sites, are static."""

    model: Model
    arrays: dict[str, Any]
    sizes: tuple[tuple[str, int], ...] = field(metadata={"static": True})
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = field(metadata={"static": True})
    options: tuple[tuple[str, Any], ...] = field(metadata={"static": True})
    observe_sites: ObserveSites = field(metadata={"static": True})

    @property
    def arguments(self) -> dict[str, Any]:
        return self.arrays | dict(self.sizes)

    def _apply(self, function: Callable, point: Point, **options: Any) -> Any:
        ends = np.cumsum([np.prod(shape, dtype=int) for _, shape in self.shapes])
        parts = zip(self.shapes, jnp.split(point, ends[:-1]), strict=True)
        sites = {name: part.reshape(shape) for (name, shape), part in parts}
        # Every value comes from a transform to its support, and rounding would fail the checks.
        with numpyro.validation_enabled(False):
            return function(self.model.program, (), self.arguments, sites, **options)

    def potential(self, point: Point) -> Float[Array, ""]:
        """Give minus the log density of the unconstrained coordinates."""
        return self._apply(potential_energy, point)

    def start(self, key: Key, numbers: dict) -> Point:
        """Give the user's start, or draw each coordinate from Uniform(−2, 2), as NumPyro does."""
        if "start" not in numbers:
            return (
                4 * draw_uniform(key, (sum(int(np.prod(shape)) for _, shape in self.shapes),)) - 2
            )
        with numpyro.validation_enabled(False):
            sites = unconstrain_fn(self.model.program, (), self.arguments, numbers["start"])
        return jnp.concatenate([sites[name].ravel() for name, _ in self.shapes]).clip(-40, 40)

    def observe(self, point: Point, key: Key | None, **statistics: Array) -> Observation:
        """``key`` is for any sites that the program sums out. It is None at a mode."""
        sites = self._apply(constrain_fn, point, return_deterministic=True) | {"rng_key": key}
        small, large = self.observe_sites(sites, self.model, self.arguments)
        return Observation(small | {STATISTIC + name: x for name, x in statistics.items()}, large)


def snapshot(key: Key, state: Any, problem: Problem, numbers: dict) -> Variables:
    return problem.observe(state.point, key).large


def _latent_shapes(model: Model, arguments: dict[str, Any]) -> tuple:
    shapes = {}

    def placeholder(site: dict) -> Array | None:
        if site["type"] != "sample" or site["is_observed"]:
            return None
        transform = numpyro.distributions.biject_to(site["fn"].support)
        shapes[site["name"]] = tuple(transform.inverse_shape(site["fn"].shape()))
        return jnp.zeros(site["fn"].shape())

    jax.eval_shape(
        lambda: handlers.substitute(model.program, substitute_fn=placeholder)(**arguments)
    )
    return tuple(shapes.items())


def prepare(
    observe_sites: ObserveSites, model: Model, data: Any, settings: Settings
) -> tuple[Problem, dict[str, np.ndarray]]:
    """Give the problem, and those settings that are real numbers and so can be traced."""
    arguments, options = model.arguments(data), asdict(settings)
    del options["num_snapshots"]
    shapes = _latent_shapes(model, arguments)
    if not shapes:
        raise ValueError(f"everything in {model} is fixed, so {settings.name!r} has nothing to do")
    sizes = tuple((name, x) for name, x in arguments.items() if isinstance(x, int))
    arrays = {name: x for name, x in arguments.items() if not isinstance(x, int)}
    reals: list[str] = [name for name in ("learning_rate", "target_accept_prob") if name in options]
    numbers = {name: np.array(options.pop(name), float) for name in reals}
    problem = Problem(
        model.as_argument(), arrays, sizes, shapes, tuple(options.items()), observe_sites
    )
    return problem, numbers
