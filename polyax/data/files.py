"""The text of a file, gzipped or not."""

import gzip
import zlib
from pathlib import Path
from typing import Any

MAX_BYTES = 32_000_000_000


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_file_size(size: float, limit: int, unit: str) -> None:
    if size > limit:
        raise ValueError(f"it has {size:,.0f} {unit}; the limit is {limit:,}")


def read_text(path: Path, encoding: str = "utf-8", size: int = -1) -> str:
    """Read a file, through gzip if it is named so, and without any byte-order mark."""
    check_file_size(path.stat().st_size, MAX_BYTES, "bytes")
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            return file.read(size).removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        raise ValueError(
            f"it is not {encoding.upper()} text, or is gzipped but not named .gz. "
            "Save it as UTF-8, or give its encoding, such as encoding='cp1252' or 'utf-16'"
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"it is not a whole gzip file: {error}") from None


def read_whole_file(path: Path, encoding: str) -> str:
    """Apply `read_text`, and name the file in any error."""
    try:
        return read_text(path, encoding)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
