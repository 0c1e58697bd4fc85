"""Names in messages: one that is unknown, and lists of them."""

import difflib
from collections.abc import Iterable
from typing import Any


class UnknownNameError(ValueError):
    """A key, setting or column that does not exist."""


def check_names(given: Iterable, valid: Iterable, what: str) -> None:
    """Refuse the first name that is not valid, with the nearest one that is."""
    valid = list(valid)
    for name in given:
        if name not in valid:
            close = difflib.get_close_matches(
                str(name).lower(), [str(v).lower() for v in valid], n=1
            )
            hint = [f"did you mean {v!r}?" for v in valid if str(v).lower() in close]
            raise UnknownNameError(
                f"unknown {what} {name!r}: {hint[0] if hint else f'choose from {valid!s:.600}'}"
            )


def some(names: Any, most: int = 12) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest
