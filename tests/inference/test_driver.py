import re
from contextlib import suppress

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export

import polyax as px
from polyax.api import REGISTRY
from polyax.inference import driver, memory
from polyax.inference.chain import snapshot_draws
from polyax.inference.driver import run_chains
from polyax.inference.placement import Placement
from polyax.inference.programs import Inputs, chain_seeds, programs
from polyax.inference.sampler import Observation, Sampler, Schedule, Search
from polyax.inference.settings import as_settings
from polyax.results.checkpoints import CheckpointFolder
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
        assert (chain.snapshots["x"] == expected[snapshot_draws(schedule)]).all()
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
    resumed = run_chains(
        *arguments, resume=[x.paused() for x in run_chains(*arguments, warm_up_only=True)]
    )
    np.testing.assert_equal(resumed, run_chains(*arguments))


NOISY = COUNTER._replace(
    sweep=lambda key, state, *_: state + jax.random.uniform(key),
    search=Search(
        lambda key, *_: jax.random.uniform(key),
        lambda key, guess, *_: guess + jax.random.uniform(key),
    ),
)
RUN = NOISY, None, [1.0] * 3, Schedule(6, 4, thinning=2, num_heuristic=3, num_snapshots=2), 3


@pytest.mark.parametrize("chain_method", ["sequential", "vectorized"])
def test_chains_that_are_stopped_after_any_sweep_go_on_to_the_same_draws(
    chain_method, tmp_path, monkeypatch
):
    monkeypatch.setattr(driver, "SECONDS_PER_CALL", 0)
    options = {"chain_method": chain_method, "checkpoints": CheckpointFolder(tmp_path, "", 0, 1)}
    expected, found, stops = run_chains(*RUN), None, 0
    save = options["checkpoints"].save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    options["checkpoints"].save = save_and_stop
    while found is None:
        with suppress(KeyboardInterrupt):
            found = run_chains(*RUN, **options)
        stops += 1
    np.testing.assert_equal(found, expected)
    assert stops > RUN[3].num_sweeps
    assert len(list(tmp_path.glob("*/*"))) == (3 if chain_method == "sequential" else 1)


def test_a_damaged_checkpoint_costs_only_time(tmp_path):
    folder = CheckpointFolder(tmp_path, "", 60, 1)
    expected = run_chains(*RUN, checkpoints=folder)
    [path, *_] = tmp_path.glob("*/*.npz")
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.warns(px.results.CheckpointWarning, match="damaged"):
        np.testing.assert_equal(run_chains(*RUN, checkpoints=folder), expected)


def test_a_fit_too_large_for_memory_is_refused_before_any_sweep(monkeypatch):
    wide = COUNTER._replace(
        observe=lambda state, *_: Observation({"x": jnp.full(10**6, state)}, {})
    )
    with pytest.raises(MemoryError, match=r"about 8,000\.\d GB of memory.*fewer num_samples"):
        run_chains(wide, None, [1.0], Schedule(1, 10**6), 0, pytest.fail)
    monkeypatch.setattr(memory, "_free_on_device", lambda: 8)
    with pytest.raises(MemoryError, match=r"on each device.*chain_method='sequential'"):
        run_chains(*RUN, pytest.fail, chain_method="vectorized")


# One row for each sampler. The baselines are the same code for every model.
SAMPLERS = {
    REGISTRY[type(case.model)].methods[getattr(case.method, "name", case.method)].sampler: (
        name,
        case.method,
    )
    for name, case in CASES.items()
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "method"),
    [
        *SAMPLERS.values(),
        ("DMMixture", "gibbs"),
        *((x, {"num_devices": 2}) for x in ("LDA", "DPMixture")),
        *(("DMCounts", x) for x in ("nuts", "svi", "map")),
    ],
    ids=lambda x: str(getattr(x, "name", x)),
)
def test_vectorised_sweeps_export_for_cuda_with_no_call_to_the_host(name, method, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    table, settings = (
        CASES[name].model.read(CASES[name].data),
        as_settings(getattr(method, "name", method)),
    )
    model = CASES[name].model.resolve(table)
    sampler, prepare, *_, x64 = REGISTRY[type(model)].methods[settings.name]
    data, prior = prepare(model, table, settings)
    with jax.enable_x64(x64):
        where = Placement(True, settings.num_devices, sampler.by_row)
        jitted = programs(sampler, where)
        seeds, priors = where.put([(chain_seeds(0, c), prior) for c in range(2)])
        inputs = Inputs(seeds, data, priors, Schedule(1, 1))
        guess = where.abstract(jitted.start.eval_shape(inputs))
        calls = [(jitted.sample, where.abstract(jitted.init.eval_shape(guess, inputs)))]
        for function, carry in calls + [(jitted.search, guess)] * bool(sampler.search):
            text = export.export(function, platforms=["cuda"])(carry, inputs, 0, 1).mlir_module()
            assert not re.search(r"custom_call @\w*(lapack|callback)", text)


@pytest.mark.slow
def test_the_calls_of_nuts_grow_slowly_however_quick_its_first_sweeps():
    model = px.models.DMCounts()
    table, method = model.read([[3, 1], [0, 4]]), REGISTRY[px.models.DMCounts].methods["nuts"]
    problem, numbers = method.prepare(model.resolve(table), table, px.inference.NUTS())
    counts = []
    run_chains(method.sampler, problem, [numbers], Schedule(20, 5), 0, counts.append)
    assert sum(counts) == 25
    assert (np.array(counts[1:]) <= 2 * np.array(counts[:-1])).all()
