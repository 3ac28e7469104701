"""Learned priors against exact answers: coverage, Catoni's free c, and more than two classes."""

import math

import numpy as np
import pytest
from scipy import special, stats

import gibbspost as gp
from gibbspost import bounds
from gibbspost.certificates.gibbs import LEARNED_C, gibbs_certificate
from gibbspost.certificates.terms import Terms
from gibbspost.data import permutation

pytestmark = pytest.mark.usefixtures("split_by_place")

STARVED = {"chains": 2, "draws": 4, "particles": 8, "moves": 0, "progress": False}
POINTS = np.random.default_rng(0).standard_normal((150, 2))
FLIP = 0.15


def clean_labels(classes):
    return (np.arctan2(*POINTS.T) % (2 * np.pi) * classes / (2 * np.pi)).astype(int)


def rows_of(classes, seed, m=48):
    """A row is one of `POINTS`, and with the chance `FLIP` its label is the next class.

    Only the certified half follows the seed. A bound holds given the prior, and one prior compiles once.
    """
    uniforms = np.random.default_rng(seed).random((m, 2))
    uniforms[permutation(m, 0)[: m // 2]] = np.random.default_rng(100).random((m // 2, 2))
    chosen = (len(POINTS) * uniforms[:, 0]).astype(int)
    flipped = uniforms[:, 1] < FLIP
    return POINTS[chosen].round(1), (clean_labels(classes)[chosen] + flipped) % classes


def true_risk(post, classes):
    chances = post.predict_proba(POINTS.round(1))
    labels = clean_labels(classes)
    right, flipped = (chances[np.arange(len(POINTS)), (labels + step) % classes].mean() for step in (0, 1))
    return 1 - (1 - FLIP) * right - FLIP * flipped


def allowed(trials, delta):
    return stats.binom.isf(0.02, trials, delta)


PATHS = {
    "certify": lambda data, **run: gp.certify(data, method="catoni", **run),
    "kernel": lambda data, **run: gp.sample(data, 1.0, model=gp.LearnedPrior(gp.Kernel(features=8)), **run),
    "network": lambda data, **run: gp.sample(data, 1.0, model=gp.LearnedPrior(gp.MLP(2)), **run),
}


@pytest.mark.parametrize(("path", "classes"), [("certify", 2), ("certify", 3), ("kernel", 3), ("network", 3)])
def test_starved_runs_cover_the_true_risk(path, classes):
    trials = 6 if path == "network" else 10
    learned = 0
    failures = {0.05: 0, 0.5: 0}
    for seed in range(trials):
        post = PATHS[path](rows_of(classes, seed), seed=seed, **STARVED)
        for delta in failures:
            found = post.certificate(delta, method="catoni")
            assert found.guaranteed and found.bound < 1
            learned += LEARNED_C in found.assumptions
            failures[delta] += found.bound < true_risk(post, classes)
    assert learned  # Not always, since certify's plain candidate may win.
    assert all(count <= allowed(trials, delta) for delta, count in failures.items())


@pytest.mark.parametrize("delta", [0.05, 0.5])
def test_c_from_the_priors_rows_covers_and_c_from_the_certified_rows_breaks_the_theorem(delta):
    """One fixed classifier makes a binomial count of errors, so the chance of failure is an exact sum.

    The control is on the moment, since Markov's inequality has slack enough to hide a c that has peeked.
    """
    m = 12
    errors = np.arange(13)

    def failure(risk, bound_at):
        return stats.binom.pmf(errors, m, risk) @ [bound_at(count / m) < risk for count in errors]

    def honest(guess):
        terms = Terms(m, prior_risks=(guess,))
        return lambda seen: gibbs_certificate(terms, seen, 0.0, delta, method="catoni").bound

    def moment(risk, c_at):
        """E exp(m (Catoni's divergence)), which the theorem needs to be at most 1."""
        cs = np.array([c_at(count / m) for count in errors])
        return stats.binom.pmf(errors, m, risk) @ np.exp(-m * np.log1p(risk * np.expm1(-cs)) - cs * errors)

    def c_of(guess):
        found = gibbs_certificate(Terms(m, prior_risks=(guess,)), 0.0, 0.0, delta, method="catoni")
        return found.to_dict()["c"]

    for risk in (0.1, 0.3, 0.5):
        for guess in (0.01, 0.3, 0.9):
            assert failure(risk, honest(guess)) <= delta
            assert moment(risk, lambda seen, guess=guess: c_of(guess)) == pytest.approx(1)
    assert moment(0.5, lambda seen: c_of(np.clip(seen, 0.01, 0.99))) > 1.1


def test_c_costs_nothing_where_the_prior_gives_it_and_a_grid_is_paid_for_elsewhere():
    X = rows_of(2, 0)[0]
    post = gp.certify((X, (X[:, 0] * X[:, 1] > 0).astype(int)), method="catoni", **STARVED)
    found = post.certificate()
    assert found.method == "catoni" and post.certificate(method="seeger").method == "seeger"
    assert found.penalty == pytest.approx(-math.log(0.95))
    c = found.to_dict()["c"]
    assert found.bound == bounds.catoni(found.risk, found.kl + found.penalty, found.m, 0.05, c)
    one_class = post.certificate(given=0)
    assert one_class.penalty == found.penalty and one_class.to_dict()["c"] != c
    assert "c from a grid" in next(iter(post.certificate(loss=gp.Loss.costs([[0, 1], [5, 0]])).ledger))


@pytest.mark.parametrize("path", PATHS)
def test_a_saved_result_predicts_exactly_as_before(path, tmp_path):
    post = PATHS[path](rows_of(3, 0, 80 if path == "certify" else 48), **STARVED)
    post.save(tmp_path / "post.nc")
    loaded = gp.load(tmp_path / "post.nc")
    assert np.array_equal(loaded.scores(POINTS), post.scores(POINTS))
    assert loaded.certificate() == post.certificate()
    assert loaded.certificate(method="catoni", given=1) == post.certificate(method="catoni", given=1)


def test_a_kernel_on_three_classes_matches_exact_sums():
    """Rows that are far apart get independent scores, so each errs with the chance 2/3 under the prior."""
    m = 6
    lam = 1.5
    X = 100.0 * np.arange(m)[:, None]
    y = np.arange(m) % 3
    model = gp.Kernel(gamma=1.0, standardize=False)
    post = gp.sample((X, y), lam, model=model, draws=500, particles=256, progress=False)
    wrong = 2 * math.exp(-lam)
    assert post.log_z == pytest.approx(m * math.log((1 + wrong) / 3), abs=0.25)
    assert post.risk == pytest.approx(wrong / (1 + wrong), abs=0.025)
    assert abs(post.log_z - m * math.log((1 + wrong / 2) / 2)) > 1  # the control: two classes' answer
    np.testing.assert_allclose(post.predict_proba([[1e4]]), 1 / 3, atol=0.04)


@pytest.mark.parametrize("model", [gp.Kernel(features=8), gp.MLP(2)], ids=repr)
def test_a_learned_prior_on_three_classes_matches_weighted_prior_draws(model):
    X, y = rows_of(3, 0)
    model = gp.LearnedPrior(model)
    prior = gp.sample((X, y), 0.0, model=model, chains=2, draws=10_000, progress=False)
    errors = (prior.scores(X).argmax(axis=-1) != y).sum(axis=-1).ravel()
    lam = 1 / errors.std()  # Any colder, and a few of the prior's draws would carry the reference.
    post = gp.sample((X, y), lam, model=model, chains=2, draws=500, particles=256, progress=False)
    expected = special.softmax(-lam * errors) @ errors / len(y)
    tolerance = 4 * errors.std() / len(y) / math.sqrt(300)
    assert post.log_z == pytest.approx(special.logsumexp(-lam * errors) - math.log(len(errors)), abs=0.1)
    assert post.risk == pytest.approx(expected, abs=tolerance)
    assert errors.mean() / len(y) - expected > tolerance  # the control: the prior itself


def test_an_exact_sweep_pays_nothing_for_its_lam_but_its_one_draw_does():
    model = gp.Voters([lambda X, j=j: (X[:, j] < 0).astype(int) for j in range(2)])
    swept = gp.sweep(rows_of(2, 0), [0.1, 0.5, 2.0], model=model)
    assert swept.certificate().penalty == swept.posterior().certificate().penalty == 0
    assert swept.posterior().certificate(of="draw").penalty == pytest.approx(math.log(3))
