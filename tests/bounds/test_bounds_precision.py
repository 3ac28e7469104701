"""Results are on the safe side of independent high-precision references, and close to them."""

import math

import mpmath as mp
import numpy as np
import pytest
from scipy.special import rel_entr

from gibbspost import bounds as b

RISKS = [0.0, 5e-324, 1e-200, 1e-17, 1e-9, 1e-3, 0.1, 0.3, 0.5, 0.77, 0.999, 1 - 1e-9, 1 - 2**-53, 1.0]
BUDGETS = [5e-324, 1e-200, 1e-33, 1e-15, 1e-9, 1e-5, 1e-3, 0.05, 1.0, 30.0, 800.0, 1e300]


@pytest.fixture(autouse=True)
def many_digits():
    with mp.workdps(400):
        yield


def exact_kl(q, p):
    q = mp.mpf(q)
    p = mp.mpf(p)
    return sum(a * mp.log(a / c) if c else mp.inf for a, c in ((q, p), (1 - q, 1 - p)) if a)


def assert_inverses(q, budget):
    upper = b.kl_upper(q, budget)
    lower = b.kl_lower(q, budget)
    assert 0 <= lower <= q <= upper <= 1
    assert upper == 1 or exact_kl(q, upper) >= budget
    assert lower == 0 or exact_kl(q, lower) >= budget
    if budget > 1e-290:
        assert exact_kl(q, max(q, upper * (1 - 1e-11))) <= budget
        assert exact_kl(q, min(q, lower * (1 + 1e-9) + 1e-299)) <= budget


@pytest.mark.parametrize("q", RISKS)
def test_kl_inverses_at_the_extremes(q):
    for budget in BUDGETS:
        assert_inverses(q, budget)


def test_kl_inverses_at_random_points():
    rng = np.random.default_rng(0)
    for q, exponent in zip(rng.random(500) ** 3, rng.uniform(-12, 1, 500), strict=True):
        assert_inverses(float(q), float(10**exponent))


@pytest.mark.parametrize("m", [5, 137, 5000, 99_999, 100_000, 10**7])
def test_xi_against_the_incomplete_gamma_function(m):
    with mp.workdps(40):
        exact = mp.exp(m) * mp.gammainc(m + 1, m) / mp.mpf(m) ** m
        assert exact <= b.xi(m) <= exact * (1 + 1e-11)


@pytest.mark.parametrize(("errors", "m"), [(0, 1), (0, 100), (3, 100), (50, 100), (99, 100), (20, 10**6)])
@pytest.mark.parametrize("delta", [0.5, 0.05, 1e-12])
def test_binomial_tail(errors, m, delta):
    def tail(p):
        p = mp.mpf(p)
        return sum(math.comb(m, k) * p**k * (1 - p) ** (m - k) for k in range(errors + 1))

    p = b.binomial(errors, m, delta)
    assert tail(p) <= delta <= tail(p * (1 - 1e-9))


@pytest.mark.parametrize("lam", [1e-6, 0.4, 50.0])
@pytest.mark.parametrize("eta", [None, 1e-7, 0.3, 5.0])
@pytest.mark.parametrize("share", [0, 0.3, 1 - 1e-9])
def test_local_inversion_up_to_the_edge_of_its_region(lam, eta, share):
    alpha = -math.expm1(-lam)
    beta = share * (math.log1p(alpha) if eta is None else alpha * eta / math.expm1(eta))
    drop = 1e-3 * lam * alpha
    p = mp.mpf(b.local(-drop, 0, 1, lam, beta, 1, eta=eta))
    ratio, eta = (1, beta) if eta is None else (mp.mpf(beta) / eta, eta)

    def g(p):
        return -mp.log1p(mp.expm1(-lam) * p) - ratio * mp.log1p(mp.expm1(eta) * p)

    assert g(p * (1 - 1e-5)) <= drop <= g(p)


@pytest.mark.parametrize(
    ("e", "d", "kl", "m"),
    [(0.05, 0.3, 2, 1000), (0, 0, 0, 50), (0, 0, 1, 10**5), (0.01, 0.1, 0, 60), (0.2, 0.49, 0, 10**7)],
)
def test_joint_c_bound_against_a_grid_over_its_region(e, d, kl, m):
    budget = (2 * kl + math.log((b.xi(m) + m) / 0.05)) / m
    es, ds = np.meshgrid(*(np.linspace(b.kl_lower(x, budget), b.kl_upper(x, budget), 700) for x in (e, d)))
    inside = (rel_entr(e, es) + rel_entr(d, ds) + rel_entr(1 - e - d, 1 - es - ds) <= budget) & (ds < 0.5)
    es = es[inside]
    ds = ds[inside]
    best = np.max(1 - np.maximum(0, 1 - 2 * es - ds) ** 2 / (1 - 2 * ds))
    assert best <= b.c_bound_joint(e, d, kl, m, 0.05) <= best * 1.01


@pytest.mark.parametrize("u", [0.0, 1e-9, 0.3, 0.5, 0.9, 1 - 1e-12, 1.0])
def test_quasi_uniform_kl(u):
    exact = exact_kl((1 + mp.mpf(u)) / 2, 0.5)
    assert exact <= b.quasi_uniform_kl([u / 2, -u / 2]) <= exact * (1 + 1e-12)


def test_general_bound_with_catonis_divergence_is_catonis_bound():
    def divergence(q, p):
        return -np.log1p(math.expm1(-0.7) * p) - 0.7 * q

    exact = b.catoni(0.1, 2, 100, 0.05, 0.7)
    assert exact <= b.general(0.1, 2, 100, 0.05, divergence) <= exact * (1 + 1e-5)


def test_general_bound_with_a_squared_gap():
    exact = 0.1 + math.sqrt((2 + math.log(3.697492454422295966733 / 0.05)) / 100)
    assert exact <= b.general(0.1, 2, 50, 0.05, lambda q, p: 2 * (q - p) ** 2) <= exact * (1 + 1e-9)
