import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro import distributions as dist
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import potential_energy
from scipy import special

from polyax import distributions as pd
from polyax.distributions.special import log_beta
from tests.standard_errors import LIMIT, assert_mean, mean_and_error

KEY = jax.random.key(0)


@pytest.mark.parametrize("discount", [0.0, 0.5])
def test_gradients_are_finite_at_a_small_concentration_and_many_sticks(discount):
    def through_a_draw(alpha, key):
        law = pd.StickBreaking(alpha, 200, discount)
        weights = law.sample(key)
        return law.log_prob(weights) + (weights**2).sum() + law.sample_log_weights(key).sum()

    def energy(point):
        def model():
            alpha = numpyro.sample("alpha", dist.Exponential())
            weights = numpyro.sample("weights", pd.StickBreaking(alpha, 200, discount))
            numpyro.factor("data", jnp.log(weights[:3].sum()))

        return potential_energy(model, (), {}, point)

    keys = jax.random.split(KEY, 20)
    assert jnp.isfinite(jax.jit(jax.vmap(jax.grad(through_a_draw), (None, 0)))(0.01, keys)).all()
    gradient = jax.jit(jax.grad(energy))
    for u in (-100.0, 0.0, 6.0):
        slopes = gradient({"alpha": np.log(0.01), "weights": jnp.full(199, u)})
        assert all(jnp.isfinite(x).all() for x in slopes.values())


@pytest.mark.parametrize("alpha", [0.01, 3.0])
def test_the_gradient_of_a_draw_is_unbiased(alpha):
    def last(alpha, key):
        return pd.StickBreaking(alpha, 4).sample_log_weights(key)[-1]

    slopes = jax.jit(jax.vmap(jax.grad(last), (None, 0)))(alpha, jax.random.split(KEY, 50_000))
    assert_mean(slopes, 3 / alpha**2)


@pytest.mark.slow
def test_nuts_is_exact_where_nearly_all_the_weights_underflow():
    counts = np.r_[30, 2, np.zeros(198)]

    def model():
        alpha = numpyro.sample("alpha", dist.Gamma(20.0, 200.0))
        weights = numpyro.sample("weights", pd.StickBreaking(alpha, 200))
        numpyro.factor("data", (counts[:2] * jnp.log(weights[:2])).sum())

    mcmc = MCMC(NUTS(model), num_warmup=300, num_samples=1200, progress_bar=False)
    mcmc.run(KEY)
    draws = mcmc.get_samples()
    assert mcmc.get_extra_fields()["diverging"].mean() < 0.005
    assert (draws["weights"][:, 30:] < 1e-28).all()
    grid = np.linspace(0.01, 0.4, 400)
    evidence = 2 * np.log(grid) + special.betaln(31, grid + 2) + special.betaln(3, grid)
    probs = special.softmax(19 * np.log(grid) - 200 * grid + evidence)
    for got, exact in [(draws["alpha"], grid), (draws["weights"][:, 0], 31 / (33 + grid))]:
        mean, error = mean_and_error(got[None])
        assert abs(mean - probs @ exact) < LIMIT * error


def test_the_transform_inverts_and_has_the_true_jacobian():
    transform = dist.biject_to(pd.StickBreaking(0.7, 4, 0.2).support)
    u = jnp.array([-1.0, 0.5, 0.1])
    np.testing.assert_allclose(transform.inv(transform(u)), u, atol=1e-5)
    exact = jnp.linalg.slogdet(jax.jacobian(transform)(u)[:-1])[1]
    np.testing.assert_allclose(transform.log_abs_det_jacobian(u, transform(u)), exact, atol=1e-5)


def test_the_dirichlet_is_a_generalised_dirichlet_before_and_after_counts():
    law = pd.GeneralizedDirichlet(np.array([0.5, 2.0]), np.array([5.0, 3.0]))
    point, a, counts = np.array([0.2, 0.5, 0.3]), np.array([0.5, 2.0, 3.0]), np.array([4, 0, 1])
    np.testing.assert_allclose(law.log_prob(point), dist.Dirichlet(a).log_prob(point), atol=1e-5)
    after = dist.Dirichlet(a + counts).log_prob(point)
    np.testing.assert_allclose(law.log_prob_from_logs(jnp.log(point)), law.log_prob(point), 1e-5)
    np.testing.assert_allclose(law.posterior(counts).log_prob(point), after, atol=1e-5)


