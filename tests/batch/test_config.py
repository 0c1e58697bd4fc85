import tomllib
from pathlib import Path

import pytest

import polyax as px
from polyax.batch import sources, templates
from polyax.batch.config import read_jobs
from polyax.registry import REGISTRY

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.toml"))
MODEL = '[model]\nname = "LDA"\nnum_topics = 4\n'
JOB = MODEL + "[data]\npath = 'x'\n"


@pytest.fixture
def jobs(tmp_path):
    def read(text, *overrides):
        (tmp_path / "job.toml").write_text(text, encoding="utf-8")
        return read_jobs(tmp_path / "job.toml", overrides)

    return read


def test_every_model_has_a_bundled_config_that_suits_its_data():
    data, models = {}, set()
    for job in (read_jobs(path)[0] for path in CONFIGS):
        name = job.config["data"]["example"]
        data[name] = data[name] if name in data else sources.read(job.config["data"], job.base)
        models.add(type(job.model().resolve(data[name])))
    assert models == set(REGISTRY)


@pytest.mark.parametrize("cls", REGISTRY, ids=lambda cls: cls.__name__)
def test_a_template_is_a_valid_config_and_so_are_its_defaults(cls, jobs):
    text = templates.template(cls.__name__.lower())
    [job] = jobs(text)
    assert type(job.model()) is cls
    assert cls.__name__ in templates.list_models()
    tables = text.partition("# A job for")[0].splitlines()
    keys = {x.split()[1] for x in tables if x.startswith("# ") and x.split()[2:3] == ["="]}
    assert set(px.models.to_spec(job.model()._with_defaults())) <= keys | set(job.config["model"])
    active = [x[2:] if x.split()[2:3] == ["="] and len(x.split()) == 4 else x for x in tables]
    assert jobs("\n".join(active))[0].model() == job.model()
    assert tomllib.loads("\n".join(active))["fit"]["num_chains"] == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MODEL, r"needs a \[data\] table"),
        (JOB + "example = 'sotu'", "either"),
        (JOB + "[fit]\nchains = 2", "did you mean 'num_chains'"),
        (JOB + "[fit]\nmethod = { name = 'nuts', dense = true }", "did you mean 'dense_mass'"),
        (JOB + "stopwords = []", "did you mean 'stop_words'"),
        (JOB + "holdout = 10", "fraction"),
        (MODEL + "[dat]", "did you mean 'data'"),
        (JOB.replace("LDA", "Gamma"), "unknown model name"),
        (MODEL + "num_topics 5", "line 4"),
        (JOB + "[sweep]\n'model.topics' = [2, 3]", "did you mean 'num_topics'"),
        (JOB + "[sweep]\n'fit.method' = ['gibbs', 'nut']", "did you mean 'nuts'"),
        (JOB + "[sweep]\nfit.seed = 3", "needs a list"),
        (JOB + "[sweep]\nfit.seed = [3, 3]", "twice"),
        (JOB + f"[sweep]\nfit.seed = {[*range(101)]}\nfit.thinning = {[*range(100)]}", "at most"),
    ],
)
def test_a_bad_config_is_refused_before_any_data_are_read(text, message, jobs):
    with pytest.raises(ValueError, match=f"job.toml: .*{message}"):
        jobs(text)


def test_a_sweep_has_every_combination_in_a_folder_that_outlasts_additions(jobs):
    sweep = JOB + "[sweep]\nmodel.num_topics = [2, 3]\n'data.path' = ['a/x.mtx', '../a_x.mtx']"
    found = jobs(sweep)
    assert [(x.model().num_topics, x.config["data"]["path"][0]) for x in found] == [
        (2, "a"),
        (2, "."),
        (3, "a"),
        (3, "."),
    ]
    assert all(Path(x.name).name == x.name and x.config["data"]["holdout"] == 0.1 for x in found)
    assert {x.name for x in found} < {x.name for x in jobs(sweep, "sweep.model.num_topics=[1,2,3]")}
    assert [x.model().num_topics for x in jobs(sweep, "model.num_topics=7")] == [7, 7]


def test_overrides_reach_nested_tables_and_need_no_quotes(jobs):
    sets = "fit.method=nuts", "fit.method.dense_mass=true", "model.word_concentration.name=Gamma"
    [job] = jobs(
        JOB, *sets, "model.word_concentration.concentration=2.0", "model.seed_words.name=['a']"
    )
    assert job.options()["method"] == px.inference.NUTS(dense_mass=True)
    assert job.model().word_concentration.concentration == 2
    swept = jobs(JOB, "fit.method.num_snapshots=0", "sweep.fit.method=['gibbs', 'svi']")
    assert [x.options()["method"].num_snapshots for x in swept] == [0, 0]
    assert dict(job.model().seed_words) == {"name": ("a",)}
    with pytest.raises(ValueError, match=r"table\.key=value"):
        jobs(JOB, "seed=1")


def test_the_keys_of_the_data_choose_its_reader(tmp_path):
    (tmp_path / "x.csv").write_text("site;a;b;note\nx;1;0;war and peace\ny;4;2;war and taxes\n")

    def read(**keys):
        return sources.read({"path": "x.csv"} | keys, tmp_path)

    assert read()["b"].tolist() == [0, 2]
    assert read(text="note").vocabulary == ("peace", "taxes", "war")
    assert read(transpose=True).counts.toarray().tolist() == [[1, 4], [0, 2]]
    assert read(kind="counts").counts.toarray().tolist() == [[1, 0], [4, 2]]
