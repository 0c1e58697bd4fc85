from pathlib import Path

import jax
import pytest

import polyax as px
from tests.planted import planted_corpus


@pytest.fixture(autouse=True)
def _room_to_compile():
    """Every compiled kernel holds memory maps, and XLA aborts at Linux's limit of 65,530."""
    yield
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 40_000:
        jax.clear_caches()


@pytest.fixture(params=[False, True], ids=["float32", "float64"])
def x64(request):
    with jax.enable_x64(request.param):
        yield request.param


@pytest.fixture(scope="session")
def planted():
    return planted_corpus()


@pytest.fixture(scope="session", params=["LDA", "CTM"])
def fitted(request, planted):
    model = getattr(px.models, request.param)(4)
    return px.fit(model, planted.corpus, num_chains=3, num_warmup=300, num_samples=200)
