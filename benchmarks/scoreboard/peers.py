"""Each model's fastest peer, in a process of its own. It prints the peer's rate as JSON.

    python -m benchmarks.scoreboard.peers PEER CONFIG

A rate is in the units of `benchmarks.scoreboard.user.yield_of`, a second, without compilation.
"""

import json
import signal
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import polyax as px
from benchmarks.mixtures import BAYESM
from benchmarks.scoreboard.user import read, yield_of
from benchmarks.timing import run_r, timed
from polyax.inference.placement import num_cores
from polyax.models import DMCounts, DMRegression
from polyax.models.glm import GLM
from polyax.models.smooth import Smooth
from polyax.results.diagnostics import convergence

SECONDS = 20


def _interrupt(*_: Any) -> None:
    raise KeyboardInterrupt


def _nuts_rate(model: Any, data: Any, method: Any, **lengths: int) -> tuple[float, float | None]:
    """Give the rate and the seconds or, if it is stopped, its iterations a second and None."""
    signal.signal(signal.SIGALRM, _interrupt)
    with tempfile.TemporaryDirectory() as folder:
        signal.alarm(SECONDS)
        try:
            options = {"method": method, "num_chains": num_cores(), "checkpoint": folder}
            seconds, found = timed(partial(px.fit, model, data, **options, **lengths))
            return yield_of(found) / seconds, seconds
        except KeyboardInterrupt:
            done = sum(int(x.suffixes[0][1:]) for x in Path(folder).glob("*/*.npz"))
            return max(done, 1) / SECONDS, None
        finally:
            signal.alarm(0)


def nuts(model: Any, data: Any) -> dict:
    """A chain on each core. A regression also gets a dense mass, and the better of the two counts.

    A run of 150 + 150 is credited double, for its warm-up. If it is quick, a longer one replaces
    it.
    """
    found, masses = [], {"NUTS": False}
    if isinstance(model, DMCounts | DMRegression | GLM | Smooth):
        masses["dense NUTS"] = True
    for name, dense in masses.items():
        method = px.inference.NUTS(dense_mass=dense)
        px.fit(model, data, method=method, num_chains=1, num_warmup=0, num_samples=1)
        rate, seconds = _nuts_rate(model, data, method, num_warmup=150, num_samples=150)
        rate *= 2 if seconds else 1
        if seconds and seconds < 2:
            draws = int(min(8000, 150 * 5 / seconds))
            lengths = {"num_warmup": min(1000, draws // 4), "num_samples": draws}
            longer, finished = _nuts_rate(model, data, method, **lengths)
            rate = longer if finished else rate
        found.append({"peer": name, "rate": rate, "stopped": not seconds})
    return max(found, key=lambda x: x["rate"])


def tomotopy(model: Any, data: Any) -> dict:
    """It runs on one core, and is credited with all. Its HDP starts from 100 topics."""
    from benchmarks.peer import Tomotopy

    kind = type(model).__name__.removesuffix("Topics")
    peer = Tomotopy(kind, data.counts, getattr(model, "num_topics", 100), seed=0)
    sweeps = 10 * int(np.clip(20 * 2 / peer.train(20, workers=1) / 10, 1, 200))
    return {"peer": "tomotopy", "rate": num_cores() * sweeps / peer.train(sweeps, workers=1)}


_FINITE = """y <- scale(as.matrix(read.csv("{path}"))); set.seed(1)
    run <- list(R = 3500, keep = 1, nprint = 0)
    draws <- c(); seconds <- system.time(for (chain in 1:4) invisible(capture.output(
      draws <- c(draws, apply(
        bayesm::rnmixGibbs(list(y = y), list(ncomp = {size}), run)$nmix$probdraw[-(1:500), ], 1, max
      ))
    )))[["elapsed"]]
    cat("\\n", seconds, draws)"""


def bayesm(model: Any, data: Any) -> dict:
    """It runs on one core, and is credited with all.

    It is judged on one quantity, not the worst.
    """
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        data[list(model.columns)].to_csv(file.name, index=False)
        script = (
            _FINITE if model.fixed_size else BAYESM.replace("6000", f"{500 + 400_000 // len(data)}")
        )
        seconds, *draws = run_r(script.format(path=file.name, size=model.fixed_size))
    table = convergence(xr.Dataset({"x": (("chain", "draw"), np.reshape(draws, (4, -1)))}))
    return {"peer": "bayesm", "rate": num_cores() * table["ess_bulk"].min() / seconds}


def bootstrap(model: Any, data: Any) -> dict:
    """NumPy's Bayesian bootstrap of the mean and standard deviation, which has no base measure."""
    values = data[model.column].to_numpy()

    def draw() -> tuple[np.ndarray, np.ndarray]:
        weights = np.random.default_rng(0).dirichlet(np.ones(len(values)), 4000)
        return weights @ values, np.sqrt(weights @ values**2 - (weights @ values) ** 2)

    return {"peer": "NumPy", "rate": 4000 / timed(draw)[0]}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(globals()[sys.argv[1]](*read(Path(sys.argv[2])))))
