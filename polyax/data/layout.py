"""A table's separator, header row and decimal mark, told from its first rows."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

# The layout of a file is told from this many of its first characters and rows.
SAMPLE_SIZE, _SAMPLE_ROWS = 2**22, 2000
# A number under each decimal mark, with or without marks between its thousands.
NUMBER = {
    mark: rf"[+-]?(\d*|[1-9]\d{{0,2}}([{other} '\xa0\u202f]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?"
    for mark, other in (".,", ",.")
}
Grid = Sequence[Sequence[str]]


def _width(row: Sequence[str]) -> int:
    return next((i for i in range(len(row), 0, -1) if row[i - 1]), 0)


@contextmanager
def long_fields() -> Iterator[None]:
    """A speech is longer than the csv module expects."""
    limit = csv.field_size_limit(2**30)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def first_rows(sample: str, separator: str) -> Grid:
    reader = csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True)
    with long_fields():
        return [[*map(str.strip, row)] for row in itertools.islice(reader, _SAMPLE_ROWS)]


def guess_separator(sample: str) -> str:
    """Take the one that gives the most rows equally many fields. A comma loses a tie."""

    @cache
    def evenness(separator: str) -> float:
        if separator not in sample:
            return 0
        sizes = Counter(len(row) for row in first_rows(sample, separator) if any(row))
        usual = max((count for size, count in sizes.items() if size > 1), default=0)
        return usual / max(1, sizes.total())

    if re.match(r'"[^"]*"( "[^"]*")+\n', sample):
        return " "  # As R's write.table has it.
    best = max("\t;,|", key=evenness)
    one_column = evenness(best) <= 0.5 or (best == "," and _is_column_of_decimals(sample))
    return "\x1f" if one_column and best not in sample.strip().partition("\n")[0] else best


def _is_column_of_decimals(sample: str) -> bool:
    return all(re.fullmatch(NUMBER[","], x.strip()) for x in sample.strip().split("\n")[1:-1])


def find_header(rows: Grid) -> int:
    """Pass over blank rows and titles, which fill at most half of the table's width."""
    starts = ([*map(bool, row)].index(True) for row in rows if sum(map(bool, row)) > 1)
    margin = min(starts, default=0)
    widths = sorted(filter(None, map(_width, rows)))
    if not widths:
        raise ValueError("it is empty")
    usual = widths[len(widths) * 3 // 4]
    first = next(i for i, row in enumerate(rows) if 2 * _width(row) > usual + margin)
    cells = rows[first][: _width(rows[first])]
    # Numbers that count up evenly, such as years, do name columns.
    if all(re.fullmatch(r"[+-]?\d*[.,]?\d+", x) for x in cells):
        steps = (
            {int(b) - int(a) for a, b in itertools.pairwise(cells)}
            if "".join(cells).isdigit()
            else set()
        )
        if len(steps) != 1 or len(cells) < 3:
            raise ValueError(
                f"row {first + 1} is the first that is as wide as the table, but holds only "
                "numbers. Add a header, or say which row it is, as in header=1"
            )
    return first


def guess_decimal(rows: Grid, separator: str) -> str:
    marked = filter(re.compile(r"\d[.,]|[.,]\d").search, {*itertools.chain.from_iterable(rows)})
    cells = [x for x in marked if len(x) < 40]
    point, comma = ({*filter(re.compile(NUMBER[mark]).fullmatch, cells)} for mark in ".,")
    if point != comma:
        return "," if len(comma - point) > len(point - comma) else "."
    usual = "," if separator == ";" else "."
    if separator != "," and (doubtful := sorted(x for x in point if usual not in x)):
        raise ValueError(
            f"{doubtful[0]!r} could be a fraction or thousands. Say which mark is the decimal one, "
            "with decimal='.' or decimal=','"
        )
    return usual


def are_codes(cells: Sequence[str]) -> bool:
    """Say whether these would lose something as numbers, as 007 would, or 1.1 beside 1.10."""
    distinct = set(cells) - {""}
    if not distinct or not all(map(re.compile(r"\d+(\.\d+)?").fullmatch, distinct)):
        return False
    merged = len(distinct) == len(cells) > len({*map(float, distinct)}) and all(
        "." in x for x in distinct
    )
    return merged or any(map(re.compile(r"0\d").match, distinct))
