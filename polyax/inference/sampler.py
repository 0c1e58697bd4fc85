"""What the driver needs to know of a sampler."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from jax import lax
from jaxtyping import Array, Float, Int

from polyax.distributions.uniform import Key

Variables = dict[str, Array]
Index = Int[Array, ""]
Fraction = Float[Array, ""]
Carry = TypeVar("Carry")


STATISTIC = "sample_stats/"


def when(due: Array, step: Callable[[Carry], Carry], carry: Carry) -> Carry:
    # A loop of one turn or none updates in place, where `lax.cond` would copy.
    return lax.fori_loop(0, due.astype(int), lambda _, carry: step(carry), carry)


class Schedule(NamedTuple):
    """A chain's length. The first ``num_heuristic`` of the warm-up sweeps are not exact.

    The first ``num_earlier`` of the draws are those of a fit that is being extended.
    """

    num_warmup: int
    num_samples: int
    thinning: int = 1
    num_heuristic: int = 0
    num_snapshots: int = 0
    num_earlier: int = 0

    @property
    def num_sweeps(self) -> int:
        return self.num_warmup + self.num_samples * self.thinning


class Observation(NamedTuple):
    """What a draw leaves behind: every value of the small variables, and means of the large.

    Small variables whose names start with `STATISTIC` describe the run, and not the model.
    """

    small: Variables
    large: Variables


class Search(NamedTuple):
    """A heuristic that reaches the posterior sooner than exact sweeps do.

    Attributes
    ----------
    start
        ``(key, data, prior) -> guess``, at random.
    improve
        ``(key, guess, data, prior, fraction) -> guess``, with the fraction rising from 0 to 1.
    """

    start: Callable[[Key, Any, Any], Any]
    improve: Callable[[Key, Any, Any, Any, Fraction], Any]


class Sampler(NamedTuple):
    """Pure functions over a state. Data and priors are their arguments, so they compile once.

    Attributes
    ----------
    init
        ``(key, guess, data, prior) -> state``. The guess is None if there is no search.
    sweep
        ``(key, state, data, prior, index) -> state``. The index is 0 at the first sweep after
        warm-up. From there on a sweep leaves the posterior invariant, whatever the index; before
        it, the sweep may tune itself.
    observe
        ``(state, data, prior) -> Observation``.
    snapshot
        ``(key, state, data, prior) ->`` one draw of the large variables.
    by_row
        If the rows can be spread over devices, how the paths end of those arrays in the state and
        the large variables whose first axis goes with the rows. See `polyax.inference.shards`.
    uneven
        Whether one sweep may take a thousand times as long as the last.
    """

    init: Callable[[Key, Any, Any, Any], Any]
    sweep: Callable[[Key, Any, Any, Any, Index], Any]
    observe: Callable[[Any, Any, Any], Observation]
    snapshot: Callable[[Key, Any, Any, Any], Variables] | None = None
    search: Search | None = None
    by_row: tuple[str, ...] = ()
    uneven: bool = False


class Method(NamedTuple):
    """A sampler, with what is done for it on the host.

    Attributes
    ----------
    prepare
        ``(resolved model, data, settings) -> (data, prior)``, as the sampler takes them.
    default_schedule
        ``(resolved model, data) -> Schedule``. Another warm-up keeps its share of heuristic sweeps.
    run
        ``(resolved model, data, Run) -> (model, chains)``, if it takes more than preparing the data
        and running the chains once.
    x64
        Whether the sampler needs float64, whatever the user has chosen.
    """

    sampler: Sampler
    prepare: Callable[[Any, Any, Any], tuple[Any, Any]]
    default_schedule: Callable[[Any, Any], Schedule]
    run: Callable[[Any, Any, Any], tuple[Any, list]] | None = None
    x64: bool = False
