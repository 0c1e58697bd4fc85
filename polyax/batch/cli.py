"""The ``polyax`` command."""

import os
import sys
import tempfile
from pathlib import Path

from cyclopts import App

app = App(name="polyax", help="Fit Dirichlet-family Bayesian models.")


def _cache_compilations() -> None:
    """Let a second run of the same shapes skip compiling, unless the user has chosen otherwise."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "polyax")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


@app.command
def run(config: Path, *, out: Path | None = None, overwrite: bool = False) -> None:
    """Fit the model of a config, print what it found, and write fit.nc.

    Parameters
    ----------
    config
        A TOML file with the tables model, data and, optionally, fit.
    out
        The folder for results. By default it is runs/ and the config's name.
    overwrite
        Replace a fit.nc that is already there.
    """
    _cache_compilations()
    from polyax import api
    from polyax.batch.config import read_job

    job = read_job(config)
    target = (out or Path("runs", config.stem)) / "fit.nc"
    if target.exists() and not overwrite:
        raise ValueError(f"{target} exists. Choose another folder with --out, or add --overwrite")
    # Find out now, and not after the fit, whether the result can be written.
    target.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=target.parent).close()
    result = api.fit(job.model, job.data, **job.options)
    result.save(target)
    print(f"{result}\nSaved to {target}")


def main() -> None:
    # A word that the terminal cannot show must not turn a finished fit into a failure.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (OSError, TypeError, ValueError) as error:
        sys.exit(f"polyax: {error}")