def test_the_log_beta_function_and_its_slope_are_accurate():
    a, b = np.float32(np.meshgrid(*[np.geomspace(1e-6, 1e6, 13)] * 2)).astype(float)
    value, slope = jax.jit(lambda a, b: jax.jvp(log_beta, (a, b), (a, 0 * b)))(a, b)
    np.testing.assert_allclose(value, special.betaln(a, b), 1e-6, 1e-5)
    np.testing.assert_allclose(slope, a * (special.psi(a) - special.psi(a + b)), 1e-6, 1e-5)


def test_the_measure_of_a_set_is_beta_and_two_draws_tie_as_often_as_they_should():
    measures = pd.DirichletProcess(2.0, dist.Uniform(), 60).sample(KEY, (20_000,))
    assert_mean(measures.cdf(0.3), 0.3)
    assert_mean((measures.cdf(0.3) - 0.3) ** 2, 0.3 * 0.7 / 3)
    first, second = measures.sample(jax.random.key(1), (2,))
    assert_mean(first == second, 1 / 3)


@pytest.mark.parametrize(
    "base", [dist.Poisson(3.0), dist.Dirichlet(np.ones(3)), dist.Normal(np.zeros((2, 3)))]
)
def test_a_process_takes_any_base_and_declares_the_same_density(base):
    process = pd.DirichletProcess(1.0, base, 6, discount=0.2)
    measure = jax.jit(lambda p: p.sample(KEY))(process)
    draws = measure.sample(KEY, (5,))
    assert draws.shape == (5, *base.shape())
    assert jnp.isfinite(measure.log_prob(draws)).all()
    sites = {"g_weights": measure.weights, "g_atoms": measure.atoms}
    declared, _ = numpyro.infer.util.log_density(process.declare, ("g",), {}, sites)
    np.testing.assert_allclose(declared, process.log_prob(measure), rtol=1e-5)


@pytest.mark.parametrize(
    ("alpha", "discount"), [(0.01, 0), (3, 0), (1e9, 0), (3, 1e-9), (-0.4, 0.5)]
)
@pytest.mark.parametrize("size", [2, 1001, 30_000])
def test_the_expected_number_of_clusters_follows_the_urn_and_inverts(alpha, discount, size):
    expected = 1.0
    for i in range(1, size):
        expected += (alpha + discount * expected) / (alpha + i)
    assert pd.expected_num_clusters(alpha, size, discount) == pytest.approx(expected, rel=1e-11)
    assert pd.concentration_for(expected, size, discount) == pytest.approx(alpha, rel=1e-5)


def test_the_restaurant_opens_that_many_tables_and_ignores_their_names():
    law = pd.ChineseRestaurantProcess(2.0, 300, discount=0.4)
    labels = law.sample(KEY, (4000,))
    assert_mean(labels.max(axis=1) + 1, pd.expected_num_clusters(2.0, 300, 0.4))
    np.testing.assert_allclose(law.log_prob(299 - labels[:5]), law.log_prob(labels[:5]), rtol=1e-5)


def test_the_truncation_bound_is_just_above_the_chance_of_using_the_last_atom():
    assert pd.truncation_bound(1.0, 20, 1000) == pytest.approx(1000 / 2**19)
    last = np.asarray(pd.StickBreaking(1.0, 30, 0.2).sample(KEY, (100_000,))[:, -1], float)
    bound = pd.truncation_bound(1.0, 30, 20, 0.2)
    assert 0.9 * bound < (1 - (1 - last) ** 20).mean() < 1.02 * bound


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pd.StickBreaking(0.0, 5), "concentration"),
        (lambda: pd.StickBreaking(1.0, 2.5), "truncation"),
        (lambda: pd.StickBreaking(1.0, 5, 1.0), "discount"),
        (lambda: pd.ChineseRestaurantProcess(1.0, 0), "num_items"),
        (lambda: pd.concentration_for(10, 10), "between 1 and 10"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
