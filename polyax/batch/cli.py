"""The ``polyax`` command. It imports JAX only once it has work to do."""

import os
import signal
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

app = App(
    name="polyax",
    help="Fit Dirichlet-family Bayesian models.",
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
)


def _cache_compilations() -> None:
    """Let a second run of the same shapes skip compiling, unless the user has chosen otherwise."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "polyax")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _join_processes(coordinator: str | None, count: int | None, number: int | None) -> int:
    """Start `jax.distributed`, and give the number of devices that all the processes have."""
    import jax

    if coordinator is None:
        jax.distributed.initialize()
    elif count is None or number is None:
        raise ValueError("--coordinator needs --num-processes and --process-id")
    else:
        options: Any = {"coordinator_bind_address": coordinator}
        jax.distributed.initialize(
            coordinator, count, number, cluster_detection_method="deactivate", **options
        )
    return jax.device_count()


def _stop(number: int, _: Any) -> None:
    raise KeyboardInterrupt(number)


@app.command
def run(
    config: Path,
    /,
    *,
    out: Path | None = None,
    overrides: Annotated[list[str] | None, Parameter(name="--set")] = None,
    job: int | None = None,
    list_jobs: Annotated[bool, Parameter(name="--list")] = False,
    overwrite: bool = False,
    distributed: bool = False,
    coordinator: str | None = None,
    num_processes: int | None = None,
    process_id: int | None = None,
) -> None:
    """Run a config's fit or sweep. After an interruption, the same command goes on.

    Parameters
    ----------
    config
        A TOML file with the tables model and data and, optionally, fit and sweep.
    out
        The folder for results. By default it is runs/ and the config's name.
    overrides
        Change one key, such as fit.seed=1. It may be repeated.
    job
        Run only this job of a sweep, counting from 0.
    list_jobs
        Only check the config, and number its jobs.
    overwrite
        Fit finished jobs again, and replace their results.
    distributed
        Share each fit among the processes that Slurm or MPI started.
    coordinator
        Or share it among processes that you start: HOST:PORT of process 0.
    num_processes
        With a coordinator, how many processes there are.
    process_id
        With a coordinator, the number of this one, from 0.
    """
    _cache_compilations()
    overrides = overrides or []
    if distributed or coordinator:
        count = _join_processes(coordinator, num_processes, process_id)
        overrides = [*overrides, f"fit.method.num_devices={count}"]
    signal.signal(signal.SIGTERM, _stop)
    from polyax.batch import config as configs
    from polyax.batch import jobs, sweep

    every, out = configs.read_jobs(config, overrides), out or Path("runs", config.stem)
    if job is not None and not 0 <= job < len(every):
        raise ValueError(f"--job must be from 0 to {len(every) - 1}, not {job}")
    if list_jobs:
        print(*(f"{number} {out / each.name}" for number, each in enumerate(every)), sep="\n")
    elif not every[0].swept:
        jobs.run_alone(every[0], out, overwrite)
    elif count := sweep.run_sweep(
        every, range(len(every)) if job is None else [job], out, overwrite
    ):
        sys.exit(f"polyax: {count} job{'s' * (count > 1)} failed. See {out / sweep.SUMMARY}")


@app.command
def models() -> None:
    """List the models."""
    from polyax.batch.templates import list_models

    print(list_models())


@app.command
def init(model: str, /) -> None:
    """Print a config for a model, with every key and what it means.

    Parameters
    ----------
    model
        A name that polyax models lists.
    """
    from polyax.batch.templates import template

    # A config is UTF-8, whatever the terminal is.
    sys.stdout.buffer.write(f"{template(model)}\n".encode())


def main() -> None:
    # A word that the terminal cannot show must not turn a finished fit into a failure.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.formatwarning = lambda message, *_: f"polyax: warning: {message}\n"  # type: ignore[assignment]
    try:
        app(sys.argv[1:])
    except KeyboardInterrupt as stop:
        print("polyax: stopped. The same command goes on from here", file=sys.stderr)
        sys.exit(128 + (stop.args[0] if stop.args else signal.SIGINT))
    except (OSError, TypeError, ValueError, MemoryError) as error:
        from polyax.batch.jobs import describe

        print(f"polyax: {describe(error)}", file=sys.stderr, flush=True)
        # At a normal exit JAX would wait for the other processes, which are waiting for this one.
        (os._exit if sys.modules["jax"].distributed.is_initialized() else sys.exit)(1)
