import itertools
from functools import cache

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import numpyro
import pytest
from numpyro import distributions as dist
from scipy import sparse, special, stats

from polyax.distributions import DirichletMultinomial, SparseCounts
from polyax.distributions.multinomial import draw_binomial
from polyax.distributions.special import log_rising_ratio
from tests.standard_errors import assert_frequencies, assert_mean

KEY = jax.random.key(0)
A = np.array([0.4, 2.0, 7.5, 1.1])
VECTORS = np.array([x for x in itertools.product(range(6), repeat=4) if sum(x) == 5])


def log_pmf(a, x):
    return DirichletMultinomial(a, validate_args=False).log_prob(x)


def sparse_log_pmf(a, x):
    return DirichletMultinomial(a).sparse_log_prob(SparseCounts.from_matrix(x))


@cache
def hard_cases(size, count=100):
    """Concentrations from 1e-8 to 1e12 and totals to 1e9, with their values from 60 digits."""
    rng, cases = np.random.default_rng(size), []
    for i in range(count):
        spread = rng.choice([0, 0.3, 8])
        a = 10 ** np.clip(rng.uniform(-8, 12) + spread * rng.normal(size=size), -8, 12)
        a = a.astype(np.float32).astype(float)
        n = int(10 ** rng.uniform(-0.3, 9))
        logits = np.log(rng.gamma(a + 1)) - rng.exponential(size=size) / a
        x = rng.multinomial(n, special.softmax(rng.normal(size=size) if i % 4 == 0 else logits))
        cases.append((a, np.round(n * a / a.sum()).astype(int) if i % 7 == 0 else x))
    values, gradients, slopes, ordered = [], [], [], []
    with mp.workdps(60):
        for a, x in cases:
            a, x = [*map(mp.mpf, a)], x.tolist()
            mass, n, pairs = mp.fsum(a), sum(x), list(zip(a, x, strict=True))
            labels = mp.fsum(mp.loggamma(b + y) - mp.loggamma(b) for b, y in pairs)
            ordered.append(labels - mp.loggamma(mass + n) + mp.loggamma(mass))
            values.append(ordered[-1] + mp.loggamma(n + 1) - mp.fsum(mp.loggamma(y + 1) for y in x))
            common = mp.digamma(mass) - mp.digamma(mass + n)
            gradients.append([b * (mp.digamma(b + y) - mp.digamma(b) + common) for b, y in pairs])
            slopes.append(mp.fsum(gradients[-1]))
    exact = (np.array(each, float) for each in (values, gradients, slopes, ordered))
    return *map(np.array, zip(*cases, strict=True)), *exact


def assert_accurate(got, expected, x64):
    got, expected = (np.asarray(x, float).reshape(len(x), -1) for x in (got, expected))
    errors = abs(got - expected).max(axis=1) / np.maximum(1, abs(expected).max(axis=1))
    assert errors.max() < (1e-12 if x64 else 2e-5)


@pytest.mark.parametrize("size", [2, 7, 70])
@pytest.mark.parametrize("form", [log_pmf, sparse_log_pmf])
def test_the_value_and_its_derivatives_are_accurate_everywhere(form, size, x64):
    a, x, values, gradients, slopes, _ = hard_cases(size)

    @jax.jit
    def compute(a):
        value, pull = jax.vjp(lambda a: form(a, x), a)
        return value, a * pull(jnp.ones_like(value))[0], jax.jvp(lambda a: form(a, x), [a], [a])[1]

    for got, expected in zip(compute(a), (values, gradients, slopes), strict=True):
        assert_accurate(got, expected, x64)


def test_the_ordered_form_is_accurate_everywhere(x64):
    a, x, *_, ordered = hard_cases(7)
    assert_accurate(jax.jit(DirichletMultinomial(a).ordered_log_prob)(x), ordered, x64)


def test_the_ratio_of_rising_factorials_is_accurate_relative_to_the_step():
    a, change, x = np.array(
        list(itertools.product([1e-6, 0.3, 40, 1e5, 1e11], [-3, -1e-3, 0.05, 4], [1, 9, 1e6])),
        np.float32,
    ).T
    with mp.workdps(60):
        exact = [
            float(mp.log(mp.rf(b * mp.exp(c), y) / mp.rf(b, y)))
            for b, c, y in zip(a.tolist(), change.tolist(), x.tolist(), strict=True)
        ]
    got = jax.jit(log_rising_ratio)(a, a * np.exp(change), a * np.expm1(change), x)
    np.testing.assert_allclose(got, exact, 2e-6, 2e-6)


