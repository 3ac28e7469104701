"""The easy ways to get a wrong certificate, each tried on a sampled posterior."""

import json
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import gibbspost as gp
from gibbspost import bounds
from gibbspost.certificates.evidence import measure
from gibbspost.data import Rows
from gibbspost.data.splits import permutation
from tests.editing import edited
from tests.exact import Arcs, halfplane_risk, noisy_halfplane
from tests.sampling.support import LIMIT, PLAIN, assert_matches_arcs, chain_misfit, thorough, tiny

pytestmark = pytest.mark.usefixtures("split_by_place")

X, y = noisy_halfplane()
# One column and the intercept make two features.
COLUMN = 50 + 10 * X[:, :1]
RESERVE, CERTIFIED = np.split(permutation(48, 0), [10])


def features(column):
    scaled = (column - COLUMN[RESERVE].mean()) / COLUMN[RESERVE].std()
    return np.column_stack([np.clip(scaled, -3, 3), np.ones(len(column))])


@pytest.fixture(scope="module")
def post():
    return thorough((COLUMN, y), 0.7, model=gp.Linear())


def test_the_energy_covers_every_row_scaled_by_the_reserve(post):
    assert_matches_arcs(post, Arcs(features(COLUMN), y))


def test_the_bound_uses_the_certified_rows_and_the_whole_energy(post):
    w = post.draws["w"]
    certificate = post.certificate()
    everywhere = Arcs(features(COLUMN), y).errors_of(w).mean()
    certified = Arcs(features(COLUMN)[CERTIFIED], y[CERTIFIED]).errors_of(w).mean()
    assert (post.m, certificate.m) == (48, 38)
    assert certificate.risk == pytest.approx(certified / 38, rel=1e-12)
    assert abs(certificate.risk - post.risk) > 0.001
    assert certificate.kl == pytest.approx(-post.chain_log_z.mean() - 0.7 * everywhere, abs=1e-3)
    assert certificate.bound == bounds.seeger(certificate.risk, certificate.kl, 38, 0.05)
    assert certificate.guaranteed


def test_certified_rows_cannot_change_the_prior():
    def feature_map(column, **options):
        fit = tiny((column, y), model=gp.Linear(), **options)
        scores = fit.scores([[40.0], [55.0], [1e4]]).reshape(-1, 3)
        return np.linalg.lstsq(fit.draws["w"].reshape(-1, 2), scores)[0]

    def moved(rows):
        return COLUMN + 7.0 * np.isin(np.arange(48), rows)[:, None]

    expected = features(np.array([[40.0], [55.0], [1e4]]))
    expected = (expected / np.linalg.norm(expected, axis=1, keepdims=True)).T
    np.testing.assert_allclose(feature_map(moved(CERTIFIED)), expected)
    np.testing.assert_allclose(feature_map(COLUMN, seed=3), expected)
    assert not np.allclose(feature_map(moved(RESERVE)), expected)
    assert not np.allclose(feature_map(COLUMN, split_seed=1), expected)


def test_fitting_on_all_rows_is_not_guaranteed():
    leaky = tiny((COLUMN, y), model=gp.Linear(), reserve=0)
    for of in ("gibbs", "vote"):
        certificate = leaky.certificate(of=of)
        assert not certificate.guaranteed
        assert "reserve=0" in certificate.assumptions[0]
    assert "not guaranteed" in str(leaky)
    assert "still holds" not in str(leaky)


def test_a_model_that_fits_nothing_certifies_every_row():
    certificate = tiny((X, y)).certificate()
    assert (certificate.m, certificate.guaranteed) == (48, True)


def test_ties_are_errors():
    found = tiny((X, y)).evaluate((np.zeros((2, 2)), [1, -1]))
    assert (found.gibbs_risk, found.vote_risk) == pytest.approx((1, 1))


