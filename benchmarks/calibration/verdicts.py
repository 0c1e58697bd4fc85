"""A sampler's row of the table. Spawned workers could not import it from ``__main__``."""

from benchmarks.calibration.cases import CASES
from benchmarks.calibration.ranks import LIMIT, ranks, scores


def verdict(name: str, replicates: int, seed: int) -> dict:
    """Four times the fits would double the score of a fault, and shrink one that is by chance."""
    for count in (replicates, 4 * replicates):
        found = scores(table := ranks(CASES[name], count, seed))
        if passed := found.abs().max(axis=None) < LIMIT:
            break
    [by_data] = found.index[found.index.str.startswith("data")]
    quantity, kind = found.abs().stack().idxmax()
    return {
        "sampler": name,
        "fits": len(table),
        "quantities": len(found),
        "by the data: bias, spread": "{:+.1f}, {:+.1f}".format(*found.loc[by_data]),
        "largest score": f"{found.loc[quantity, kind]:+.1f}",
        "of": f"{kind} of {quantity.removeprefix('data: ')}",
        "verdict": "passed" if passed else "FAILED",
    }
