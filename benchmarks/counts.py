"""The Dirichlet-multinomial and the count models, beside NumPyro, dirmult and NUTS."""

import json
import subprocess
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import numpyro.distributions
import pandas as pd

import polyax as px
from benchmarks.timing import run_r, take_turns, timed
from polyax.distributions import DirichletMultinomial, SparseCounts
from polyax.inference import NUTS, fit_dirichlet_multinomial
from polyax.models import DMCounts, DMRegression, LogisticNormalCounts

RNASEQ = "~ log(totalReads) + treatment + gender + age"


def _read(folder: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(folder / "counts" / f"{name}.csv")


def _case_errors(law: type, case: dict) -> list[float]:
    a, x = np.array(case["concentration"]), np.array(case["counts"])
    value, gradient, slope = _derivatives(law, a, x)
    errors = []
    for got, key in (
        (value, "log_prob"),
        (a * gradient, "grad_log_concentration"),
        (slope, "grad_log_scale"),
    ):
        exact = np.array(case[key], float)
        errors.append(np.abs(np.asarray(got, float) - exact).max() / max(1, np.abs(exact).max()))
    return errors


@jax.jit(static_argnums=0)
def _derivatives(law: type, a: jax.Array, x: jax.Array) -> tuple:
    def log_pmf(a: jax.Array) -> jax.Array:
        return law(a, validate_args=False).log_prob(x)

    return *jax.value_and_grad(log_pmf)(a), jax.jvp(log_pmf, [a], [a])[1]


def accuracy(folder: Path) -> Iterator[dict]:
    """The largest error over the cases of dirichlet_multinomial.json in the folder."""
    cases = json.loads((folder / "dirichlet_multinomial.json").read_text())["cases"]
    for x64 in (False, True):
        for name, law in (
            ("polyax", DirichletMultinomial),
            ("NumPyro", numpyro.distributions.DirichletMultinomial),
        ):
            with jax.enable_x64(x64):
                worst = np.max([_case_errors(law, case) for case in cases], axis=0)
            errors = dict(
                zip(["value", "gradient", "common scale"], map("{:.1e}".format, worst), strict=True)
            )
            yield {"precision": f"float{32 + 32 * x64}", "tool": name} | errors


def _race_log_pmf(rows: int, size: int, shared: bool, density: float) -> dict:
    rng = np.random.default_rng(0)
    a = rng.gamma(1, 2, (size,) if shared else (rows, size))
    x = rng.poisson(20, (rows, size)) * (rng.random((rows, size)) < density)

    def clock(law: type, form: str, counts: object) -> object:
        step = jax.jit(
            jax.value_and_grad(lambda a, x: getattr(law(a, validate_args=False), form)(x).sum())
        )
        arguments, repeats = jax.device_put((a, counts)), max(3, 2_000_000 // x.size)
        step(*arguments)

        def run() -> None:
            for _ in range(repeats):
                jax.block_until_ready(step(*arguments))

        return lambda: timed(run)[0] / repeats / x.size * 1e9

    ours = ("log_prob", x) if density == 1 else ("sparse_log_prob", SparseCounts.from_matrix(x))
    theirs, mine = take_turns(
        clock(numpyro.distributions.DirichletMultinomial, "log_prob", x),
        clock(DirichletMultinomial, *ours),
    )
    row = {
        "table": f"{rows:,} × {size:,}",
        "zeros": f"{1 - density:.0%}",
        "a": "shared" if shared else "by row",
    }
    return row | {"NumPyro ns": theirs, "polyax ns": mine, "ratio": theirs / mine}


def speed() -> Iterator[dict]:
    """The value and gradient, in ns for each cell of the table."""
    for rows, size, density in ((200, 6, 1), (50_000, 12, 1), (2000, 300, 1), (1000, 2000, 0.01)):
        yield from (_race_log_pmf(rows, size, shared, density) for shared in (True, False))


def maximum_likelihood(folder: Path) -> Iterator[dict]:
    """Twins, beside R's dirmult."""
    path, twins = folder / "counts" / "twins.csv", _read(folder, "twins")
    script = f"""x <- as.matrix(read.csv("{path}", row.names = 1))
        seconds <- system.time(fit <- dirmult::dirmult(x, trace = FALSE))[["elapsed"]]
        cat(seconds, sum(fit$gamma))"""
    code = (
        f"import polyax as px; px.inference.fit_dirichlet_multinomial(px.data.read_table('{path}'))"
    )
    estimate, peer = fit_dirichlet_multinomial(twins), []

    def dirmult() -> float:
        seconds, result = timed(lambda: run_r(script))
        peer.append(result)
        return seconds

    their_cold, cold, warm = take_turns(
        dirmult,
        lambda: timed(lambda: subprocess.run([sys.executable, "-c", code], check=True))[0],
        lambda: timed(lambda: fit_dirichlet_multinomial(twins))[0],
    )
    their_warm, mass = np.median(peer, axis=0)
    yield {"tool": "dirmult", "Σa": f"{mass:.5f}", "call s": their_warm, "process s": their_cold}
    yield {
        "tool": "polyax",
        "Σa": f"{estimate.concentration.sum():.5f}",
        "call s": warm,
        "process s": cold,
    }


def _race_nuts(name: str, model: px.models.Model, data: pd.DataFrame) -> dict:
    methods, fits = ["gibbs", NUTS()], {}

    def rate(method: object) -> object:
        with warnings.catch_warnings(action="ignore"):
            px.fit(model, data, method=method, num_chains=1, num_warmup=1, num_samples=1)
        seeds = iter(range(100))

        def measure() -> float:
            seconds, fits[method] = timed(
                lambda: px.fit(model, data, method=method, seed=next(seeds))
            )
            return fits[method].diagnostics()["ess_bulk"].min() / seconds

        return measure

    ours, theirs = take_turns(*map(rate, methods))
    first, second = (
        pd.concat(
            [
                px.results.diagnostics.summarise(x, 0.9).reset_index(drop=True)
                for x in fits[m].posterior.values()
            ]
        )
        for m in methods
    )
    scores = (first["mean"] - second["mean"]) / np.hypot(first["mcse"], second["mcse"])
    row = {"data": name, "model": type(model).__name__, "Gibbs": ours, "NUTS": theirs}
    row |= {"ratio": ours / theirs}
    return row | {"quantities": len(scores), "largest z": scores.abs().max()}


def against_nuts(folder: Path) -> Iterator[dict]:
    """The least bulk effective sample size a second of default fits, warm-up included."""
    twins, rnaseq = _read(folder, "twins"), _read(folder, "rnaseq")
    grouped = pd.concat([twins, _read(folder, "twins_labels")["group"]], axis=1)
    yield _race_nuts("Twins", DMCounts(), twins)
    yield _race_nuts("Twins", DMRegression("~ group"), grouped)
    yield _race_nuts("rnaseq", LogisticNormalCounts(RNASEQ), rnaseq)


def values(folder: Path) -> Iterator[dict]:
    """Published and independently computed values, beside ours."""

    def row(case: str, reference: str, value: object) -> dict:
        return {"case": case, "reference": reference, "polyax": str(value)}

    twins = fit_dirichlet_multinomial(_read(folder, "twins"))
    yield row("Twins, Σa", "24.33685", f"{twins.concentration.sum():.5f}")
    yield row("Twins, log-likelihood", "-38783.51", f"{twins.log_likelihood:.2f}")
    alleles = _read(folder, "us_alleles").set_index(["locus", "population", "allele"])["count"]
    for locus, reference in (("D3S1358", "0.005650"), ("vWA", "0.005287"), ("D5S818", "0.016074")):
        estimate = fit_dirichlet_multinomial(alleles[locus].unstack())
        yield row(f"{locus}, 1 / (1 + Σa)", reference, f"{estimate.intraclass_correlation:.6f}")
    rnaseq = _read(folder, "rnaseq")
    for formula, reference in (("~ 1", "-4968.666"), (RNASEQ, "-4386.941")):
        flat = DMRegression(
            formula, columns=rnaseq.columns[:6], effect_scale=1e3, intercept_scale=1e3
        )
        fit = px.fit(flat, rnaseq, method="map")
        fit.log_likelihood()
        total = fit.tree["log_likelihood"]["y"].values.sum(dtype=float)
        yield row(f"rnaseq, maximum log-likelihood, `{formula}`", reference, f"{total:.3f}")
    haber = _read(folder, "haber").query("Condition in ['Control', 'Salm']")
    changed = px.fit(DMRegression("~ Condition", reference="Goblet", sparse=True), haber).changed()
    found = ", ".join(f"{name} {x:.2f}" for (_, name), x in changed["log2_fold_change"].items())
    yield row("Haber, what changed, and its log2 fold change", "Enterocyte, about 1.45", found)