@pytest.mark.parametrize("of", ["gibbs", "vote"])
@pytest.mark.parametrize("method", ["seeger", "mcallester", "catoni"])
@pytest.mark.parametrize("delta", [1e-9, 0.05, 1])
def test_the_ledger_spends_at_most_delta(post, of, method, delta):
    certificate = post.certificate(delta, method=method, of=of)
    assert math.fsum(certificate.ledger.values()) <= delta
    assert (certificate.of, certificate.delta) == (of, delta)
    assert certificate.risk <= certificate.bound <= 1
    assert json.loads(json.dumps(certificate.to_dict(), allow_nan=False))["bound"] == certificate.bound


def test_catonis_constant_is_paid_for_unless_it_is_given(post):
    searched = post.certificate(method="catoni")
    c = searched.to_dict()["c"]
    given = post.certificate(method="catoni", c=c)
    assert given.penalty == 0 < searched.penalty
    assert given.bound == bounds.catoni(given.risk, given.kl, 38, 0.05, c) < searched.bound
    assert searched.bound == bounds.catoni(given.risk, given.kl + searched.penalty, 38, 0.05, c)


def test_what_cannot_be_checked_is_listed(post):
    text = " ".join(post.certificate().assumptions)
    assert all(words in text for words in ("independent draws", "no class", "without looking"))


def test_the_draws_cannot_be_edited(post):
    with pytest.raises(ValueError, match="read-only"):
        post.draws["w"][0, 0] = 0


@pytest.mark.parametrize("of", ["gibbs", "vote"])
@pytest.mark.parametrize("khat", [-50.0, np.nan])
def test_an_impossible_khat_is_not_guaranteed(post, khat, of):
    assert not edited(post, evidence=replace(post._record.evidence, kl=khat)).certificate(of=of).guaranteed


def evidence_of(run_losses, kl):
    return measure(
        SimpleNamespace(run_losses=lambda rows: (run_losses, 0)),
        Rows(None, run_losses[0]),
        kl=kl,
        exact=False,
    )


def test_pairs_come_from_different_chains():
    found = evidence_of(np.array([[1.0, 0.5], [0.0, 0.5]]), 0.0)
    assert (found.risk, found.joint_error, found.disagreement) == (0.5, 0.125, 0.75)


def test_a_few_chains_that_disagree_strongly_still_get_a_vote_bound(post):
    opposed = evidence_of(np.resize([0.9, 0.0], (2, 37)), 1.0)
    assert opposed.disagreement > 0.8
    assert edited(post, evidence=opposed).certificate(of="vote").bound == 1


def test_the_vote_pays_for_its_choice_of_bound(post):
    vote = post.certificate(of="vote")
    share = 0.05 / 3
    facts = vote.to_dict()
    expected = {
        "factor_two": min(2 * post.certificate(share).bound, 1),
        "tandem": bounds.tandem_runs(vote.risk, facts["joint_error"], vote.kl, 24, 38, 2 * share),
        "c_bound": bounds.c_bound_runs(vote.risk, facts["disagreement"], vote.kl, 24, 38, 2 * share),
    }
    assert facts["candidates"] == pytest.approx(expected)
    assert vote.bound == min(facts["candidates"].values())
    assert "24 independent chains" in vote.assumptions[-1]


def test_the_votes_bounds_share_only_seegers_bound_on_the_risk(post):
    agreeing = edited(post, evidence=evidence_of(np.full((24, 37), 0.05), 0.0))
    for method, events in (("seeger", 2), ("mcallester", 1)):
        vote = agreeing.certificate(0.9, of="vote", method=method)
        tandem = bounds.tandem_runs(0.05, 0.05**2, 0.0, 24, 38, events * 0.3)
        assert vote.to_dict()["candidates"]["tandem"] == pytest.approx(tandem)
        assert sum(vote.ledger.values()) == pytest.approx(0.9)


def test_one_chain_allows_only_the_factor_two():
    single = tiny(noisy_halfplane(flip=0), 2.0, chains=1)
    assert single.certificate(of="vote").bound == pytest.approx(2 * single.certificate().bound)
    assert single.certificate(of="vote").bound < 1


