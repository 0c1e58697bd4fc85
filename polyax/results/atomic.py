"""Files that are either whole or as they were."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

_DRAFT = ".polyax-"


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """Give a draft to write, which takes the file's place once it is all on the disk."""
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=_DRAFT) as folder:
            yield (draft := Path(folder, path.name))
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror or error}") from None


def write_text(path: str | PathLike[str], text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def clear_drafts(folder: Path) -> None:
    """Delete what a killed writer left. Only the holder of the folder's lock may."""
    for draft in folder.glob(f"{_DRAFT}*"):
        shutil.rmtree(draft)
