"""The auc loss, against a table of all pairs and against the exact posterior in the plane."""

import jax
import numpy as np
import pytest

import gibbspost as gp
from gibbspost.certificates.pairs import HALVED, paired
from gibbspost.certificates.terms import Terms
from gibbspost.data import Rows
from gibbspost.models.losses.ranking import misranked, traced_misranked
from tests.exact import Arcs, angle_of

PLAIN = gp.Linear(standardize=False, intercept=False)
RNG = np.random.default_rng(0)
X = np.round(1.2 * RNG.standard_normal((32, 2)))  # Equal rows are tied under every w.
Y = (X[:, 0] + RNG.standard_normal(32) > 0.3).astype(int)
DIFFERENCES = (X[Y == 1][:, None] - X[Y == 0]).reshape(-1, 2)


def by_table(scores, positive, negative):
    wrong = [positive @ ~(own[:, None] > own) @ negative for own in scores]
    return np.array(wrong) / (positive.sum() * negative.sum())


@pytest.mark.parametrize(("draws", "rows"), [(5, 30), (5, 700)], ids=["sorted", "binned"])
def test_every_way_of_counting_agrees_with_the_table_of_pairs(draws, rows):
    rng = np.random.default_rng(1)
    scores = rng.standard_normal((draws, rows)).astype(np.float32)
    scores[1], scores[2], scores[3] = np.round(scores[1]), 0, scores[3] / scores[4]
    scores[4, :6] = [np.nan, np.nan, np.inf, -np.inf, 1e30, -1e30]
    weights = rng.integers(4, size=rows).astype(np.float32)
    y = np.arange(rows) % 2 > 0
    sides = weights * y, weights * ~y
    expected = by_table(scores, *sides)
    assert expected[2] == 1
    assert np.asarray(jax.jit(traced_misranked)(scores, *sides)) == pytest.approx(expected, abs=1e-4)
    many = np.tile(scores.astype(float), (40, 1))
    assert misranked(many, *(side.astype(float) for side in sides))[:5] == pytest.approx(expected)


def test_scores_that_differ_by_rounding_are_tied():
    assert misranked(np.array([[0.1 + 0.2, 0.3]]), np.array([1.0, 0]), np.array([0, 1.0])) == 1


@pytest.fixture(scope="module")
def post():
    return gp.sample((X, Y), 1.0, model=PLAIN, loss="auc", chains=2, draws=1000, progress=False)


def test_the_posterior_and_log_z_are_the_exact_ones_with_ties(post):
    exact = Arcs(DIFFERENCES, np.ones(len(DIFFERENCES)))
    lam = len(Y) / len(DIFFERENCES)
    assert lam * (~DIFFERENCES.any(axis=1)).sum() > 1  # Leaving the ties out would move log Z this far.
    assert post.log_z == pytest.approx(exact.log_z(lam), abs=0.25)
    assert post.risk == pytest.approx(exact.risk(lam), abs=0.005)
    angles = np.sort(angle_of(post.draws["w"]).ravel())

    def distance(lam):
        return np.abs(exact.cdf(lam, angles) - np.linspace(0, 1, len(angles))).max()

    assert distance(lam) < 0.06 < distance(lam / 3)


def test_the_certificate_counts_the_smaller_class_and_verifies(post, tmp_path):
    found = post.certificate()
    w = post.draws["w"].reshape(-1, 2)
    assert (found.m, found.guaranteed) == (np.bincount(Y).min(), True)
    assert found.risk == pytest.approx((w @ DIFFERENCES.T <= 0).mean())
    assert found.bound == gp.bounds.seeger(found.risk, found.kl, found.m, 0.05)
    post.save(path := tmp_path / "auc.nc")
    assert gp.verify(path, (X, Y)).bound == pytest.approx(found.bound)
    assert gp.load(path).predict(X) == pytest.approx(X @ w.mean(axis=0))
    assert post.evaluate((X, Y)).draw_risk == pytest.approx(post.certificate(of="draw").risk)
    drawn = post.predict_gibbs(X, seed=0)
    assert np.isclose(w @ X.T, drawn).all(axis=1).any()


def test_no_group_gives_both_sides_of_a_pair():
    rows = Rows(X, Y, groups=np.arange(32) // 4)
    kept, terms = paired(rows, Terms(8))
    negative, positive = (set(rows.groups[kept & (code == Y)]) for code in (0, 1))
    assert negative.isdisjoint(positive)
    assert terms.m == min(len(negative), len(positive)) <= 4
    assert HALVED in terms.assumptions


def test_what_a_ranking_cannot_do_is_refused(post):
    refusals = {
        "no threshold": lambda: post.predict_proba(X),
        "names no class": lambda: post.certificate(given=1),
        "exists only for": lambda: post.certificate(of="vote"),
        "of one class": lambda: post.evaluate((X, np.ones(32, int))),
        "for two classes": lambda: gp.sample((X, np.arange(32) % 3), loss="auc"),
        "Fourier": lambda: gp.sample((X, Y), model=gp.Kernel(), loss="auc"),
        "both classes": lambda: gp.sample((X, Y), reserve=31, loss="auc"),
        "only ranks": lambda: gp.GibbsClassifier(loss="auc").fit(X, Y),
    }
    for message, call in refusals.items():
        with pytest.raises(ValueError, match=message):
            call()