@pytest.mark.parametrize(("flip", "lam"), [(0.03, 1.0), (0.5, 2.0)])
def test_the_bounds_cover_the_true_risks(flip, lam):
    trials = 40
    delta = 0.2
    angles = np.linspace(0, 2 * np.pi, 720, endpoint=False) + 0.001
    fresh = np.column_stack([np.cos(angles), np.sin(angles)])
    misses = np.zeros(3)
    vote_bounds = []
    for trial in range(trials):
        fit = tiny(noisy_halfplane(flip=flip, seed=trial), lam, seed=trial, chains=4, draws=10)
        gibbs_risk = halfplane_risk(fit.draws["w"], flip).mean()
        vote_risk = flip + (1 - 2 * flip) * np.mean(fit.predict(fresh) != np.sign(fresh[:, 0]))
        gibbs = fit.certificate(delta)
        vote = fit.certificate(delta, of="vote")
        misses += [gibbs.bound < gibbs_risk, vote.bound < vote_risk, gibbs.risk < gibbs_risk]
        vote_bounds.append(vote.bound)
    allowed = stats.binom.ppf(0.999, trials, delta)
    assert max(misses[:2]) <= allowed < misses[2]  # The control is the training risk, taken as a bound.
    assert np.median(vote_bounds) < 0.7 or flip == 0.5


WIDE = np.random.default_rng(0).standard_normal((10, 30)), np.resize([1, -1], 10)


def test_ten_rows_and_thirty_columns_leave_the_prior_outside_their_span():
    fit = thorough(WIDE, 2.0, model=PLAIN)
    outside = np.linalg.svd(WIDE[0])[2][10:]
    parts = fit.draws["w"] @ outside.T
    assert chain_misfit((parts**2).mean(axis=-1), 1) < LIMIT
    assert chain_misfit((parts[:, 1:] * parts[:, :-1]).mean(axis=-1), 0) < LIMIT
    assert chain_misfit(fit.scores(outside[:1]) > 0, 0.5) < LIMIT
    assert fit.evaluate(WIDE).gibbs_risk == pytest.approx(fit.risk, abs=1e-3)
    assert fit.risk < 0.2


def test_ten_rows_work_with_the_defaults():
    certificate = tiny(WIDE, "auto", model=None).certificate()
    assert (certificate.m, certificate.guaranteed) == (5, True)


def test_a_kernel_draws_each_test_value_from_its_conditional():
    rows = np.arange(10.0)[:, None]
    labels = np.repeat([1, -1], 5)
    fit = tiny((rows, labels), 3.0, model=gp.Kernel(gamma=0.5, standardize=False), draws=200)
    gram = np.exp(-0.5 * (rows - rows.T) ** 2)
    cross = np.exp(-0.5 * (rows[:, 0] + 1.5) ** 2)
    mean = fit.scores(rows) @ np.linalg.solve(gram, cross)
    chance = stats.norm.cdf(mean / np.sqrt(1 - cross @ np.linalg.solve(gram, cross))).mean()
    assert abs(chance - (mean > 0).mean()) > 0.05
    assert fit.predict_proba([[-1.5]])[0, 1] == pytest.approx(chance)
    assert fit.evaluate(([[-1.5]], [1])).gibbs_risk == pytest.approx(1 - chance)
    drawn = fit.predict_gibbs(np.full((10_000, 1), -1.5), seed=0)
    assert (drawn == 1).mean() == pytest.approx(chance, abs=4 * 0.5 / 100)


def test_a_named_vote_theorem_gets_all_of_delta(post):
    facts = post.certificate(of="vote").to_dict()
    for name, shared in facts["candidates"].items():
        named = post.certificate(0.05 / 3 * (1 if name == "factor_two" else 2), of="vote", method=name)
        assert (named.method, named.penalty, named.bound) == (name, 0, pytest.approx(shared))
        assert "The theorem was chosen without looking at these rows." in named.assumptions
    with pytest.raises(ValueError, match='needs of="vote"'):
        post.certificate(method="tandem")
    with pytest.raises(ValueError, match="'factor_two', 'tandem', 'c_bound'"):
        post.certificate(of="vote", method="tandum")
    with pytest.raises(ValueError, match="pairs of independent chains"):
        edited(post, evidence=replace(post._record.evidence, runs=1)).certificate(of="vote", method="tandem")
