"""Settings objects, which ``polyax.fit`` takes as its ``method``."""

from dataclasses import dataclass
from typing import ClassVar

from polyax.inference.tokens import Chunks
from polyax.models.hyperparameters import check_whole


@dataclass(frozen=True, kw_only=True)
class Gibbs:
    """Blocked Gibbs sampling, with any exact moves that help it mix.

    Parameters
    ----------
    num_snapshots
        How many evenly spaced draws of the large arrays each chain keeps, beside their means.
    chunks
        How much work is done at once. By default it suits the device.
    """

    num_snapshots: int = 2
    chunks: Chunks | None = None

    name: ClassVar[str] = "gibbs"

    def __post_init__(self) -> None:
        check_whole("num_snapshots", self.num_snapshots, 0)
        for name, size in self.chunks._asdict().items() if self.chunks else ():
            check_whole(f"chunks.{name}", size, 1)
