"""Save a small fit of each family, and what it says, in a folder for the current format.

    python -m tests.saved.make

Run it once for each new format. The older folders stay as they are, and must go on loading.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import polyax as px
from polyax.data.digest import digest
from polyax.results.storage import FORMAT_VERSION
from tests.planted import planted_corpus

FOLDER = Path(__file__).parent
AWKWARD = ["</script><script>alert(1)</script>", "$x^$", "=cmd()", "和平", "café"]


def contents(fit):
    """Give a fingerprint of every array, and the main table."""
    arrays = {
        f"{group}/{name}": digest(pd.Series(x.values.ravel()))[:12]
        for group, node in fit.tree.children.items()
        for name, x in node.variables.items()
    }
    table = fit.summary().select_dtypes("number").to_numpy(float).tolist()
    return {"kind": type(fit).__name__, "arrays": arrays, "summary": table}


def jobs():
    planted, rng = planted_corpus(num_documents=60), np.random.default_rng(0)
    words = list(planted.corpus.vocabulary)
    words[0:40:10], words[1] = AWKWARD[:4], AWKWARD[4]
    share = planted.proportions[:, 0]
    metadata = pd.DataFrame(
        {"$side$": np.where(share > 0.2, "=b", "<i>a"), "year": rng.integers(0, 50, 60)}
    )
    model = px.models.CTM(4, formula="~ `$side$` + year", seed_words={"_peace": [AWKWARD[3]]})
    yield "topics", model, px.data.Corpus(planted.corpus.counts, words, metadata)
    counts = (
        px.data.load_example("simulated_microbiome")
        .iloc[:30, :6]
        .set_axis(["arm", *AWKWARD], axis=1)
    )
    yield "counts", px.models.DMRegression("~ arm", sparse=True), counts
    births = px.data.load_example("simulated_hospitals").query("hospital > 'C'").iloc[::8]
    births["hospital"] = births["hospital"].map(dict(zip("DEFGH", AWKWARD, strict=True)))
    yield "distribution", px.models.DPDistribution(column="weeks"), births
    yield (
        "mixture",
        px.models.DPMixture(columns=["$x^$", "weight"]),
        births.rename(columns={"weeks": "$x^$"}),
    )
    yield "groups", px.models.CommonAtoms(group="hospital", columns=["weeks"]), births
    yield "regression", px.models.NegativeBinomialRegression("nights ~ weeks + hospital"), births


if __name__ == "__main__":
    (folder := FOLDER / f"format_{FORMAT_VERSION}").mkdir()
    for name, model, data in jobs():
        px.fit(model, data, num_chains=2, num_samples=60, thinning=30).save(folder / f"{name}.nc")
        found = contents(px.load(folder / f"{name}.nc"))
        (folder / f"{name}.json").write_text(json.dumps(found, indent=1) + "\n")
