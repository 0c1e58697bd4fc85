"""Every example of the README and the manual runs, and so do the three jobs in examples/."""

import contextlib
import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import polyax as px
from polyax.batch import cli
from polyax.batch.config import read_jobs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
JOBS = {"speeches": "speeches.csv", "microbiome": "counts.xlsx", "hospitals": "births.csv"}


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text(encoding="utf-8"))


def write_files():
    corpus, words = (
        px.data.load_example("sotu")[::24],
        px.data.load_example("sotu").words.to_numpy(),
    )
    texts = [" ".join(np.repeat(words, row)) for row in corpus.counts.toarray()]
    corpus.metadata.assign(text=texts).rename(columns=str.title).to_csv(
        "speeches.csv", index=False, encoding="utf-8-sig"
    )
    counts = px.data.load_example("simulated_microbiome")
    counts.assign(Total=counts.sum(axis=1, numeric_only=True)).to_excel("counts.xlsx", startrow=2)
    px.data.load_example("simulated_hospitals").to_csv(
        "births.csv", sep=";", decimal=",", index=False
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with contextlib.chdir(found := tmp_path_factory.mktemp("manual")):
        write_files()
    return found


@pytest.fixture
def users_files(folder, monkeypatch):
    """Work in a folder of the files that the examples name, as a spreadsheet would save them."""
    monkeypatch.chdir(folder)
    yield
    plt.close("all")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::polyax.results.ConvergenceWarning", "ignore::RuntimeWarning")
@pytest.mark.usefixtures("users_files")
@pytest.mark.parametrize(
    # The page on extending has a test of its own, which checks its answer too.
    "page",
    [x for x in PAGES if blocks(x, "python") and x.stem != "extending"],
    ids=lambda x: x.stem,
)
def test_the_python_of_a_page_runs(page, monkeypatch):
    short = {"num_chains": 2, "num_warmup": 60, "num_samples": 40, "thinning": 1}
    monkeypatch.setattr(px.fit, "__kwdefaults__", px.fit.__kwdefaults__ | short)
    scope = {"__name__": __name__}
    for code in blocks(page, "python"):
        exec(code, scope)
    assert scope["px"] is px


@pytest.mark.parametrize("name", JOBS)
def test_each_job_is_ten_lines_at_most_and_is_the_one_that_the_manual_runs(name):
    code = (ROOT / f"examples/{name}.py").read_text().partition("import polyax as px\n")[2]
    assert len([x for x in code.splitlines() if x]) + 2 <= 10
    shown = "".join(blocks(ROOT / "docs/getting-started.md", "python"))
    assert code.strip().replace("sys.argv[1]", f'"{JOBS[name]}"') in shown


@pytest.mark.usefixtures("users_files")
def test_the_configs_commands_and_links_of_the_manual_are_valid():
    commands = 0
    for page in PAGES:
        for text in blocks(page, "toml"):
            Path("job.toml").write_text(text, encoding="utf-8")
            assert read_jobs(Path("job.toml"))[0].model()
        for line in "".join(blocks(page, "sh")).splitlines():
            if found := re.search(r"polyax ((?:run|init|models)\b[^#>]*)", line):
                words = shlex.split(re.sub(r"\$\w+", "0", found[1]))
                _, given, _ = cli.app.parse_args(words, exit_on_error=False)
                if str(given.arguments.get("config")).startswith("configs"):
                    assert read_jobs(
                        ROOT / given.arguments["config"], given.arguments.get("overrides") or []
                    )
                commands += 1
        for path, _, anchor in (
            x.partition("#") for x in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text("utf-8"))
        ):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else [""]
            assert anchor in [
                re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings
            ], (page, anchor)
    assert commands > 5


def test_the_page_on_the_api_has_every_public_name():
    text = (ROOT / "docs/api.md").read_text("utf-8")
    for module in (px, px.data, px.models, px.components, px.inference, px.plots):
        assert not [x for x in module.__all__ if not re.search(rf"[`.]{x}\b", text)]
