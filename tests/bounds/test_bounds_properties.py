"""Monotonicity, the order between the bounds, and the identities that tie them together."""

import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gibbspost import bounds as b

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
units = st.floats(0, 1)
kls = st.floats(0, 200)
sizes = st.integers(1, 10**7)
deltas = st.floats(1e-12, 1)
lams = st.floats(1e-3, 20)
shares = st.floats(0.01, 0.99)
seeds = st.integers(0, 2**32)


def at_most(x, y):
    """x <= y, up to the outward rounding of x."""
    return x <= y * (1 + 1e-9)


MONOTONE = {
    "seeger": b.seeger,
    "mcallester": b.mcallester,
    "catoni": lambda *a: b.catoni(*a, 0.5),
    "linear catoni": lambda *a: b.catoni(*a, 0.5, linear=True),
    "tandem": b.tandem,
    "moments": lambda r, *a: b.c_bound_moments(r, 0, *a),
    "tandem runs": lambda r, kl, *a: b.tandem_runs(r, r / 2, kl, 8, *a),
    "local": lambda r, kl, m, delta: b.local_posterior(r, kl, -1.0, m, 0.5, 0.1, delta),
    "local with eta": lambda r, kl, m, delta: b.local_posterior(r, kl, -1.0, m, 0.5, 0.1, delta, eta=0.4),
}


@pytest.mark.parametrize("name", MONOTONE)
@seeded
@given(units, kls, sizes, deltas, shares)
def test_bounds_fall_with_risk_and_kl_and_rise_with_confidence(name, risk, kl, m, delta, shrink):
    bound = MONOTONE[name]
    value = bound(risk, kl, m, delta)
    assert 0 <= value <= 1
    assert at_most(bound(risk * shrink, kl, m, delta), value)
    assert at_most(bound(risk, kl * shrink, m, delta), value)
    assert at_most(value, bound(risk, kl, m, delta * shrink))
    assert bound(risk, -kl, m, delta) == bound(risk, 0, m, delta)
    assert bound(risk, math.inf, m, delta) == 1


@seeded
@given(units, kls, sizes, deltas, lams)
def test_order_of_the_global_bounds(risk, kl, m, delta, c):
    seeger = b.seeger(risk, kl, m, delta)
    catoni = b.catoni(risk, kl, m, delta, c)
    assert risk <= seeger
    assert at_most(seeger, b.mcallester(risk, kl, m, delta))
    assert at_most(b.seeger(risk, kl, 2 * m, delta), seeger)
    assert at_most(seeger, b.catoni(risk, kl, m, delta / b.xi(m), c))
    assert at_most(catoni, b.catoni(risk, kl, m, delta, c, linear=True))


@seeded
@given(units, sizes, st.floats(1e-12, 0.5))
def test_binomial_lies_between_the_error_rate_and_seeger(rate, m, delta):
    errors = round(rate * m)
    assert errors / m <= b.binomial(errors, m, delta) <= b.seeger(errors / m, 0, m, delta)


@seeded
@given(shares, st.floats(0.01, 200), st.integers(10, 10**6))
def test_optimal_lam_attains_the_kl_inverse(risk, kl, m):
    best = b.expected_risk(risk, kl, m, b.optimal_lam(risk, kl, m))
    assert best == pytest.approx(b.kl_upper(risk, kl / m), rel=1e-9)


@seeded
@given(units, kls, sizes, deltas, lams, lams)
def test_local_bound_at_beta_zero_is_catonis(risk, kl, m, delta, lam, eta):
    log_z = -lam * m * risk - kl
    for linear in (False, True):
        catoni = pytest.approx(b.catoni(risk, kl, m, delta, lam, linear=linear), rel=1e-9)
        assert b.local(log_z, 0, m, lam, 0, delta, eta=eta, linear=linear) == catoni
        assert b.local_posterior(risk, kl, 0, m, lam, 0, delta, eta=eta, linear=linear) == catoni
    assert b.deviation(log_z, m, lam, delta) == pytest.approx(b.catoni(risk, kl, m, delta, lam), rel=1e-9)


@seeded
@given(kls, sizes, deltas, lams, shares)
def test_closed_form_agrees_with_bisection_and_beats_the_linear_form(drop, m, delta, lam, share):
    beta = share * math.log(2 - math.exp(-lam))
    arguments = (-drop, 0, m, lam, beta, delta)
    assert b.local(*arguments) == pytest.approx(b.local(*arguments, eta=beta * (1 + 1e-13)), rel=1e-9)
    assert at_most(b.local(*arguments), b.local(*arguments, linear=True))


