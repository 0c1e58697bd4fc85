"""Real processes: killed, and joined."""

import os
import signal
import socket
import subprocess
import sys
import time

import pytest
import scipy.io

import polyax as px
from polyax.batch.config import read_jobs

CONFIG = """
[model]
name = "LDA"
num_topics = 4
[data]
path = "x.mtx"
[fit]
num_chains = 3
num_warmup = 300
num_samples = 200
checkpoint_seconds = 0
"""
# The command, in calls of a few sweeps, with a signal to itself halfway through writing some file.
COMMAND = """
import contextlib, os, re, sys
from polyax.batch import cli
pattern, signals = sys.argv.pop(1), [int(sys.argv.pop(1))]

def watch():
    from polyax.inference import driver, tokens
    from polyax.results import atomic, checkpoints, storage

    @contextlib.contextmanager
    def replacing(path):
        with atomic.replacing(path) as draft:
            yield draft
            if signals and re.fullmatch(pattern, draft.name):
                if signals == [9]:
                    os.truncate(draft, draft.stat().st_size // 2)
                os.kill(os.getpid(), signals.pop())

    def counted(corpus, *arguments, grid=tokens._grid, **options):
        found = grid(corpus, *arguments, **options)
        print("tokens held:", (found.words < corpus.shape[1]).sum())
        return found

    checkpoints.replacing = storage.replacing = replacing
    tokens._grid, driver.SECONDS_PER_CALL = counted, 0.004

cli._cache_compilations()
watch()
cli.main()
"""


@pytest.fixture
def start(planted, tmp_path):
    scipy.io.mmwrite(tmp_path / "x.mtx", planted.corpus.counts)
    (tmp_path / "x.vocab.txt").write_text("\n".join(planted.corpus.vocabulary))
    (tmp_path / "job.toml").write_text(CONFIG)
    started = []

    def start(*options, signal_at=("", 0)):
        command = [sys.executable, "-c", COMMAND, *map(str, signal_at), "run", "job.toml", *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()


def ended(process):
    out, errors = process.communicate(timeout=120)
    assert "Traceback" not in errors, errors
    return process.returncode, out, errors


def assert_as_in_one_go(folder, *overrides):
    [job], saved = read_jobs(folder / "job.toml", overrides), px.load(folder / "runs/job/fit.nc")
    unbroken = px.fit(job.model(), px.data.read_corpus(folder / "x.mtx"), **job.options())
    for group in ("posterior", "means", "snapshots"):
        assert saved.tree[group].to_dataset().identical(unbroken.tree[group].to_dataset())


@pytest.mark.slow
def test_a_run_that_is_killed_again_and_again_ends_with_the_draws_of_an_unbroken_one(
    start, tmp_path
):
    folder, reached = tmp_path / "runs/job", []

    def sweeps_saved():
        return sum(int(x.suffixes[0][1:]) for x in folder.glob("checkpoints/*/*/*.npz"))

    process = start()
    while process.poll() is None and not sweeps_saved():
        time.sleep(0.005)
    process.kill()
    assert ended(process)[0] == -signal.SIGKILL
    for pattern, number, code in [
        (r"1-0\.1\d\d\.npz", signal.SIGKILL, -signal.SIGKILL),  # In the search.
        (r"1-0\.3\d\d\.npz", signal.SIGTERM, 128 + signal.SIGTERM),  # Among the kept draws.
        (r"1-2\.\d\d\d\.npz", signal.SIGINT, 128 + signal.SIGINT),
        (r"fit\.nc", signal.SIGKILL, -signal.SIGKILL),
    ]:
        assert ended(start(signal_at=(pattern, int(number))))[0] == code
        assert not (folder / "fit.nc").exists()
        reached.append(sweeps_saved())
    assert reached == sorted(set(reached))
    assert reached[-1] == 3 * 500

    code, out, errors = ended(start())
    assert (code, errors) == (0, "")
    assert all(f" t{k}w0" in out for k in range(4))
    assert {x.name for x in folder.iterdir()} - {".lock"} == {
        "fit.nc",
        "job.json",
        "report.html",
        "tables",
    }
    assert_as_in_one_go(tmp_path)


@pytest.mark.slow
def test_two_processes_each_hold_half_the_tokens_and_draw_as_two_devices_do(
    start, planted, tmp_path
):
    short = (
        CONFIG.replace("= 300", "= 40").replace("= 200", "= 10").replace("chains = 3", "chains = 2")
    )
    (tmp_path / "job.toml").write_text(short)

    def both(*signals_at):
        with socket.create_server(("127.0.0.1", 0)) as free:
            options = "--coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--num-processes", "2"
        return [
            ended(x)
            for x in [
                start(*options, "--process-id", str(i), signal_at=at)
                for i, at in enumerate(signals_at)
            ]
        ]

    stopped = both(("", 0), (r"1-1\.3\d\.npz", int(signal.SIGTERM)))
    assert [code > 128 for code, *_ in stopped] == [True, True]
    for code, out, _ in both(("", 0), ("", 0)):
        assert code == 0
        assert f"tokens held: {planted.corpus.num_tokens // 2}\n" in out
        assert out.count("tokens held") == 1
    assert_as_in_one_go(tmp_path, "fit.method.num_devices=2")


def test_help_does_not_import_jax_and_a_failed_job_sets_the_exit_code(start):
    code = "import sys; sys.modules['jax'] = None; from polyax.batch import cli; cli.main()"
    shown = subprocess.run(
        [sys.executable, "-c", code, "run", "--help"], capture_output=True, text=True
    )
    assert (shown.returncode, "--job" in shown.stdout) == (0, True)
    code, _, errors = ended(start("--set", "sweep.model.num_topics=[3, 0]", "--job", "1"))
    assert code == 1
    assert "job 1 (num_topics=0) failed: num_topics must be" in errors
