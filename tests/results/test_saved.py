"""Fits that earlier releases saved: they load whole, and can be shown, exported and checked."""

import base64
import csv
import html
import json
import os
import re
import shutil
import subprocess
from functools import cache
from xml.etree import ElementTree

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import polyax as px
from polyax.results.storage import FORMAT_VERSION
from tests.saved.make import AWKWARD, FOLDER, contents

FAMILIES = ["topics", "counts", "distribution", "mixture", "groups", "regression"]
PLOTS = {
    "topics": "top_words effects prevalence correlation_graph trace predictive_check",
    "counts": "effects trace predictive_check",
    "distribution": "cdf trace",
    "mixture": "density clusters co_clustering num_clusters trace predictive_check",
    "groups": "density co_clustering num_clusters trace predictive_check",
    "regression": "curves effects trace predictive_check",
}


def load(family):
    return px.load(FOLDER / f"format_{FORMAT_VERSION}" / f"{family}.nc")


@cache
def report(family):
    return load(family).report()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_fit_of_every_format_loads_whole(version, family):
    path = FOLDER / f"format_{version}" / family
    found, expected = (
        contents(px.load(f"{path}.nc")),
        json.loads(path.with_suffix(".json").read_text()),
    )
    assert (found["kind"], found["arrays"]) == (expected["kind"], expected["arrays"])
    np.testing.assert_allclose(found["summary"], expected["summary"], rtol=1e-4, atol=1e-6)


def test_a_file_that_is_cut_short_anywhere_is_refused(tmp_path):
    whole = (FOLDER / "format_1/counts.nc").read_bytes()
    for size in (0, 5, len(whole) // 2, len(whole) - 1):
        (tmp_path / "x.nc").write_bytes(whole[:size])
        with pytest.raises(ValueError, match="not a saved fit, or is cut short"):
            px.load(tmp_path / "x.nc")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_report_has_its_plots_in_order_and_users_words_stay_text(family):
    page = report(family)
    assert re.findall(r'<h2 id="(\w+)"', page) == ["findings", "trust", "settings"]
    assert re.findall(r'<figure id="(\w+)"', page) == PLOTS[family].split()
    assert not re.search(r"<script|<i>|https?:", page + load(family)._repr_html_())
    drawings = [
        ElementTree.fromstring(base64.b64decode(x)) for x in re.findall(r'base64,([^"]+)', page)
    ]
    assert not any("script" in x.tag for drawing in drawings for x in drawing.iter())
    drawn = " ".join(text for drawing in drawings for text in drawing.itertext())
    for word in {"distribution": [], "regression": AWKWARD[2:], "mixture": AWKWARD[1:2]}.get(
        family, AWKWARD[1:]
    ):
        assert html.escape(word) in page
        assert word in drawn or family == "groups"


def test_a_report_leads_with_any_doubt_and_its_remedy(monkeypatch):
    fit = load("regression")
    assert "Do not rely" not in report("regression")
    monkeypatch.setattr(fit, "problems", lambda: [px.results.ConvergenceWarning("Try more")])
    assert re.search(r"(?s)Do not rely.*Findings.*Try more", fit.report())


@pytest.mark.parametrize("family", ["topics", "counts", "groups"])
def test_exported_tables_hold_no_live_formula(family, tmp_path):
    fit = load(family)
    cells = set()
    for path in fit.export(tmp_path):
        assert path.read_bytes().startswith(b"\xef\xbb\xbf")
        cells |= {x for row in csv.reader(path.read_text("utf-8-sig").splitlines()) for x in row}
    assert {"'=cmd()", "和平", "café"} <= cells
    assert not [x for x in cells if re.match(r"[=+@]|-[^\d.]", x)]


def test_a_plot_draws_on_the_axes_that_it_is_given_and_an_unsuitable_one_is_refused():
    fit, figure = load("topics"), Figure((3, 2))
    ax = figure.add_subplot()
    assert fit.plot(ax=ax, topic=0, n=3) is ax
    assert [bar.get_width() for bar in ax.patches] == sorted(fit.topic_word[0].values)[:-4:-1]
    assert figure.get_figheight() == 2
    with pytest.raises(ValueError, match="choose from"):
        fit.plot("cdf")
    with pytest.raises(TypeError, match="no plot 'density'"):
        px.plots.density(fit)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_arviz_summarises_plots_and_compares_our_fits():
    for family in FAMILIES:
        assert len(az.summary(load(family).idata)) >= 2
    az.plot_trace(load("regression").idata, var_names=["dispersion"])
    assert plt.get_fignums()
    plt.close("all")
    fits = {name: load("regression") for name in ("right", "wrong")}
    fits["wrong"].tree["posterior"]["coefficients"].values[..., 0] += 1
    ranked = az.compare({name: fit.log_likelihood() for name, fit in fits.items()})
    ours = px.compare(fits)
    assert list(ranked.index) == list(ours.index) == ["right", "wrong"]
    elpd = ranked["elpd" if "elpd" in ranked else "elpd_loo"]
    np.testing.assert_allclose(ours["score"] * len(fits["right"].data), elpd, rtol=0.03)


def test_scores_of_different_things_are_not_compared():
    regression, groups, topics = map(load, ("regression", "groups", "topics"))
    for fits, data, message in [
        ([regression, groups], None, "a probability, and the other a density"),
        ([groups, load("mixture")], None, "only one of them models"),
        ([topics, topics], None, "Give held-out data"),
        ([regression, regression], regression.data, "not held out"),
        ([load("distribution")] * 2, None, "no score"),
    ]:
        with pytest.raises(ValueError, match=message):
            px.compare(fits, data)
    other = load("regression")
    other.data.loc[other.data.index[0], "nights"] += 1
    with pytest.raises(ValueError, match="the same rows"):
        px.compare([regression, other])
    held_out = regression.data[:20].rename(columns={"nights": " Nights"})
    table = px.compare([regression, other], held_out)
    assert table["score"][0] == pytest.approx(regression.log_predictive(held_out).mean())


# It looks into the report from a page around it, as the report itself may run no script.
INSPECTOR = """<iframe style="width: 400px" srcdoc="{}" onload="
const page = this.contentDocument, root = page.documentElement;
document.body.textContent = JSON.stringify({{
  scripts: page.scripts.length, text: page.body.innerText,
  overflow: root.scrollWidth - root.clientWidth,
  widths: [...page.images].map(x => x.naturalWidth)}})"></iframe>"""


def test_a_browser_shows_the_report_on_a_narrow_screen(tmp_path):
    browser = os.environ.get("POLYAX_BROWSER") or shutil.which("chromium")
    if browser is None:
        pytest.skip("needs chromium on the PATH, or POLYAX_BROWSER")
    (tmp_path / "x.html").write_text(
        "\ufeff" + INSPECTOR.format(html.escape(report("topics"))), "utf-8"
    )
    flags = (
        "headless disable-gpu no-first-run disable-background-networking disable-component-update"
    )
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        browser,
        *(f"--{x}" for x in flags.split()),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    done = subprocess.run(
        [*command, "--dump-dom", (tmp_path / "x.html").as_uri()], capture_output=True, timeout=120
    )
    seen = json.loads(html.unescape(re.search(r"(?s)<body>(.*)</body>", done.stdout.decode())[1]))
    assert (seen["scripts"], seen["overflow"]) == (0, 0)
    assert [width > 400 for width in seen["widths"]] == [True] * 6
    assert all(word in seen["text"] for word in AWKWARD)
