"""Mixtures, beside scikit-learn, bayesm, Bioconductor's DirichletMultinomial and NUTS."""

import json
import subprocess
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import peak_gigabytes, run_r, timed


def twelve_gaussians(rows: int, seed: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Twelve clusters in ten columns, of unequal weight, spread and shape."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(12, rows, p=rng.dirichlet(np.full(12, 3.0))).astype(np.int8)
    points = rng.normal(size=(rows, 10))
    for k in range(12):
        shape = rng.normal(0, 0.25, (10, 10)) + rng.uniform(0.5, 1.3) * np.eye(10)
        points[labels == k] = points[labels == k] @ shape + rng.normal(0, 4, 10)
    return points, labels


def _cluster(tool: str, rows: int, start: int) -> dict:
    """Run in a process of its own, from the imports to a label for every row."""
    points, truth = twelve_gaussians(rows)

    def by_peer() -> tuple:
        from sklearn.mixture import BayesianGaussianMixture

        mixture = BayesianGaussianMixture(n_components=30, random_state=0)
        seconds, labels = timed(lambda: mixture.fit_predict(points))
        return (
            labels,
            "converged" if mixture.converged_ else "not converged",
            lambda: mixture.n_iter_ / seconds,
        )

    def by_polyax() -> tuple:
        import polyax as px

        fit = px.fit(
            px.models.DPMixture(),
            points,
            method=px.inference.Gibbs(initial_clusters=start) if start else None,
        )

        def rate() -> float:
            lengths = {"num_warmup": 0, "num_samples": 60, "thinning": 1}
            return 240 / timed(lambda: px.fit(fit.model, points, **lengths))[0]

        return fit.labels, "warned" if fit.problems() else "passed", rate

    seconds, (labels, checks, rate) = timed(by_peer if tool == "scikit-learn" else by_polyax)
    memory = peak_gigabytes()
    from sklearn.metrics import adjusted_rand_score

    found = {
        "clusters": len(np.unique(labels)),
        "ARI": f"{adjusted_rand_score(truth, labels):.4f}",
        "own checks": checks,
    }
    return (
        {"seconds": seconds, "GB": memory}
        | found
        | ({"sweeps/s": rate()} if rows <= 200_000 and not start else {"sweeps/s": ""})
    )


def _in_process(*arguments: object) -> dict:
    command = [sys.executable, "-W", "ignore", "-m", "benchmarks.mixtures", json.dumps(arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def cold() -> Iterator[dict]:
    """200,000 rows, at default settings and from 1 and 50 clusters."""
    for tool, start in (("scikit-learn", 0), ("polyax", 0), ("polyax", 1), ("polyax", 50)):
        yield {"tool": tool, "first clusters": start or "default"} | _in_process(
            tool, 200_000, start
        )


def scaling() -> Iterator[dict]:
    for rows in (1_000_000, 10_000_000):
        yield {"rows": f"{rows:,}"} | _in_process("polyax", rows, 0)


BAYESM = """y <- scale(as.matrix(read.csv("{path}")))
    d <- ncol(y); y <- y * sqrt(nrow(y) / (nrow(y) - 1)); set.seed(1)
    hyper <- list(alim = c(0.0999, 0.1001), nulim = log(c(2.999, 3.001)), vlim = c(0.2499, 0.2501))
    prior <- list(lambda_hyper = hyper, Prioralpha = list(Istarmin = 1, Istarmax = 20, power = 2))
    run <- list(R = 6000, keep = 1, nprint = 0, maxuniq = 200, SCALE = FALSE)
    draws <- c(); seconds <- system.time(for (chain in 1:4) invisible(capture.output(
      draws <- c(draws, bayesm::rDPGibbs(prior, list(y = y), run)$Istardraw[-(1:500)])
    )))[["elapsed"]]
    cat("\\n", seconds, draws)"""


def effective_samples(folder: Path) -> Iterator[dict]:
    """Bulk effective samples a second of the number of clusters, over four chains with warm-up."""
    import tempfile

    import xarray as xr

    import polyax as px
    from polyax.results.diagnostics import convergence

    read = {
        name: pd.read_csv(folder / "continuous" / f"{name}.csv")
        for name in ("galaxies", "penguins")
    }
    tables = {
        "galaxies": read["galaxies"][["velocity"]],
        "penguins": read["penguins"].iloc[:, 2:6].dropna(),
    }

    def describe(seconds: float, draws: np.ndarray) -> dict:
        r_hat, size = convergence(xr.Dataset({"x": (("chain", "draw"), draws)})).iloc[0]
        return {
            "seconds": seconds,
            "mean": draws.mean(),
            "R-hat": f"{r_hat:.3f}",
            "ESS/s": size / seconds,
        }

    warnings.simplefilter("ignore", px.results.ConvergenceWarning)
    for name, table in tables.items():
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            table.to_csv(file.name, index=False)
            seconds, *draws = run_r(BAYESM.format(path=file.name))
        yield {"data": name, "tool": "bayesm"} | describe(seconds, np.reshape(draws, (4, -1)))
        for method, lengths in ((None, {}), ("nuts", {"num_warmup": 150, "num_samples": 100})):
            model = px.models.DPMixture(truncation=None if method is None else 12)
            px.fit(model, table, method=method, num_chains=1, num_warmup=1, num_samples=1)
            seconds, fit = timed(partial(px.fit, model, table, method=method, **lengths))
            yield {"data": name, "tool": fit.settings["method"]} | describe(
                seconds, fit.posterior["num_clusters"].values
            )


def twins(folder: Path) -> Iterator[dict]:
    """Four Dirichlet-multinomial components. One objective, Bioconductor's, scores both modes."""
    from scipy import special, stats

    import polyax as px

    path = folder / "counts" / "twins.csv"
    counts = pd.read_csv(path, index_col=0)

    def objective(weights: np.ndarray, a: np.ndarray) -> str:
        x = counts.to_numpy()[:, None]
        rows = stats.dirichlet_multinomial.logpmf(x, a, x.sum(axis=2))
        return (
            f"{special.logsumexp(rows, 1, weights).sum() + (0.1 * np.log(a) - 0.1 * a).sum():.2f}"
        )

    def show(tool: str, seconds: float, weights: np.ndarray, a: np.ndarray) -> dict:
        order = np.argsort(-weights)
        found = {
            "weights": weights[order].round(3).tolist(),
            "Σa": a.sum(axis=1)[order].round(1).tolist(),
        }
        return {"mode by": tool, "seconds": seconds, "log posterior": objective(weights, a)} | found

    seconds, *found = run_r(f"""x <- as.matrix(read.csv("{path}", row.names = 1))
        seconds <- system.time(fit <- DirichletMultinomial::dmn(x, 4, seed = 1))[["elapsed"]]
        cat(seconds, sprintf("%.12g", c(fit@mixture$Weight, fit@fit$Estimate)))""")
    yield show("Bioconductor", seconds, np.array(found[:4]), np.reshape(found[4:], (4, -1)))
    warnings.simplefilter("ignore", px.results.ConvergenceWarning)
    # Under this concentration the weights' mode is their maximum likelihood, as Bioconductor's is.
    flat = px.models.DMMixture(4, concentration=1e-3)
    runs = {
        "first call": {"thinning": 2},
        "compiled": {"thinning": 2, "seed": 1},
        "compiled, thinning=30": {"thinning": 30},
    }
    fits = {
        name: timed(partial(px.fit, px.models.DMMixture(4), counts, **options))
        for name, options in runs.items()
    }
    seconds, mode = timed(
        lambda: px.fit(
            flat, counts, method="map", init=px.fit(flat, counts, num_chains=8), num_chains=8
        )
    )
    found = mode.cluster_parameters.isel(sample=0)
    yield show("polyax", seconds, found["weight"].values, found["atom_concentration"].values)
    for name, (seconds, fit) in fits.items():
        share = fit.posterior["largest_share"]
        checks = {
            "R-hat": f"{fit.diagnostics()['r_hat'].max():.3f}",
            "own checks": "warned" if fit.problems() else "passed",
        }
        yield {
            "posterior": name,
            "seconds": seconds,
            "largest share": f"{share.mean():.3f} ± {share.std():.3f}",
        } | checks


def text(folder: Path) -> Iterator[dict]:
    """Naive Bayes on Google News titles and on 20 Newsgroups."""
    from sklearn.metrics import normalized_mutual_info_score
    from sklearn.naive_bayes import MultinomialNB

    import polyax as px
    from polyax.models import DMMixture, NaiveBayes

    def read(name: str, file: str) -> px.data.Corpus:
        labels = pd.read_csv(folder / "corpora" / f"{name}.labels.csv")
        return px.data.read_corpus(folder / "corpora" / file, metadata=labels)

    titles, news = read("googlenews", "googlenews.mtx"), read("20ng", "20ng.mtx.gz")
    seconds, labels = timed(lambda: px.fit(NaiveBayes(), titles).labels)
    score = normalized_mutual_info_score(titles.metadata["label"], labels)
    yield {
        "case": f"Google News, NMI of {labels.nunique()} classes",
        "score": f"{score:.4f}",
        "seconds": seconds,
    }
    train, test = (news[(news.metadata["split"] == x).to_numpy()] for x in ("train", "test"))
    labels = train.metadata["label"]
    few = labels.index.isin(labels.groupby(labels).sample(10, random_state=0).index)
    some = px.data.Corpus(
        train.counts, train.vocabulary, train.metadata.assign(label=labels.where(few))
    )
    cases = {
        "scikit-learn, β = 1": lambda: (
            MultinomialNB().fit(train.counts, labels).predict(test.counts)
        ),
        "supervised, β = 1": lambda: px.fit(
            NaiveBayes(20, labels="label", word_concentration=1.0), train
        ).predict(test),
        "supervised, β learnt": lambda: px.fit(NaiveBayes(20, labels="label"), train).predict(test),
        "supervised, `DMMixture`": lambda: px.fit(
            DMMixture(20, labels="label"), train, num_chains=2
        ).predict(test),
        "10 labels a class, alone": lambda: px.fit(
            NaiveBayes(20, labels="label"), train[few]
        ).predict(test),
        "10 labels a class, with the rest unlabelled": lambda: px.fit(
            NaiveBayes(20, labels="label"), some
        ).predict(test),
    }
    for name, predict in cases.items():
        seconds, guess = timed(predict)
        score = (np.asarray(guess) == test.metadata["label"].to_numpy()).mean()
        yield {
            "case": f"20 Newsgroups accuracy, {name}",
            "score": f"{score:.4f}",
            "seconds": seconds,
        }


if __name__ == "__main__":
    print(json.dumps(_cluster(*json.loads(sys.argv[1]))))
