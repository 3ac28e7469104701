"""PBGD's objectives and posteriors, and the mean of a learned prior."""

import math

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import ndtr

from gibbspost import bounds
from gibbspost._support.jax_versions import enable_x64
from gibbspost.data import Rows, permutation
from gibbspost.learners import PBGD
from gibbspost.learners.probit import ProbitProblem
from gibbspost.models.families.kernel import Kernel
from gibbspost.models.families.linear import Linear
from gibbspost.models.families.stumps import Stumps
from gibbspost.models.priors.learned_prior import LearnedPrior
from gibbspost.models.priors.means.logistic import learn_logistic_mean

pytestmark = pytest.mark.usefixtures("split_by_place")

RAW = Linear(standardize=False, intercept=False)


def problem(m=60, d=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, d))
    return X, np.where(X[:, 0] + 0.4 * rng.normal(size=m) > 0, 1, -1)


def unit(X):
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def test_gradients_match_automatic_differentiation():
    import jax
    import jax.numpy as jnp

    X, y = problem()
    rows = unit(X) * y[:, None]
    m = len(y)
    confidence = 5.0
    offsets = rows @ [0.5, -0.2, 0.1]
    shift = np.array([1.0, 0.3, -0.4])

    def risk(v):
        return jax.scipy.special.ndtr(-(offsets + rows @ v)).mean()

    def seeger(v):
        q = risk(v)
        budget = (v @ v / 2 + confidence) / m

        def newton(_, p):
            excess = q * jnp.log(q / p) + (1 - q) * jnp.log((1 - q) / (1 - p)) - budget
            return p - excess * p * (1 - p) / (p - q)

        return m * jax.lax.fori_loop(0, 20, newton, q + jnp.sqrt(budget / 2))

    ours = ProbitProblem(rows, offsets)
    with enable_x64(True):
        for (value, gradient), reference in [
            (ours.seeger(shift, confidence), seeger),
            (ours.free_energy(shift, 2.0), lambda v: 2 * m * risk(v) + v @ v / 2),
        ]:
            expected, expected_gradient = jax.jit(jax.value_and_grad(reference))(shift)
            assert value == pytest.approx(float(expected), rel=1e-9)
            np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-8)


@pytest.mark.parametrize("variant", [1, 3])
def test_the_optimum_matches_a_gradient_free_solver_under_a_stated_prior(variant):
    X, y = problem()
    mean = np.array([0.5, -1.0, 0.2])
    scale = 2.0
    model = Linear(standardize=False, intercept=False, prior_mean=mean, prior_scale=scale)
    fitted = PBGD(variant=variant, C=0.7 if variant == 3 else None, model=model).fit(X, y)

    def parts(w):
        return ndtr(-y * (unit(X) @ w) / scale).mean(), ((w - mean) ** 2).sum() / (2 * scale**2)

    def objective(w):
        risk, kl = parts(w)
        return 0.7 * len(y) * risk + kl if variant == 3 else bounds.seeger(risk, kl, len(y), 0.05)

    reference = minimize(objective, mean, method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-12})
    assert fitted.objective_ == pytest.approx(reference.fun, rel=1e-8)
    np.testing.assert_allclose(fitted.coef_, reference.x, atol=1e-3)
    assert (fitted.risk_, fitted.kl_) == pytest.approx(parts(fitted.coef_))
    np.testing.assert_allclose(y * fitted.decision_function(X), y * (unit(X) @ fitted.coef_) / scale)


@pytest.mark.parametrize("d", [3, 100])
def test_primal_and_kernel_forms_agree_under_a_linear_kernel(d):
    X, y = problem(20, d)
    gram = X @ X.T
    lengths = np.linalg.norm(X, axis=1)

    def dual(alpha):
        margins = y * (gram @ alpha) / lengths
        slope = np.exp(-(margins**2) / 2) / math.sqrt(2 * math.pi) * y / lengths
        return ndtr(-margins).sum() + alpha @ gram @ alpha / 2, gram @ (alpha - slope)

    reference = minimize(dual, np.zeros(len(y)), jac=True, tol=1e-10)
    for model in (RAW, Kernel("linear", standardize=False)):
        fitted = PBGD(variant=3, C=1, model=model).fit(X, y)
        assert fitted.objective_ == pytest.approx(reference.fun, rel=1e-8)
        np.testing.assert_allclose(fitted.coef_, X.T @ reference.x, atol=1e-4)


def test_the_rbf_posterior_is_a_kernel_expansion_with_that_kl():
    X, y = problem(30)
    fitted = PBGD(model=Kernel(gamma=0.5, standardize=False)).fit(X, y)
    new = problem(10, seed=1)[0]
    gram, cross = (np.exp(-0.5 * ((rows[:, None] - X) ** 2).sum(axis=2)) for rows in (X, new))
    alpha = np.linalg.solve(gram, fitted.decision_function(X))
    assert fitted.kl_ == pytest.approx(alpha @ gram @ alpha / 2)
    np.testing.assert_allclose(fitted.decision_function(new), cross @ alpha, atol=1e-8)
    assert fitted.evaluate(np.full((1, 3), 1e3), [1]).gibbs_risk == 0.5


def test_the_rbf_coefficients_include_the_learned_prior():
    X, y = problem(30)
    fitted = PBGD(variant=2, model=Kernel(gamma=0.5, standardize=False)).fit(X, y)
    scores = fitted.decision_function(X)
    gram = np.exp(-0.5 * ((X[:, None] - X) ** 2).sum(axis=2))
    assert fitted.coef_ @ fitted.coef_ == pytest.approx(scores @ np.linalg.solve(gram, scores))
    assert fitted.risk_ == pytest.approx(ndtr(-y * scores)[permutation(30, 0)[15:]].mean())


@pytest.mark.parametrize("lam", [0.1, 1, 30])
def test_the_objective_is_never_below_the_exact_free_energy(lam):
    X, y = problem(d=2)
    # In two dimensions the 0-1 risk is constant on each arc between the rows' normals.
    normals = np.arctan2(X[:, 1], X[:, 0]) + np.pi / 2
    cuts = np.sort(np.concatenate([normals, normals + np.pi]) % (2 * np.pi))
    arcs = np.diff(cuts, append=cuts[0] + 2 * np.pi)
    errors = (y[:, None] * (X @ [np.cos(cuts + arcs / 2), np.sin(cuts + arcs / 2)]) <= 0).sum(axis=0)
    exact = -np.log(arcs @ np.exp(-lam * errors) / (2 * np.pi))
    assert exact < PBGD(variant=3, C=lam, model=RAW).fit(X, y).objective_ < lam * len(y) / 2


def test_variant_3_trains_on_every_row_and_certifies_the_rest():
    X, y = problem()
    fitted = PBGD(variant=3, reserve=20).fit(X, y)
    losses = ndtr(-y * fitted.decision_function(X))
    assert fitted.objective_ == pytest.approx(fitted.C_ * losses.sum() + fitted.kl_)
    certificate = fitted.certificate()
    assert (certificate.m, certificate.penalty, certificate.guaranteed) == (40, 0, True)
    assert certificate.risk == pytest.approx(losses[permutation(60, 0)[20:]].mean())


def test_variant_2_pays_for_its_seven_priors():
    fitted = PBGD(variant=2).fit(*problem())
    certificate = fitted.certificate()
    assert (certificate.m, certificate.guaranteed) == (30, True)
    assert certificate.bound == pytest.approx(bounds.seeger(fitted.risk_, fitted.kl_, 30, 0.05 / 7))
    assert certificate.bound == pytest.approx(fitted.objective_)
    assert fitted.certificate(of="vote").penalty == pytest.approx(math.log(7 * 3))


@pytest.mark.parametrize("model", [Linear(), Stumps(), Kernel()], ids=["linear", "stumps", "rbf"])
def test_a_learned_prior_ignores_the_certified_rows(model):
    X, y = problem()
    certified = permutation(60, 0)[30:]
    probe = problem(seed=2)[0]
    other_X = X.copy()
    other_y = y.copy()
    other_X[certified], other_y[certified] = problem(30, seed=1)
    # At C = 0 the posterior is the prior.
    first, second = (
        PBGD(variant=3, C=0, model=LearnedPrior(model)).fit(*data) for data in [(X, y), (other_X, other_y)]
    )
    assert (first.kl_, first.certificate().m) == (0, 30)
    assert np.abs(first.decision_function(probe)).max() > 1
    np.testing.assert_array_equal(first.decision_function(probe), second.decision_function(probe))


@pytest.mark.parametrize("variant", [1, 2, 3])
@pytest.mark.parametrize("model", [Linear(), Kernel()], ids=["linear", "rbf"])
def test_duplicate_rows_with_equal_or_opposite_labels(variant, model):
    X, y = problem(20)
    fitted = PBGD(variant=variant, model=model).fit(np.vstack([X] * 4), np.concatenate([y, y, y, -y]))
    assert fitted.evaluate(X, y).vote_risk <= 0.25
    assert fitted.risk_ < fitted.certificate().bound < 1


def test_all_zero_rows_are_errors():
    X, y = problem()
    X[:15] = 0
    fitted = PBGD(model=RAW).fit(X, y)
    assert dict(fitted.evaluate(X[:15], y[:15])) == {"gibbs_risk": 1, "vote_risk": 1}
    assert fitted.risk_ == pytest.approx(0.25 + 0.75 * fitted.evaluate(X[15:], y[15:]).gibbs_risk)
    assert fitted.objective_ == pytest.approx(fitted.certificate().bound)
    assert PBGD(model=RAW).fit(0 * X, y).certificate().bound == 1


def learn_prior_mean(features, signs):
    return learn_logistic_mean(Rows(features, (signs > 0).astype(int)))[0]


def test_the_prior_mean_is_nearly_as_good_as_its_vote_and_of_moderate_length():
    X, y = problem(400, 10)
    new, new_y = problem(5000, 10, seed=1)
    margins = new_y * (unit(new) @ learn_prior_mean(unit(X), y))
    bayes = math.atan(0.4) / math.pi
    assert ndtr(-margins).mean() < min((margins <= 0).mean() + 0.01, bayes + 0.03)
    assert margins.std() < 10


@pytest.mark.parametrize("count", [2, 9])
def test_the_prior_mean_of_one_class_points_at_it(count):
    rows = unit(problem(count)[0] + 2)
    assert (rows @ learn_prior_mean(rows, -np.ones(count)) < -1).all()


def test_the_prior_mean_is_zero_without_evidence():
    assert not learn_prior_mean(np.zeros((5, 3)), np.ones(5)).any()
    assert not learn_prior_mean(np.eye(3)[:1], np.ones(1)).any()
