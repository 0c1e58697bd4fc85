"""Rows as a Markdown table."""

from collections.abc import Sequence


def show(value: object) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def markdown(rows: Sequence[dict]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([show(row.get(x)) for x in names] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
