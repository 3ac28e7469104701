"""The vote learners' optima against independent solvers, and their hard inputs."""

import numpy as np
import pytest
from scipy.optimize import lsq_linear, minimize
from scipy.special import softmax, xlogy
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

from gibbspost.learners import PBSC, KLVote, MinCq, newton, quadratic
from gibbspost.models.families.kernel import Kernel
from gibbspost.models.families.voters import Voters

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning"
)

LOSSES = {"quadratic": lambda a: (1 - a) ** 2, "exponential": lambda a: np.exp(-a)}
SHAPES = [(60, 8), (12, 24)]


def problem(m=60, n=8):
    """Rows that are the votes themselves, so that the voters are the columns."""
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], m)
    return y[:, None] * np.where(rng.random((m, n)) < np.linspace(0.45, 0.85, n), 1.0, -1.0), y


def columns(n):
    return Voters([lambda X, j=j: X[:, j] for j in range(n)])


def kl(posterior):
    return xlogy(posterior, posterior * len(posterior)).sum()


def kernel_problem(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(14, 2))
    y = np.where(X[:, 0] + 0.5 * rng.normal(size=14) > 0, 1, -1)
    distances = ((X[:, None] - X) ** 2).sum(axis=2)
    gram = np.exp(-distances) if kind == "rbf" else np.tanh(X @ X.T - 0.5)
    return X, y, Kernel(kind, 1.0, False, offset=-0.5), np.column_stack([gram, np.ones(14)])


@pytest.mark.parametrize("share", [0.01, 0.8])
@pytest.mark.parametrize("shape", SHAPES)
def test_mincq_matches_slsqp(shape, share):
    X, y = problem(*shape)
    n = shape[1]
    means = y @ X / len(y)
    mu = share * np.abs(means).mean()
    reference = minimize(
        lambda v: np.mean((X @ v) ** 2),
        np.zeros(n),
        method="SLSQP",
        bounds=[(-1 / (n * mu), 1 / (n * mu))] * n,
        constraints={"type": "eq", "fun": lambda v: means @ v - 1},
        tol=1e-13,
    )
    w = MinCq(mu=mu, model=columns(n)).fit(X, y).coef_
    assert means @ w == pytest.approx(mu)
    assert np.abs(w).max() <= 1 / n
    np.testing.assert_allclose(X @ w / mu, X @ reference.x, atol=1e-4)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("C", [0.01, 50])
@pytest.mark.parametrize("shape", SHAPES)
def test_klvote_matches_lbfgs(shape, C, loss):
    X, y = problem(*shape)
    n = shape[1]

    def objective(u):
        return C * LOSSES[loss](y * (X @ u) / n / 0.4).sum() + kl(np.concatenate([1 + u, 1 - u]) / (2 * n))

    reference = minimize(objective, np.zeros(n), jac="3-point", bounds=[(-1, 1)] * n, tol=1e-14)
    fitted = KLVote(loss=loss, C=C, margin_scale=0.4, model=columns(n)).fit(X, y)
    assert objective(n * fitted.coef_) == pytest.approx(reference.fun, rel=1e-6)
    assert fitted.kl_ == pytest.approx(kl(np.concatenate([1 / n + fitted.coef_, 1 / n - fitted.coef_]) / 2))


@pytest.mark.parametrize("shape", SHAPES)
def test_the_l2_quadratic_case_is_ridge_regression(shape):
    X, y = problem(*shape)
    fitted = KLVote(penalty="l2", C=2, margin_scale=3, model=columns(shape[1])).fit(X, y)
    np.testing.assert_allclose(
        fitted.coef_, Ridge(9 / 2, fit_intercept=False).fit(X, 3 * y).coef_, atol=1e-10
    )
    # The solution lies outside the box, so the certified posterior is a shrunken copy.
    w = fitted.coef_ / np.abs(fitted.coef_).max() / shape[1]
    assert fitted.risk_ == pytest.approx((1 - np.mean(y * (X @ w))) / 2)
    assert fitted.risk_ == pytest.approx(fitted.evaluate(X, y).gibbs_risk)


@pytest.mark.parametrize("shape", SHAPES)
def test_l2_boosting_matches_bfgs(shape):
    X, y = problem(*shape)
    reference = minimize(
        lambda w: 2 * np.exp(-y * (X @ w) / 0.5).sum() + w @ w, np.zeros(shape[1]), jac="3-point", tol=1e-9
    )
    learner = KLVote(loss="exponential", penalty="l2", C=2, margin_scale=0.5, model=columns(shape[1]))
    np.testing.assert_allclose(learner.fit(X, y).coef_, reference.x, atol=1e-6)