@pytest.mark.slow
@pytest.mark.parametrize("form", [log_pmf, sparse_log_pmf])
@pytest.mark.parametrize("scale", [1e-3, 1.0, 1e9])
def test_the_hessian_in_log_concentration_is_that_of_the_trigamma_formula(form, scale):
    a, x = (A * scale).astype(np.float32).astype(float), np.array([[3, 0, 40, 1], [0, 0, 0, 0]])
    with mp.workdps(60):
        b, y = [*map(mp.mpf, a)], x[0].tolist()

        def gain(order, z, count):
            return mp.polygamma(order, z + count) - mp.polygamma(order, z)

        own = [
            z * z * gain(1, z, n) + z * (gain(0, z, n) - gain(0, sum(b), 44))
            for z, n in zip(b, y, strict=True)
        ]
        exact = np.diag(np.array(own, float)) - float(gain(1, sum(b), 44)) * np.outer(a, a)
    hessian = jax.jit(jax.hessian(lambda u: form(a * jnp.exp(u), x).sum()))(jnp.zeros(4))
    np.testing.assert_allclose(hessian, exact, atol=2e-5 * abs(exact).max())


def test_it_stands_in_for_numpyros_class(x64):
    totals = np.array([5, 0, 9])
    ours, theirs = (
        cls(A, totals, total_count_max=9)
        for cls in (DirichletMultinomial, dist.DirichletMultinomial)
    )
    draws = ours.sample(KEY, (2,))
    assert (draws.sum(axis=-1) == totals).all()
    np.testing.assert_allclose(ours.log_prob(draws), theirs.log_prob(draws), atol=2e-5)
    np.testing.assert_allclose(ours.mean, theirs.mean, rtol=1e-5)
    np.testing.assert_allclose(ours.variance, theirs.variance, rtol=1e-5)
    # People add pseudo-counts, and differentiate with respect to them.
    ours, theirs = (
        jax.value_and_grad(cls(A, validate_args=False).log_prob)(jnp.array([0.5, 3.0, 0.01, 1.5]))
        for cls in (DirichletMultinomial, dist.DirichletMultinomial)
    )
    np.testing.assert_allclose(np.hstack(ours), np.hstack(theirs), atol=2e-5)


def test_array_totals_survive_a_second_jitted_call_and_a_plate():
    def model(totals):
        with numpyro.plate("row", 2):
            return numpyro.sample("x", DirichletMultinomial(A, totals))

    draw = jax.jit(numpyro.handlers.seed(model, 0))
    for totals in ([3, 70], [0, 2_000_000_001]):
        assert draw(jnp.array(totals)).sum(axis=1).tolist() == totals


def test_the_support_counts_exactly_in_float32():
    law = DirichletMultinomial(np.ones(3), 2**24 + 2)
    assert law.support(jnp.array([2.0**24, 1, 1]))
    assert not law.support(jnp.array([2.0**24, 2, 0.5]))
    with pytest.warns(UserWarning, match="Out-of-support"):
        assert law.log_prob(np.array([1, 2, 3])) == -np.inf


def test_large_tables_are_cut_into_chunks_without_changing_a_row():
    rng = np.random.default_rng(0)
    x, a = rng.poisson(0.7, (20_011, 5)), rng.gamma(2, size=(20_011, 5))
    for given in (a, a[0]):
        expected = stats.dirichlet_multinomial.logpmf(
            x[x.any(1)], np.broadcast_to(given, x.shape)[x.any(1)], x[x.any(1)].sum(1)
        )
        np.testing.assert_allclose(log_pmf(given, x)[x.any(1)], expected, atol=1e-5)
        np.testing.assert_allclose(sparse_log_pmf(given, x), log_pmf(given, x), atol=1e-5)
    gradients = [jax.grad(lambda a, f=f: f(a, x).sum())(a[0]) for f in (log_pmf, sparse_log_pmf)]
    np.testing.assert_allclose(*gradients, rtol=1e-3)


def test_a_sparse_matrix_may_repeat_a_cell_and_store_zeros():
    matrix = sparse.coo_array(([1, 2, 0, 4], ([0, 0, 1, 1], [2, 2, 0, 3])), shape=(3, 4))
    expected = log_pmf(A, matrix.toarray())
    np.testing.assert_allclose(DirichletMultinomial(A).sparse_log_prob(matrix), expected, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("n", "p"), [(7, 0.5), (40, 0.24), (21, 0.5), (300, 0.96), (10**9, 3e-8)])
def test_binomial_draws_follow_the_pmf(n, p):
    with jax.enable_x64(True):
        full = jnp.ones(2_000_000)
        draws = np.asarray(jax.jit(draw_binomial)(KEY, n * full, special.logit(p) * full), int)
    low, high = stats.binom.ppf([1e-5, 1 - 1e-5], n, p).astype(int)
    edges = np.r_[0, stats.binom.cdf(np.arange(low, high), n, p), 1]
    assert_frequencies(np.clip(draws, low, high) - low, np.diff(edges))


