"""Paused chains in a folder, from which an interrupted fit goes on."""

import hashlib
import json
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from polyax.inference import shards
from polyax.inference.chain import Paused, part
from polyax.models import to_spec
from polyax.results.atomic import clear_drafts, replacing


class CheckpointWarning(UserWarning):
    """A checkpoint could not be written or read. The draws are not affected."""


class InUseError(OSError):
    """Another process is working in a folder."""


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Keep other processes out of a folder. The lock ends with this one, however it ends."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InUseError(f"another process is working in {folder}") from None
    with lock:
        clear_drafts(folder)
        yield


class CheckpointFolder:
    """Each file is ``name.sweep.npz``, and each process has a folder of its own.

    Processes that share a chain delete a checkpoint only when all of them have written the next.
    So whenever they are killed, they all have the latest that the slowest has.
    """

    def __init__(self, root: Path, identity: Any, seconds: float, num_devices: int) -> None:
        text = json.dumps(identity, default=to_spec, sort_keys=True)
        self.path = root / hashlib.sha256(text.encode()).hexdigest()[:16]
        self.seconds, self.num_devices = seconds, num_devices

    def _files(self, name: str) -> dict[int, Path]:
        return {int(x.suffixes[0][1:]): x for x in self.path.glob(f"{name}.*.npz")}

    def _everywhere(self, done: bool) -> bool:
        return bool(shards.from_processes(done, self.num_devices).all())

    def save(self, name: str, chains: list[Paused]) -> None:
        sweep, written = int(chains[0]["sweep"]), True
        if self._everywhere(sweep in self._files(name)):
            return
        arrays: Any = {f"{c}/{key}": x for c, each in enumerate(chains) for key, x in each.items()}
        try:
            with replacing(self.path / f"{name}.{sweep}.npz") as draft:
                np.savez(draft, **arrays)
        except OSError as error:
            reason = str(error.strerror).rpartition(": ")[2]
            message = f"no checkpoint could be written in {self.path} ({reason}). The fit goes on"
            warnings.warn(message, CheckpointWarning, stacklevel=1)
            written = False
        written = self._everywhere(written)
        for number, path in self._files(name).items():
            if (number == sweep) != written:
                path.unlink()

    def load(self, name: str) -> list[Paused]:
        files, arrays = self._files(name), {}
        sweep = int(shards.from_processes(max(files, default=-1), self.num_devices).min())
        try:
            if sweep in files:
                with files[sweep].open("rb") as file:
                    arrays = dict(np.load(file))
        except (ValueError, EOFError, zipfile.BadZipFile):
            message = f"{files[sweep]} is damaged, so its chain begins again"
            warnings.warn(message, CheckpointWarning, stacklevel=1)
            files[sweep].unlink()
        if not self._everywhere(bool(arrays)):
            return []
        return [part(str(c), arrays) for c in range(sum(x.count("/") == 1 for x in arrays))]
