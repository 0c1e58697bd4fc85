import os
import subprocess
import sys
from pathlib import Path

import pytest
import scipy.io

import polyax as px
from polyax.batch.config import read_job

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.toml"))
MODEL = '[model]\nname = "LDA"\nnum_topics = 4\n'


def test_run_prints_topics_writes_a_fit_and_will_not_overwrite_it(planted, tmp_path):
    (tmp_path / "job").mkdir()
    scipy.io.mmwrite(tmp_path / "job/x.mtx", planted.corpus.counts)
    (tmp_path / "job/x.vocab.txt").write_text("\n".join(planted.corpus.vocabulary))
    (tmp_path / "job/first.toml").write_text(MODEL + '[data]\npath = "x.mtx"\n[fit]\nseed = 3\n')

    def run():
        command = [Path(sys.executable).with_name("polyax"), "run", "job/first.toml"]
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    done = run()
    assert (done.returncode, done.stderr) == (0, "")
    assert all(f" t{k}w0" in done.stdout for k in range(4))
    assert px.load(tmp_path / "runs/first/fit.nc").settings["seed"] == 3
    again = run()
    assert again.returncode == 1
    assert "--overwrite" in again.stderr
    assert "Traceback" not in again.stderr


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.name)
def test_the_bundled_configs_describe_valid_jobs(path):
    job = read_job(path)
    assert job.model.resolve(job.data).num_topics == 20


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MODEL, r"needs a \[data\] table"),
        (MODEL + "[data]\npath = 'x'\nexample = 'sotu'", "either"),
        (MODEL + "[data]\npath = 'x'\n[fit]\nchains = 2", "did you mean 'num_chains'"),
        (MODEL + "[dat]", "did you mean 'data'"),
        (MODEL.replace("LDA", "Gamma") + "[data]\npath = 'x'", "unknown model name"),
        (MODEL + "num_topics 5", "line 4"),
    ],
)
def test_a_bad_config_is_refused_before_any_data_are_read(text, message, tmp_path):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(ValueError, match=f"bad.toml: .*{message}"):
        read_job(tmp_path / "bad.toml")


def test_a_config_can_name_a_table_and_a_component(tmp_path):
    (tmp_path / "x.csv").write_text("site;a;b\nx;1;0\ny;4;2\n")
    (tmp_path / "job.toml").write_text(
        '[model]\nname = "FiniteMixture"\nnum_components = 2\ncolumns = ["b"]\n'
        'component = { name = "Poisson" }\n[data]\npath = "x.csv"\n'
    )
    job = read_job(tmp_path / "job.toml")
    assert job.model == px.models.FiniteMixture(2, columns=["b"], component=px.components.Poisson())
    assert job.model.read(job.data).values.tolist() == [[0], [2]]
