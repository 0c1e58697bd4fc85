"""How the user asked for a model to be run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from polyax.inference.chain import Chain, Checkpoints, Paused
from polyax.inference.driver import run_chains
from polyax.inference.sampler import Sampler, Schedule


@dataclass
class Run:
    """A fit may run chains several times: to search, or with a larger truncation.

    Those stages follow from the seed. So after an interruption the same code asks for the same
    stages again, and finds each in the checkpoints by its number.

    Attributes
    ----------
    report, on_restart
        To be told of every few sweeps done, and of any fresh start.
    starts
        Values of the program's sites for the chains to start from, if any.
    earlier
        The chains of a finished fit, which are to make more draws.
    """

    settings: Any
    schedule: Schedule
    num_chains: int
    seed: int
    report: Callable[[int], None]
    on_restart: Callable[[], None]
    chain_method: str | None = None
    checkpoints: Checkpoints | None = None
    starts: Sequence[dict] = ()
    earlier: Sequence[Paused] = ()
    stage: int = 0

    def chains(
        self, sampler: Sampler, data: Any, priors: Sequence[Any], **changes: Any
    ) -> list[Chain]:
        """Run the next stage. ``changes`` are arguments of `run_chains`."""
        self.stage += 1
        options = {
            "schedule": self.schedule,
            "seed": self.seed,
            "report": self.report,
            "resume": self.earlier,
            "chain_method": self.chain_method,
            "num_devices": self.settings.num_devices,
            "checkpoints": self.checkpoints,
            "name": str(self.stage),
        }
        return run_chains(sampler, data, priors, **options | changes)

    def restart(self) -> None:
        """Begin again, because the model has grown. Earlier draws were of too small a one."""
        self.earlier, self.schedule = (), self.schedule._replace(num_earlier=0)
        self.on_restart()
