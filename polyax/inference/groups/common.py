"""What the samplers of grouped mixtures prepare alike."""

from dataclasses import replace
from typing import Any

from polyax.inference.mixtures import methods
from polyax.inference.mixtures.layout import Data, Prior, like_rows
from polyax.inference.sampler import Schedule
from polyax.inference.settings import Gibbs
from polyax.models.grouped import Grouped, Nested
from polyax.priors.hyperparameters import traced


def prepare(model: Grouped, table: Any, settings: Gibbs) -> tuple[Data, Prior]:
    (data, prior), groups = methods.prepare(model, table, settings), model.groups(table)
    data = replace(
        data,
        groups=like_rows(groups.codes, data),
        num_groups=len(groups.names),
        num_distributions=vars(model).get("group_truncation", 1),
    )
    return data, prior._replace(group_concentration=traced(model.group_concentration))


def schedule(model: Grouped, table: Any) -> Schedule:
    """A draw also keeps every group's weights or shifts, or else its label."""
    count, rows = len(model.groups(table).names), table.shape[0]
    if isinstance(model, Nested):
        others = count + model.group_truncation * model.depth
    else:
        others = count * model.depth
    # On a small table sweeps are cheap, and no urn helps them mix.
    return methods.blocked_schedule(model, table, min(2, 1e4 / (rows + 20 * count) + 0.5), others)
