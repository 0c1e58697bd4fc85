"""What the correctness suite needs to know of weights that vary by group or with covariates."""

import jax
import jax.numpy as jnp
import pandas as pd

from polyax.distributions.stick_breaking import Sticks as Broken
from tests.correctness.mixture_models import Weights

TABLE = pd.DataFrame({"y": [0, 4, 1, 5, 3], "g": [*"aaabc"]})


def _groups(layout):
    return layout.groups.ravel()[: layout.num_rows]


class Hierarchical(Weights):
    def to_state(self, sites):
        return {
            "log_weights": jnp.log(sites["group_weights"]),
            "top_log_weights": jnp.log(sites["weights"]),
            "tables": 0 * sites["weights"],
        } | {name: sites[name] for name in ("concentration", "group_concentration")}

    def from_state(self, state):
        return {
            "group_weights": jnp.exp(state.log_weights),
            "weights": jnp.exp(state.top_log_weights),
        } | {name: getattr(state, name) for name in ("concentration", "group_concentration")}

    def own(self, sites, layout):
        return sites["group_weights"][_groups(layout)]

    def statistics(self, sites, clusters):
        logs, top = jnp.log(sites["group_concentration"]), sites["weights"]
        return super().statistics(sites, clusters) | {
            "log group alpha": logs,
            "by spread": logs * ((sites["group_weights"] - top) ** 2).sum(),
            "top weight": top[sites["labels"]],
            "top squared": (top**2).sum(),
        }


class Nested(Weights):
    names = "concentration", "group_concentration"

    def to_state(self, sites):
        return {
            "log_weights": jnp.log(sites["distribution_weights"]),
            "group_labels": sites["group_labels"].astype(jnp.int32),
        } | {name: sites[name] for name in self.names}

    def from_state(self, state):
        return {
            "distribution_weights": jnp.exp(state.log_weights),
            "group_labels": state.group_labels.astype(int),
        } | {name: getattr(state, name) for name in self.names}

    def own(self, sites, layout):
        return sites["distribution_weights"][sites["group_labels"][_groups(layout)]]

    def statistics(self, sites, clusters):
        labels, logs = sites["group_labels"], jnp.log(sites["group_concentration"])
        alike = labels == jnp.roll(labels, 1)
        return super().statistics(sites, clusters) | {
            "alike": alike,
            "log group alpha": logs,
            "by alike": logs * alike.sum(),
            "alike by clusters": alike.sum() * clusters,
        }


class Sticks(Weights):
    def to_state(self, sites):
        return {
            "log_weights": jnp.log(sites["weights"]),
            "concentration": sites["weight_scale"],
            "sticks": sites["sticks"],
        }

    def from_state(self, state):
        return {"weight_scale": state.concentration, "sticks": state.sticks}

    def own(self, sites, layout):
        odds = layout.design.reshape(-1, 2)[: layout.num_rows] @ sites["sticks"].T
        return Broken(jax.nn.log_sigmoid(odds), jax.nn.log_sigmoid(-odds)).weights

    def statistics(self, sites, clusters):
        white = sites["sticks"] / sites["weight_scale"]
        return {"log scale": jnp.log(sites["weight_scale"]), "sticks": white, "squared": white**2}
