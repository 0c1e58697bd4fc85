"""Draw the manual's pictures: python examples/make_figures.py docs/images"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

import polyax as px
from polyax.batch import sources
from polyax.batch.config import read_jobs

FIGURES = {
    "topics": ("sotu_ctm", "correlation_graph"),
    "counts": ("microbiome_dm_regression", "effects"),
    "mixtures": ("penguins_dp_mixture", "clusters"),
    "groups": ("hospitals_common_atoms", "density"),
    "regression": ("growth_curves", "curves"),
}

for name, (config, kind) in FIGURES.items():
    [job] = read_jobs(Path(__file__).parents[1] / "configs" / f"{config}.toml")
    px.fit(job.model(), sources.read(job.config["data"], job.base), **job.options()).plot(kind)
    plt.savefig(Path(sys.argv[1], f"{name}.png"), dpi=100)
