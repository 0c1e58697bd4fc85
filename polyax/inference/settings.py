"""Settings objects, which ``polyax.fit`` takes as its ``method``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal

from polyax.inference.tokens import Chunks
from polyax.priors.hyperparameters import check_scale, check_whole
from polyax.priors.names import check_names


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What every method can be told.

    Parameters
    ----------
    num_snapshots
        How many evenly spaced draws of the large arrays each chain keeps, beside their means.
    """

    num_snapshots: int = 2

    name: ClassVar[str]
    num_devices: ClassVar[int] = 1

    def __post_init__(self) -> None:
        check_whole("num_snapshots", self.num_snapshots, 0)


@dataclass(frozen=True, kw_only=True)
class Gibbs(Settings):
    """Blocked Gibbs sampling, with any exact moves that help it mix.

    Parameters
    ----------
    chunks
        How much work is done at once. By default it suits the device.
    initial_clusters
        For a mixture, how many clusters each chain starts with. By default it is all of a fixed
        number, and half the truncation of a Dirichlet process. For HDP topics, how many topics.
    num_devices
        Spread the rows of a topic model or a mixture over this many devices.
    """

    chunks: Chunks | None = None
    initial_clusters: int | None = None
    num_devices: int = 1  # type: ignore[misc]

    name: ClassVar[str] = "gibbs"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("num_devices", self.num_devices, 1)
        if self.initial_clusters is not None:
            check_whole("initial_clusters", self.initial_clusters, 1)
        for name, size in self.chunks._asdict().items() if self.chunks else ():
            check_whole(f"chunks.{name}", size, 1)


@dataclass(frozen=True, kw_only=True)
class Collapsed(Gibbs):
    """One row or token at a time, with the Dirichlet weights and conjugate atoms integrated out.

    Parameters
    ----------
    missing_words
        For LDA, how many words each document has lost. They are imputed.
    polya_gamma
        For the CTM: ``"exact"``, or an approximation that matches only the mean and variance of
        each Pólya-Gamma draw. That is ``"normal"``, or ``"subsampled"``, which rescales a PG(1, c)
        draw.
    """

    missing_words: Sequence[int] | None = None
    polya_gamma: Literal["exact", "normal", "subsampled"] = "exact"

    name: ClassVar[str] = "collapsed"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_names([self.polya_gamma], ["exact", "normal", "subsampled"], "polya_gamma")


@dataclass(frozen=True, kw_only=True)
class Sparse(Gibbs):
    """A collapsed sampler for LDA and HDP topics, which visits only the topics that a word has.

    It is the default on a CPU where there are many topics. It does not suit a GPU.
    """

    name: ClassVar[str] = "sparse"


@dataclass(frozen=True, kw_only=True)
class NUTS(Settings):
    """NumPyro's No-U-Turn sampler, on the model's program. The arguments are as NumPyro's."""

    target_accept_prob: float = 0.8
    max_tree_depth: int = 10
    dense_mass: bool = False

    name: ClassVar[str] = "nuts"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("max_tree_depth", self.max_tree_depth, 1)
        if not 0 < self.target_accept_prob < 1:
            raise ValueError(
                f"target_accept_prob must lie between 0 and 1, not {self.target_accept_prob}"
            )


@dataclass(frozen=True, kw_only=True)
class SVI(Settings):
    """An approximation: independent normals on the program's unconstrained coordinates.

    Warm-up takes Adam steps, whose size falls from ``learning_rate`` to 0. The draws come from the
    fitted normals, and are usually too narrow.
    """

    learning_rate: float = 0.05

    name: ClassVar[str] = "svi"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_scale("learning_rate", self.learning_rate)


@dataclass(frozen=True, kw_only=True)
class MAP(Settings):
    """The mode of the program's unconstrained coordinates, by L-BFGS during warm-up.

    Each chain is one start. The fit holds the highest mode found, as one chain of one draw.
    """

    name: ClassVar[str] = "map"


METHODS = {each.name: each for each in (Gibbs, Collapsed, Sparse, NUTS, SVI, MAP)}


def as_settings(method: str | Mapping[str, Any] | Settings) -> Settings:
    """Accept a settings object, a method's name, or a table of its ``name`` and settings."""
    if isinstance(method, Settings):
        return method
    given: dict[str, Any] = dict(method) if isinstance(method, Mapping) else {"name": method}
    check_names([name := given.pop("name", "gibbs")], METHODS, "method")
    check_names(given, [each.name for each in fields(METHODS[name])], f"setting of {name!r}")
    if isinstance(chunks := given.get("chunks"), Mapping):
        check_names(chunks, Chunks._fields, "setting of chunks")
        given["chunks"] = Chunks(**chunks)
    elif chunks is not None:
        given["chunks"] = Chunks(*chunks)
    return METHODS[name](**given)
