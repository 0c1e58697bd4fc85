import jax
import jax.numpy as jnp
import numpy as np
import pytest

from polyax.api import REGISTRY
from polyax.inference import Gibbs, driver
from polyax.inference.driver import run_chains
from polyax.inference.sampler import Observation, Sampler, Schedule, Search
from tests.correctness.cases import CASES

# Its state counts heuristic sweeps in thousandths, and exact ones in units of the prior.
COUNTER = Sampler(
    init=lambda key, guess, data, prior: guess,
    sweep=lambda key, state, data, prior, index: state + prior,
    observe=lambda state, data, prior: Observation({"x": state}, {"x": state}),
    snapshot=lambda key, state, data, prior: {"x": state},
    search=Search(lambda *_: jnp.zeros(()), lambda key, guess, *_: guess + 1 / 1024),
)


@pytest.mark.parametrize("num_samples", [1, 7, 2500])
def test_the_right_sweeps_are_kept(num_samples):
    schedule = Schedule(10, num_samples, thinning=3, num_heuristic=4, num_snapshots=2)
    reports = []
    chains = run_chains(COUNTER, None, [1.0, 0.5], schedule, 0, reports.append)
    assert sum(reports) == 2 * schedule.num_sweeps
    for chain, step in zip(chains, [1, 0.5], strict=True):
        expected = 4 / 1024 + step * (6 + 3 * np.arange(1, num_samples + 1))
        assert (chain.draws["x"] == expected).all()
        assert chain.means["x"] == pytest.approx(expected.mean())
        assert (chain.snapshots["x"] == expected[driver.snapshot_draws(schedule)]).all()
        assert chain.state == expected[-1] == chain.snapshots["x"][-1]


def test_a_failing_chain_stops_the_others_and_its_error_is_the_one_raised():
    calls = []

    def report(sweeps):
        calls.append(sweeps)
        if len(calls) == 2:
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        run_chains(COUNTER, None, [1.0] * 4, Schedule(2 * 10**9, 1), 0, report)
    assert sum(calls) < 10**9


def test_chains_that_pause_after_warm_up_go_on_to_the_same_draws():
    noisy = COUNTER._replace(sweep=lambda key, state, *_: state + jax.random.uniform(key))
    arguments = noisy, None, [1.0, 1.0], Schedule(10, 5, num_heuristic=4, num_snapshots=1), 3
    resumed = run_chains(*arguments, resume=run_chains(*arguments, warm_up_only=True))
    np.testing.assert_equal(resumed, run_chains(*arguments))


@pytest.mark.parametrize(
    "name",
    [
        "LDA",
        "CTM",
        "DMRegression, sparse",
        "LogisticNormalCounts",
        "DPMixture",
        "DMMixture",
        "HDPMixture",
        "NestedDP",
        "DensityRegression",
        "MultinomialRegression",
        "DPCurves",
        "GPRegression",
    ],
)
def test_sweeps_lower_for_a_gpu(name, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    table = CASES[name].model.read(CASES[name].data)
    model = CASES[name].model.resolve(table)
    sampler, prepare, *_, x64 = REGISTRY[type(model)].methods["gibbs"]

    def one_sweep(key, data, prior):
        guess = sampler.search and sampler.search.start(key, data, prior)
        return sampler.sweep(key, sampler.init(key, guess, data, prior), data, prior, jnp.array(0))

    data, prior = prepare(model, table, Gibbs())
    with jax.enable_x64(x64):
        traced = jax.jit(one_sweep).trace(jax.random.key(0, impl="philox4x32"), data, prior)
        text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "lapack" not in text
    assert "callback" not in text
