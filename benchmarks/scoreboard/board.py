"""The file of results, as tables and a picture. Peers are those of the newest Python."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.scoreboard.cases import CASES, SIZES
from benchmarks.scoreboard.processes import METHOD_SECONDS
from benchmarks.tables import markdown, show

Results = dict[str, Any]
RACES = [("posts", "37"), ("posts", "1000"), ("addresses", "1000"), ("titles", "1000")]
_YARDSTICK = "NumPyro's NUTS on one normal"


def _part(results: Results, part: str) -> Iterator[tuple[list[str], dict]]:
    return ((key.split("/")[1:], x) for key, x in results.items() if key.startswith(f"{part}/"))


def _ratio(value: float) -> str:
    """A loss is in bold."""
    text = f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
    return f"**{text}**" if value < 1 else text


def _rates(new: Results, old: Results, _: str) -> Iterator[dict]:
    for name in CASES:
        row: dict[str, Any] = {"model": f"`{name}`"}
        for size in SIZES:
            fit, peer = (new.get(f"{part}/{name}/{size}") for part in ("fits", "peers"))
            if fit and peer:
                rate = fit["yield"] / fit["compiled"]
                row |= {
                    size: show(rate) + " †" * fit["warned"],
                    f"its peer, {size}": f"{peer['peer']} {show(peer['rate'])}"
                    + " ‡" * peer.get("stopped", False),
                    f"ratio, {size}": _ratio(rate / peer["rate"]),
                }
        yield row


def _seconds(size: str, new: Results, old: Results, older: str) -> Iterator[dict]:
    for name in CASES:
        fit, before = (x.get(f"fits/{name}/{size}", {}) for x in (new, old))
        row = {"model": f"`{name}`"} | {x: fit[x] for x in ("cold", "cached") if x in fit}
        row |= {x: fit.get(x) for x in ("compiled", "command", "GB")}
        yield row | {f"{x} on {older}": before[x] for x in ("cold", "compiled") if x in before}


def _calls(new: Results, *_: Any) -> Iterator[dict]:
    table = (
        pd.DataFrame(
            (call, size, name, seconds, seconds / fit["first"])
            for (name, size), fit in _part(new, "fits")
            for call, seconds in fit.get("calls", {}).items()
        )
        .reindex(columns=range(5))
        .set_axis(["call", "size", "model", "seconds", "share"], axis=1)
    )
    for call, own in table.groupby("call", sort=False):
        row: dict[str, Any] = {"call": f"`{call}`"}
        for size, part in own.groupby("size", sort=False):
            worst = part.loc[part["seconds"].idxmax()]
            row[f"median, {size}"] = f"{part['seconds'].median():.2f}"
            row[f"longest, {size}"] = f"{worst['seconds']:.2f}, `{worst['model']}`"
        yield row | {"over a quarter": f"{(own['share'] > 0.25).sum()} of {len(own)}"}


def _methods(new: Results, *_: Any) -> Iterator[dict]:
    rows: dict[str, dict] = {}
    for (name, method), fit in _part(new, "methods"):
        own = rows.setdefault(name, {"model": f"`{name}`"})
        clocks = " / ".join(f"{fit[x]:.1f}" for x in ("cold", "compiled") if x in fit)
        own[method] = clocks or f"over {METHOD_SECONDS}"
    yield from rows.values()


def _sweeps(new: Results, old: Results, older: str) -> Iterator[dict]:
    for (corpus, kind, size), found in _part(new, "rates"):
        peers = {x: found[x] for x in ("tomotopy", "MALLET") if x in found}
        row = {"corpus": corpus, "model": kind, "topics": size} | dict.fromkeys(
            ["tomotopy", "MALLET"]
        )
        row |= peers | {"polyax": found["polyax"], "method": found["method"]}
        best, before = max(peers.values(), default=0), old.get(f"rates/{corpus}/{kind}/{size}")
        row |= {"ratio": _ratio(found["polyax"] / best)} if best else {}
        yield row | ({f"on {older}": _ratio(before["polyax"] / best)} if before and best else {})


def _profiles(new: Results, *_: Any) -> Iterator[dict]:
    for (name, size), shares in _part(new, "profiles"):
        large = sorted(((x, step) for step, x in shares.items() if x >= 0.05), reverse=True)
        yield {
            "fit": f"`{name}`, {size}",
            "shares of its time": ", ".join(f"{x:.0%} {step}" for x, step in large),
        }


def _files(new: Results, *_: Any) -> Iterator[dict]:
    for _, found in _part(new, "files"):
        for name, x in found.items():
            peer = {"peer": f"{x['peer']} {x['its']:.3f}", "ratio": _ratio(x["its"] / x["polyax"])}
            yield {"reader": f"`{name}`", "MB": x["MB"], "polyax": f"{x['polyax']:.3f}"} | peer


def _starts(new: Results, old: Results, older: str) -> Iterator[dict]:
    for name, seconds in new.get("starts", {}).items():
        before = {f"on {older}": old["starts"][name]} if "starts" in old else {}
        yield {"process": name, "seconds": f"{seconds:.2f}"} | before


def _cold_targets(new: Results, old: Results, older: str) -> Iterator[dict]:
    cases = ("cold", 3, new, ""), ("cached", 1.5, new, ""), ("cold", 3, old, f" on {older}")
    for clock, most, results, suffix in cases:
        small = {x[0]: fit for x, fit in _part(results, "fits") if x[1] == "small"}
        ratios = pd.Series({name: x[clock] for name, x in small.items() if clock in x}, dtype=float)
        if len(ratios) and "starts" in results:
            ratios /= results["starts"][_YARDSTICK]
            yield {
                "start": clock + suffix,
                "target": f"{most}×",
                "median": f"{ratios.median():.1f}×",
                "within it": f"{(ratios <= most).sum()} of {len(ratios)}",
                "worst": f"{ratios.max():.1f}×, `{ratios.idxmax()}`",
            }


def tables(results: dict[str, Results]) -> str:
    *earlier, newest = sorted(results, key=lambda x: [*map(int, x.split("."))])
    given = results[newest], results[earlier[0]] if earlier else {}, "".join(earlier[:1])
    parts = {
        "Rates, once compiled": _rates(*given),
        "Profiles": _profiles(*given),
        "Seconds, small": _seconds("small", *given),
        "Seconds, large": _seconds("large", *given),
        "Cold starts": _cold_targets(*given),
        "Processes": _starts(*given),
        "Calls": _calls(*given),
        "Methods": _methods(*given),
        "Sweeps of topic models": _sweeps(*given),
        "Readers": _files(*given),
    }
    return "\n\n".join(f"## {title}\n\n{markdown([*rows])}" for title, rows in parts.items())


def draw_races(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    from polyax.results.plots.style import COLOURS

    figure = Figure((7.6, 5.4), layout="constrained")
    for (corpus, size), ax in zip(RACES, figure.subplots(2, 2).flat, strict=True):
        race = results[f"race/{corpus}/{size}"]
        cold = [(seconds + race["compiling"], score) for seconds, score in race["polyax"]]
        for name, points, colour, style in [
            ("polyax, once compiled", race["polyax"], COLOURS[0], "o-"),
            ("polyax, with compilation", cold, COLOURS[0], "o:"),
            ("tomotopy", race["tomotopy"], COLOURS[1], "s-"),
            ("MALLET", race["MALLET"], COLOURS[2], "^-"),
        ]:
            ax.plot(*zip(*points, strict=True), style, color=colour, label=name, markersize=4)
        ax.set(xscale="log", title=f"{corpus}, {int(size):,} topics")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter("")
        ax.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("seconds on one core", size="medium")
    figure.supylabel("held-out perplexity (lower is better)", size="medium")
    figure.legend(handles=ax.lines, frameon=False, loc="outside upper center", ncols=4, fontsize=9)
    figure.savefig(path, dpi=110)