@pytest.mark.parametrize("kind", ["rbf", "sigmoid"])
def test_aligned_pbsc_matches_bounded_least_squares(kind):
    X, y, model, votes = kernel_problem(kind)
    reference = lsq_linear(votes, 0.1 * y, (-1 / 15, 1 / 15), method="bvls", tol=1e-14)
    assert reference.active_mask.any()
    fitted = PBSC(margin_scale=0.1, model=model).fit(X, y)
    np.testing.assert_allclose(fitted.decision_function(X), votes @ reference.x, atol=1e-5)


@pytest.mark.parametrize("kind", ["rbf", "sigmoid"])
def test_non_aligned_pbsc_matches_bfgs(kind):
    X, y, model, votes = kernel_problem(kind)

    def objective(logits):
        q = softmax(logits)
        return 2 * ((1 - y * (votes @ (q[:15] - q[15:])) / 0.3) ** 2).sum() + 14 * kl(q)

    q = softmax(minimize(objective, np.zeros(30), jac="3-point", tol=1e-9).x)
    fitted = PBSC(aligned=False, C=2, margin_scale=0.3, model=model).fit(X, y)
    np.testing.assert_allclose(fitted.coef_, q[:15] - q[15:], atol=1e-5)
    assert fitted.kl_ == pytest.approx(kl(q), abs=1e-5)


@pytest.mark.parametrize(
    "learner",
    [MinCq(), KLVote(C=1e3), KLVote(loss="exponential"), KLVote(penalty="l2", C=1e9)],
    ids=["mincq", "quadratic", "exponential", "l2"],
)
def test_duplicate_constant_and_abstaining_voters_solve(learner):
    X, y = problem()
    X = np.column_stack([X, X, -X[:, 7], np.ones((60, 2)), np.zeros(60)])
    fitted = learner.set_params(model=columns(20)).fit(X, y)
    assert fitted.evaluate(X, y).vote_risk <= (X[:, 7] != y).mean()
    np.testing.assert_allclose(fitted.coef_[:8], fitted.coef_[8:16], atol=0.01 * np.abs(fitted.coef_).max())


def test_an_infeasible_mu_gives_the_feasible_range():
    X, y = problem()
    largest = np.abs(y @ X / 60).mean()
    with pytest.raises(ValueError, match=f"infeasible.*0 < mu <= {largest:.6g}"):
        MinCq(mu=1.001 * largest, model=columns(8)).fit(X, y)
    assert MinCq(model=columns(8)).fit(X, y).risk_ == pytest.approx((1 - largest / 5) / 2)
    with pytest.raises(ValueError, match="no voter is correlated"):
        MinCq(model=columns(8)).fit(0 * X, y)
    assert MinCq(mu=largest, model=columns(8)).fit(X, y).risk_ == pytest.approx((1 - largest) / 2)


def test_mincq_solves_a_small_margin_over_nearly_equal_voters():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 3))
    y = np.where(X[:, 0] + rng.normal(size=150) > 0, 1, -1)
    fitted = MinCq(mu=1e-4, model=Kernel(gamma=0.02)).fit(X, y)
    assert np.mean(y * fitted.decision_function(X)) == pytest.approx(1e-4)


@pytest.mark.parametrize("penalty", ["kl", "l2"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("scale", [1e-4, 1e-100])
def test_a_small_margin_scale_does_not_overflow(scale, loss, penalty):
    X, y = problem()
    fitted = KLVote(loss=loss, penalty=penalty, C=500, margin_scale=scale, model=columns(8)).fit(X, y)
    assert fitted.evaluate(X, y).vote_risk <= (X[:, 7] != y).mean()
    assert fitted.certificate(method="margin_loss").bound == 1


def test_solvers_that_stop_early_say_so(monkeypatch):
    monkeypatch.setattr(quadratic, "MAX_ITERATIONS", 1)
    monkeypatch.setattr(newton, "MAX_ITERATIONS", 1)
    with pytest.raises(RuntimeError, match="quadratic program over 8 voters did not converge"):
        MinCq(mu=0.2, model=columns(8)).fit(*problem())
    for penalty in ("kl", "l2"):
        with pytest.warns(ConvergenceWarning, match="weights did not converge"):
            KLVote(loss="exponential", penalty=penalty, model=columns(8)).fit(*problem())


def test_the_trees_of_a_forest_vote_with_the_users_labels():
    X, y = problem(400)
    labels = np.where(y > 0, "spam", "ham")
    trees = RandomForestClassifier(10, random_state=0).fit(X[:200], labels[:200]).estimators_
    fitted = MinCq(model=Voters(trees)).fit(X[200:], labels[200:])
    votes = np.column_stack([2 * tree.predict(X) - 1 for tree in trees])
    np.testing.assert_allclose(fitted.decision_function(X), votes @ fitted.coef_, atol=1e-15)
    assert (fitted.certificate().m, fitted.certificate().guaranteed) == (200, True)
