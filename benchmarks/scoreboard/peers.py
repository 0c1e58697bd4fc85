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
from polyax.models.counts import CountModel
from polyax.models.glm import GLM
from polyax.models.smooth import Smooth
from polyax.results.diagnostics import convergence

SECONDS = 6


def _interrupt(*_: Any) -> None:
    raise KeyboardInterrupt


def _nuts_rate(model: Any, data: Any, method: Any, **lengths: int) -> tuple[float, float | None]:
    """Give the rate and the seconds, or if it is stopped an upper bound and None.

    The bound takes half of its iterations as warm-up, and the rest as independent draws.
    """
    signal.signal(signal.SIGALRM, _interrupt)
    with tempfile.TemporaryDirectory() as folder:
        signal.alarm(SECONDS)
        try:
            fit = partial(px.fit, model, data, method=method, checkpoint=folder, **lengths)
            seconds, found = timed(fit)
            return yield_of(found) / seconds, seconds
        except KeyboardInterrupt:
            done = sum(int(x.suffixes[0][1:]) for x in Path(folder).glob("*/*.npz"))
            return max(done, 1) / 2 / SECONDS, None
        finally:
            signal.alarm(0)


def nuts(model: Any, data: Any) -> dict:
    """Four chains on every core. A regression gets a dense mass too, and the better of the two.

    Runs are lengthened, up to 1,000 + 4,000, while they stay within the time.
    """
    best: dict[str, Any] = {"rate": 0.0}
    dense = (
        isinstance(model, CountModel | GLM | Smooth)
        and type(model).__name__ != "LogisticNormalCounts"
    )
    for name in ["NUTS", "dense NUTS"][: 1 + dense]:
        method = px.inference.NUTS(dense_mass=name != "NUTS")
        px.fit(model, data, method=method, num_chains=1, num_warmup=0, num_samples=1)
        rate, seconds = _nuts_rate(model, data, method, num_warmup=200, num_samples=200)
        if seconds and seconds < SECONDS / 4:
            draws = int(min(4000, 200 * SECONDS / 1.5 / seconds))
            lengths = {"num_warmup": min(1000, draws // 2), "num_samples": draws}
            longer, finished = _nuts_rate(model, data, method, **lengths)
            rate = max(rate, longer if finished else 0)
        best = max(
            best, {"peer": name, "rate": rate, "bound": not seconds}, key=lambda x: x["rate"]
        )
    return best


def tomotopy(model: Any, data: Any) -> dict:
    """One chain on every core. Its HDP starts from 100 topics."""
    from benchmarks.peer import Tomotopy

    kind = type(model).__name__.removesuffix("Topics")
    peer = Tomotopy(kind, data.counts, getattr(model, "num_topics", 100), seed=0)
    sweeps = int(np.clip(20 * 2 / peer.train(20, workers=0), 10, 2000))
    return {"peer": "tomotopy", "rate": sweeps / peer.train(sweeps, workers=0)}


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
