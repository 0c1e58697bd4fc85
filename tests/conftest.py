import jax
import matplotlib
import pytest

import polyax as px
from polyax.inference.memory import make_room_to_compile
from tests.planted import planted_corpus

matplotlib.use("agg")
# A second device, for the fits that are spread over two.
jax.config.update("jax_num_cpu_devices", 2)


@pytest.fixture(autouse=True)
def _room_to_compile():
    yield
    make_room_to_compile()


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