@seeded
@given(seeds, st.sampled_from([None, 0.3]))
def test_model_selection(seed, eta):
    rng = np.random.default_rng(seed)
    mu, other = rng.dirichlet(np.ones(4), 2)
    at_beta, at_zeta, at_gamma, at_lam = -np.cumsum(rng.uniform(0, 20, (4, 4)), axis=0)
    rest = (1000, 0.5, 0.03, 0.05)

    def one(nu):
        return b.partially_local(nu, mu, at_lam, at_beta, *rest, eta=eta)

    def two(nu, xi_mod):
        return b.two_step(nu, mu, at_lam, at_beta, at_gamma, at_zeta, *rest, xi_mod, eta=eta)

    best = b.local_weights(mu, at_lam, at_beta, c=1 + 0.03 / (eta or 0.03))
    assert two(other, 0) == one(other)
    assert two(other, 1e-12) == pytest.approx(one(other), rel=1e-9)
    for nu in (other, 0.99 * best + 0.01 * other, [0, 1, 0, 0]):
        assert at_most(one(best), one(nu))
        assert at_most(two(best, 0.1), two(nu, 0.1))


def test_zero_weights():
    assert b.mixture_kl([1, 0], [0.5, 0.5], [2, math.inf]) == pytest.approx(2 + math.log(2))
    assert b.mixture_kl([0.5, 0.5], [1, 0], [2, 2]) == math.inf
    assert b.local_weights([1, 0], [-9000, -1], [-1, -1]).tolist() == [1, 0]
    curves = ([-40, -9], [-4, -1])
    rest = (1000, 0.5, 0.03, 0.05)
    assert b.partially_local([1, 0], [1, 0], *curves, *rest) == pytest.approx(b.local(-40, -4, *rest))
    assert b.partially_local([0, 1], [1, 0], *curves, *rest) == 1
    assert b.two_step([0, 1], [1, 0], *curves, [-30, -7], [-5, -2], *rest, 0.1) == 1


@seeded
@given(seeds, st.integers(1, 12), shares)
def test_quasi_uniform_keeps_the_vote_and_the_c_bound(seed, n, share):
    rng = np.random.default_rng(seed)
    correct = rng.choice([-1.0, 1.0], (40, n), p=[0.3, 0.7])  # y h_j(x)
    w = rng.normal(0.5, 1, n)
    assume((correct @ w).mean() > 1e-6)
    boxed = b.quasi_uniform(w)
    margin = share * (correct @ boxed).mean()
    shrunk = b.quasi_uniform(w, margin=margin, voter_margins=correct.mean(axis=0))
    assert (correct @ shrunk).mean() == pytest.approx(margin)

    def c_bound(w):
        return b.c_bound((correct @ w).mean(), ((correct @ w) ** 2).mean())

    for v in (boxed, shrunk):
        assert np.abs(v).max() <= 1 / n
        assert np.array_equal(np.sign(correct @ v), np.sign(correct @ w))
        assert c_bound(v) == pytest.approx(c_bound(w), rel=1e-9)
        assert at_most(n / 2 * (v @ v), b.quasi_uniform_kl(v))
        assert at_most(b.quasi_uniform_kl(v), n * math.log(2) * (v @ v))


@settings(seeded, max_examples=40)
@given(st.lists(units, min_size=1, max_size=8), kls, sizes, deltas)
def test_vote_certificates_exceed_the_empirical_risk_of_the_vote(erring_mass, kl, m, delta):
    w = np.array(erring_mass)
    risk = w.mean()
    e = (w**2).mean()
    d = (2 * w * (1 - w)).mean()
    vote = (w >= 0.5).mean()
    assert vote <= b.c_bound_moments(risk, d, kl, m, delta) <= 1
    assert vote <= b.c_bound_joint(e, d, kl, m, delta) <= 1
    assert vote <= b.tandem(e, kl, m, delta) <= 1


@pytest.mark.parametrize("loss", ["exponential", "quadratic"])
@pytest.mark.parametrize("scale", [1e-2, 1 / 709, 1e-3, 1e-200, 5e-324])
@pytest.mark.parametrize("options", [{}, {"c": 1.0}])
def test_a_small_scale_gives_a_vacuous_bound_without_overflow(loss, scale, options):
    assert b.margin_loss(0.3, 0.5, 1000, 0.05, loss=loss, scale=scale, **options) > 1


def test_mutual_information():
    assert b.mutual_information(np.eye(4)) == pytest.approx(math.log(4))
    assert b.mutual_information([[0.2, 0.8, 0]] * 3) == pytest.approx(0, abs=1e-15)


def test_gaussian_case_counts_a_zero_row_as_an_error_and_ignores_row_scale():
    risk, kl = b.gaussian_linear([[0, 0], [1e300, 0], [-1e-300, 0]], [1, 1, -1], [40, 0])
    assert (risk, kl) == pytest.approx((1 / 3, 800))
