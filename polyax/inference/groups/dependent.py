"""The dependent Dirichlet process: a plain mixture, of a family whose atoms hold every group."""

from polyax.inference.groups import common
from polyax.inference.mixtures import methods, samplers

observe_sites = samplers.observe_sites
GIBBS = methods.method(samplers.BLOCKED, methods.prepare, common.schedule)
