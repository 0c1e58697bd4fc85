"""Simulated data sets, for examples. None of them describes anything real."""

import numpy as np
import pandas as pd


def microbiome() -> pd.DataFrame:
    """Dirichlet-multinomial reads of 12 taxa.

    Treatment triples taxon 3 and cuts taxon 6 to a third.
    """
    rng, treated = np.random.default_rng(1), np.arange(60) % 2
    concentration = np.tile(np.geomspace(24, 1.5, 12), (60, 1))
    concentration[:, [2, 5]] *= np.array([3, 1 / 3]) ** treated[:, None]
    counts = [rng.multinomial(rng.integers(800, 4000), rng.dirichlet(a)) for a in concentration]
    table = pd.DataFrame(counts, columns=[f"taxon_{k + 1:02}" for k in range(12)])
    table.insert(0, "treatment", np.array(["control", "treated"])[treated])
    return table.set_axis(pd.Index([f"S{i + 1:02}" for i in range(60)], name="sample"))


def hospitals() -> pd.DataFrame:
    """Births at 8 hospitals. Early ones are 8% of the births at A to E, and 40% at F to H."""
    rng, hospital = np.random.default_rng(2), np.arange(960) // 120
    early = rng.random(960) < np.where(hospital < 5, 0.08, 0.4)
    weeks = np.where(early, rng.normal(32, 1.5, 960), rng.normal(39.5, 1.1, 960))
    return pd.DataFrame(
        {
            "hospital": np.array([*"ABCDEFGH"])[hospital],
            "weeks": weeks.round(2),
            "weight": (3400 + 180 * (weeks - 39.5) + 200 * rng.standard_t(3, 960)).round(),
            "nights": rng.negative_binomial(3, 3 / (3 + np.exp(0.8 - 0.2 * (weeks - 39.5)))),
        }
    )


def growth() -> pd.DataFrame:
    """The heights of 30 children at 12 ages. Half have a spurt at 11, and the others at 14."""
    rng = np.random.default_rng(3)
    child, age = np.arange(360) // 12, np.tile(np.linspace(7, 18, 12), 30)
    spurt = np.where(child % 2, 30, 18) / (1 + np.exp(np.where(child % 2, 14, 11) - age))
    height = 100 + 2.8 * age + spurt + rng.normal(0, 1.5, 30)[child] + rng.normal(0, 0.8, 360)
    return pd.DataFrame(
        {"child": [f"C{i + 1:02}" for i in child], "age": age, "height": height.round(1)}
    )
