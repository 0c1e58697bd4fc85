"""Jobs in this process, which share one compilation."""

import json
import warnings

import pandas as pd
import pytest

import polyax as px
from polyax.batch import jobs, sources
from polyax.batch.config import read_jobs
from polyax.batch.sweep import run_sweep
from polyax.results.checkpoints import holding
from tests.compilations import count_compilations
from tests.full_disk import full_disk

CONFIG = """
[model]
name = "DMCounts"
[data]
path = "a.csv"
[fit]
num_samples = 200
num_chains = 2
[sweep]
"data.path" = ["a.csv", "missing.csv", "b.csv"]
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(px.results.Fit, "report", lambda fit, path: path.write_text("a page"))
    table = px.data.load_example("simulated_microbiome")
    table.to_csv(tmp_path / "a.csv")
    table.iloc[:, ::-1].to_csv(tmp_path / "b.csv")
    (tmp_path / "job.toml").write_text(CONFIG)

    def run(*overrides, chosen=(0,), overwrite=False):
        every = read_jobs(tmp_path / "job.toml", overrides)
        failures = run_sweep(every, chosen, tmp_path / "out", overwrite)
        summary = pd.read_csv(tmp_path / "out/summary.csv")
        assert failures == (summary["status"][list(chosen)] == "failed").sum()
        return summary

    return run


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "out/path=a.csv"


def test_a_failed_job_leaves_the_others_which_share_a_compilation(run, folder):
    assert run()["status"].tolist() == ["done", "not run", "not run"]
    written = (folder / "fit.nc").stat().st_mtime_ns
    with count_compilations() as compilations:
        summary = run(chosen=range(3))
    assert not compilations
    assert (folder / "fit.nc").stat().st_mtime_ns == written
    assert summary["status"].tolist() == ["done", "failed", "done"]
    assert "missing.csv" in summary["error"][1]
    assert summary["score"][0] == pytest.approx(summary["score"][2], abs=0.1)
    assert (summary[["r_hat", "ess_bulk", "seconds", "held_out"]].iloc[0] > [0.99, 50, 0, 5]).all()
    fit = px.load(folder / "fit.nc")
    assert len(fit.data) == 54
    assert json.loads(fit.tree.attrs["job"])["config"]["fit"]["num_samples"] == 200
    assert {"seed", "data_hash", "versions", "device"} <= set(fit.settings)
    assert not (folder / "checkpoints").exists()


def test_a_change_of_config_or_data_is_noticed_and_the_old_fit_kept(run, folder, tmp_path, capsys):
    run()
    first = px.load(folder / "fit.nc")
    assert run("fit.seed=1", chosen=[2])["status"][0] == "outdated"
    run("fit.seed=1")
    assert "the config has changed" in capsys.readouterr().out
    assert px.load(folder / "earlier-1/fit.nc").tree.identical(first.tree)
    text = (tmp_path / "a.csv").read_text()
    (tmp_path / "a.csv").write_text(text.replace(",", ";"))
    run("fit.seed=1")
    assert "finished before" in capsys.readouterr().out
    (tmp_path / "a.csv").write_text(text.replace("S01", "S00"))
    run("fit.seed=1")
    assert "the data have changed" in capsys.readouterr().out
    run("fit.seed=2", overwrite=True)
    assert sorted(x.name for x in folder.glob("earlier*")) == ["earlier-1", "earlier-2"]


def test_more_samples_extend_a_finished_job_to_the_draws_of_a_longer_one(run, folder):
    run()
    run("fit.num_samples=300")
    extended = px.load(folder / "fit.nc")
    run("fit.num_samples=300", overwrite=True)
    assert extended.settings["num_earlier"] == 200
    assert extended.posterior.identical(px.load(folder / "fit.nc").posterior)


def test_jobs_on_the_same_data_hash_them_once(run, monkeypatch):
    hashed = []
    monkeypatch.setattr(sources, "digest", lambda data: hashed.append(data) or "a hash")
    monkeypatch.setattr(jobs, "_complete", lambda *arguments: None)
    summary = run("data.path=a.csv", "sweep.fit.seed=[0, 1, 2]", chosen=range(3))
    assert (summary["status"].tolist(), len(hashed)) == (["unfinished"] * 3, 1)


def test_files_that_a_job_did_not_make_are_left_alone(run, folder):
    (folder / "tables").mkdir(parents=True)
    (folder / "tables/mine.csv").write_text("mine")
    with pytest.raises(ValueError, match="not from polyax run"):
        jobs.run_job(read_jobs(folder.parents[1] / "job.toml")[0], list, folder, True, print)
    (folder / "tables").rename(folder / "checkpoints")
    run()
    (folder / "tables/mine.csv").write_text("mine")
    run(overwrite=True)
    assert [x.read_text() for x in folder.glob("*/mine.csv")] == ["mine", "mine"]


def test_a_job_that_another_process_has_is_left_alone(run, folder, capsys):
    with holding(folder):
        assert run()["status"][0] == "not run"
    assert "other process" in capsys.readouterr().out


@pytest.mark.parametrize("room", [5_000, 30_000])
def test_a_full_disk_loses_neither_the_old_fit_nor_the_new_draws(room, run, folder, tmp_path):
    run("fit.seed=1")
    expected = px.load(folder / "fit.nc")
    run(overwrite=True)
    old = (folder / "fit.nc").read_bytes()
    job = read_jobs(tmp_path / "job.toml", ["fit.seed=1"])[0]
    source = sources.load(job.config["data"], job.base)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        with pytest.raises(OSError, match=r"cannot write .*fit\.nc"), full_disk(room):
            jobs.run_job(job, lambda: source, folder, False, lambda text: None)
    assert (folder / "fit.nc").read_bytes() == old
    assert bool(warned) != any(folder.glob("checkpoints/*/*/*.npz"))
    assert run("fit.seed=1")["status"][0] == "done"
    assert px.load(folder / "fit.nc").posterior.identical(expected.posterior)