@pytest.mark.parametrize("scale", [1e3, 1e12])
def test_draws_at_a_total_of_two_billion_have_the_right_moments_and_last_digits(scale):
    n, a = 2_000_000_001, (scale * A[:3]).astype(np.float32).astype(float)
    draws = np.asarray(DirichletMultinomial(a, n).sample(KEY, (100_000,)), np.int64)
    assert (draws.sum(axis=1) == n).all()
    mean = n * a / a.sum()
    assert_mean(draws, mean)
    assert_mean((draws - mean) ** 2, mean * (1 - a / a.sum()) * (n + a.sum()) / (1 + a.sum()))
    assert_frequencies(draws[:, 2] % 128, np.full(128, 1 / 128))


def test_covariance_and_correlation_are_those_of_the_pmf():
    law = DirichletMultinomial(A, 5)
    covariance = np.cov(VECTORS.T, aweights=np.exp(law.log_prob(VECTORS)), bias=True)
    scale = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose(law.covariance_matrix, covariance, atol=1e-5)
    np.testing.assert_allclose(
        law.correlation_matrix, covariance / np.outer(scale, scale), atol=1e-5
    )
    lopsided = DirichletMultinomial(np.array([1e9, 1.0]), 10**9)
    np.testing.assert_allclose(lopsided.variance, [2, 2], rtol=1e-5)


def test_the_intraclass_correlation_sets_the_variance_factor():
    law = DirichletMultinomial.from_proportions(np.array([0.2, 0.8]), 0.04, 26)
    np.testing.assert_allclose(law.variance, 26 * 0.16 * (1 + 25 * 0.04), rtol=1e-6)
    np.testing.assert_allclose(law.intraclass_correlation, 0.04, rtol=1e-6)


def test_merging_categories_adds_their_probabilities():
    law = DirichletMultinomial(A, 5)
    probs, k = np.exp(law.log_prob(VECTORS)), np.arange(6)
    merged = law.merge([[3, 0], [1, 2]]).log_prob(np.c_[k, 5 - k])
    np.testing.assert_allclose(np.exp(merged), np.bincount(VECTORS[:, [0, 3]].sum(1), probs), 1e-5)
    np.testing.assert_allclose(
        np.exp(law.marginal(2).log_prob(k)), np.bincount(VECTORS[:, 2], probs), 1e-5
    )


def test_the_urn_multiplies_out_to_the_ordered_form():
    law, labels = DirichletMultinomial(A), [2, 2, 0, 3, 2, 0]
    counts = np.cumsum(np.eye(5, 4, dtype=int)[[4, *labels]], axis=0)
    chances = law.predictive(counts[:-1])[np.arange(6), np.array(labels)]
    np.testing.assert_allclose(np.log(chances).sum(), law.ordered_log_prob(counts[-1]), rtol=1e-5)
    rest = law.update(counts[2], 4).ordered_log_prob(counts[-1] - counts[2])
    np.testing.assert_allclose(np.log(chances[2:]).sum(), rest, rtol=1e-5)
    np.testing.assert_allclose(law.posterior(counts[3]).mean, law.predictive(counts[3]), rtol=1e-6)


def test_the_limits():
    p, x = A / A.sum(), np.array([3, 0, 12, 5])
    with jax.enable_x64(True):
        np.testing.assert_allclose(np.exp(log_pmf(A, np.eye(4, dtype=int))), p, 1e-13)
        np.testing.assert_allclose(np.exp(log_pmf(A * 1e-12, 9 * np.eye(4, dtype=int))), p, 1e-9)
        excess = float(log_pmf(p * 1e8, x)) - stats.multinomial.logpmf(x, 20, p)
    assert excess == pytest.approx(((x * (x - 1) / p).sum() - 20 * 19) / 2e8, rel=1e-4)


@pytest.mark.parametrize("q", [0.1, 0.9])
def test_negative_binomials_given_their_sum(q):
    joint = stats.nbinom.logpmf(VECTORS, A, 1 - q).sum(axis=1)
    expected = joint - stats.nbinom.logpmf(5, A.sum(), 1 - q)
    np.testing.assert_allclose(log_pmf(A, VECTORS), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DirichletMultinomial(1.0), "axis of categories"),
        (lambda: DirichletMultinomial(-A), "concentration"),
        (lambda: DirichletMultinomial(A, 2**31), "at most"),
        (lambda: DirichletMultinomial(A).log_prob(np.ones(1)), "expected 4 categories"),
        (lambda: DirichletMultinomial(A).sparse_log_prob(np.eye(3)), "do not suit"),
        (lambda: DirichletMultinomial(A).merge([[0, 1], [1, 2, 3]]), "once"),
        (lambda: DirichletMultinomial(A).merge([0, 0, 1, 1]), "lists"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
