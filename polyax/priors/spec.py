"""Models and priors as plain dictionaries, for saved fits and configs.

A spec is ``{"name": class name, **arguments}``. Only registered classes and NumPyro's own
distributions can be named, so reading one never runs code that it supplies.
"""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpyro import distributions as dist

from polyax.distributions import NormalInverseWishart
from polyax.priors.names import check_names

# A family may share its name with a distribution, as Poisson does. Their arguments tell them apart.
_CLASSES: dict[str, list[type]] = {
    name: [cls]
    for name, cls in inspect.getmembers(dist, inspect.isclass)
    if issubclass(cls, dist.Distribution)
}


def register(cls: type) -> None:
    """Let specs name this class. Its attributes must be called as its arguments are."""
    _CLASSES.setdefault(cls.__name__, []).insert(0, cls)


register(NormalInverseWishart)


class WordLists(tuple):
    """Pairs of a label and its words. In a spec they are a plain table, under ``seed_words``."""


def _parameters(cls: type) -> list[str]:
    return [name for name in inspect.signature(cls).parameters if name != "validate_args"]


def to_spec(value: Any) -> Any:
    """Turn a model or a prior into values that JSON and TOML can hold.

    Examples
    --------
    >>> to_spec(dist.Gamma(1.0, 4.0).expand([20]))
    {'name': 'Gamma', 'concentration': 1.0, 'rate': 4.0, 'shape': [20]}
    """
    if isinstance(value, dist.ExpandedDistribution):
        return to_spec(value.base_dist) | {"shape": to_spec(value.batch_shape)}
    if isinstance(value, WordLists):
        return {label: list(words) for label, words in value}
    cls = type(value)
    if cls in _CLASSES.get(cls.__name__, ()):
        arguments = {name: getattr(value, name, NotImplemented) for name in _parameters(cls)}
        if "scale_tril" in arguments:  # The other ways to give that matrix follow from it.
            arguments |= {"covariance_matrix": None, "precision_matrix": None}
        given = {name: to_spec(x) for name, x in arguments.items() if x is not None}
        return {"name": cls.__name__} | given
    array = np.asarray(value)
    if array.dtype == object:
        raise TypeError(
            "a model may hold only numbers, arrays and NumPyro's own distributions with plain "
            "parameters, such as Gamma or LogNormal, so that its fits can be saved"
        )
    return array.tolist()


def from_spec(spec: Any) -> Any:
    """Build the model or prior that a spec describes.

    Examples
    --------
    >>> from_spec({"name": "LDA", "num_topics": 5, "word_concentration": 0.01})
    LDA(num_topics=5, word_concentration=0.01)
    """
    if isinstance(spec, list):
        return np.asarray(spec)
    if not isinstance(spec, Mapping):
        return spec
    if "name" not in spec:
        raise ValueError(f"the table with keys {list(spec)} needs a 'name'")
    check_names([spec["name"]], _CLASSES, "name")
    cls = max(_CLASSES[spec["name"]], key=lambda cls: len(set(spec) & set(_parameters(cls))))
    arguments = {
        key: value if key == "seed_words" else from_spec(value)
        for key, value in spec.items()
        if key != "name"
    }
    shape = arguments.pop("shape", None) if issubclass(cls, dist.Distribution) else None
    check_names(arguments, _parameters(cls), f"setting of {cls.__name__}")
    built = cls(**arguments)
    return built if shape is None else built.expand(np.atleast_1d(shape).tolist())
