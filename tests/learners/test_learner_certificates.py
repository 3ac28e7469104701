"""What the learners' certificates claim, against brute force and against known true risks."""

import math
from itertools import product

import numpy as np
import pytest
from scipy.stats import binom
from sklearn.base import clone

from gibbspost import bounds
from gibbspost.certificates.moments import compressed_moments
from gibbspost.data import Rows, permutation
from gibbspost.learners import PBGD, PBSC, KLVote, MinCq
from gibbspost.models.families.kernel import Kernel
from gibbspost.models.families.linear import Linear
from gibbspost.models.families.stumps import Stumps
from gibbspost.models.families.voters import Voters
from gibbspost.models.priors.learned_prior import LearnedPrior

pytestmark = pytest.mark.usefixtures("split_by_place")

NARROW = Kernel(gamma=1e3, standardize=False)
STANDARD = {"factor_two", "tandem", "c_bound"}


def problem(m=200):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(m, 2))
    y = rng.choice([-1, 1], m)
    return X + 2 * y[:, None], y


def theorems(fitted):
    return set(fitted.certificate(of="vote").to_dict()["candidates"])


@pytest.mark.parametrize("groups", [None, np.array([0, 1, 0, 2, 3, 4, 1, 1])], ids=["rows", "groups"])
def test_compressed_moments_match_a_sum_over_signed_voters(groups):
    rng = np.random.default_rng(0)
    m = 5
    own = np.array([3, -1, 0, 1, -1, 4, 2])
    example = np.arange(5) if groups is None else groups
    margins = rng.uniform(-1, 1, (len(example), 7))
    posterior = rng.dirichlet(np.ones(14)).reshape(2, 7)
    voters = [
        (posterior[s, j], (1 - sign * margins[:, j]) / 2, example[max(own[j], 0)])
        for (s, sign), j in product(enumerate((1, -1)), range(7))
    ]

    def mean(losses, dropped):
        return np.mean([losses[example == kept].mean() for kept in range(m) if kept not in dropped])

    def two(*named):
        return set(named) if len(set(named)) == 2 else {named[0], 1 if named[0] == 0 else 0}

    pairs = [(p * q, a, b, two(i, j)) for (p, a, i), (q, b, j) in product(voters, repeat=2)]
    rows = Rows(margins, example, groups=groups)
    got = compressed_moments(margins, own, posterior[0] - posterior[1], posterior.sum(axis=0), rows)
    assert (got.m, got.pair_m) == (4, 3)
    assert got.risk == pytest.approx(sum(p * mean(a, {i}) for p, a, i in voters))
    assert got.short_risk == pytest.approx(sum(p * mean(a, two(i)) for p, a, i in voters))
    assert got.joint_error == pytest.approx(sum(p * mean(a * b, out) for p, a, b, out in pairs))
    assert got.disagreement == pytest.approx(sum(p * mean(a + b - 2 * a * b, out) for p, a, b, out in pairs))


@pytest.mark.parametrize(
    "learner", [MinCq(mu=0.004), KLVote(C=100), PBSC(), PBSC(aligned=False, C=100)], ids=repr
)
def test_memorised_rows_earn_nothing(learner):
    rng = np.random.default_rng(0)
    X = np.arange(60.0)[:, None]
    y = rng.permutation([-1, 1] * 30)
    fitted = clone(learner).set_params(model=NARROW).fit(X, y)
    assert fitted.evaluate(X, y).vote_risk == 0
    assert fitted.evaluate(X, y).gibbs_risk < 0.499
    certificates = [fitted.certificate(method=name) for name in ("factor_two", "tandem", "c_bound")]
    certificates.append(fitted.certificate(of="gibbs"))
    assert [c.risk for c in certificates] == pytest.approx([0.5] * 4)
    assert [c.m for c in certificates] == [59, 58, 58, 59]
    assert "sample-compression" in str(fitted.certificate())


@pytest.mark.parametrize(
    ("learner", "extra"),
    [
        (PBGD(), set()),
        (MinCq(), {"kl_free"}),
        (MinCq(model=Kernel(features=20)), {"kl_free"}),
        (MinCq(model=Kernel()), set()),
        (KLVote(loss="exponential"), {"margin_loss"}),
        (KLVote(loss="exponential", model=Kernel()), set()),
        (KLVote(model=Kernel()), {"margin_loss"}),
        (PBSC(), {"margin_loss"}),
    ],
)
def test_only_theorems_that_apply_compete_and_the_choice_is_paid_for(learner, extra):
    fitted = learner.fit(*problem())
    names = STANDARD | extra
    assert theorems(fitted) == names
    best = fitted.certificate(0.1, of="vote")
    alone = {name: fitted.certificate(0.1 / len(names), of="vote", method=name).bound for name in names}
    assert best.bound == pytest.approx(min(alone.values())) == alone[best.method]
    assert best.penalty == pytest.approx(math.log(len(names)))
    assert len(best.ledger) == len(names)
    assert sum(best.ledger.values()) <= 0.1
    assert best.guaranteed
    assert not clone(learner).set_params(reserve=0).fit(*problem()).certificate(of="vote").guaranteed


def test_each_vote_bound_is_recomputed_from_the_certified_rows():
    X, y = problem(2000)
    rows = permutation(2000, 0)[100:]
    low, high = (extreme(X[permutation(2000, 0)[:100]], axis=0) for extreme in (np.min, np.max))
    votes = np.where(X[rows] > (low + high) / 2, 1, -1) * y[rows, None]
    options = {"model": Stumps(1), "reserve": 100}

    fitted = MinCq(mu=0.8, **options).fit(X, y)
    margins = votes @ fitted.coef_
    pure = fitted.coef_ / np.abs(fitted.coef_).sum()
    erring = (1 - votes @ pure) / 2
    kl = np.abs(pure) @ np.log(4 * np.abs(pure))
    joint = np.mean(erring**2)
    disagreement = np.mean(2 * erring * (1 - erring))
    for method, expected in {
        "factor_two": 2 * bounds.seeger(erring.mean(), kl, 1900, 0.05),
        "tandem": bounds.tandem(joint, kl, 1900, 0.05),
        "c_bound": bounds.c_bound_joint(joint, disagreement, kl, 1900, 0.05),
        "kl_free": bounds.kl_free(margins.mean(), np.mean(margins**2), 1900, 0.05),
    }.items():
        assert 1 > fitted.certificate(method=method).bound == pytest.approx(expected)

    for name, loss in [("quadratic", lambda a: (1 - a) ** 2), ("exponential", lambda a: np.exp(-a))]:
        fitted = KLVote(loss=name, margin_scale=0.8, **options).fit(X, y)
        value = loss(votes @ fitted.coef_ / 0.8).mean()
        expected = bounds.margin_loss(value, fitted.kl_, 1900, 0.05, loss=name, scale=0.8)
        assert 1 > fitted.certificate(method="margin_loss").bound == pytest.approx(expected)


def test_the_compressed_margin_loss_leaves_out_two_rows_a_term():
    X, y = problem(30)
    fitted = PBSC(margin_scale=0.5, model=Kernel(gamma=0.2, standardize=False)).fit(X, y)
    order = permutation(30, 0)
    gram = np.exp(-0.2 * ((X[order, None] - X[order]) ** 2).sum(axis=2))
    terms = y[order, None] * np.column_stack([gram, np.ones(30)]) * fitted.coef_[[*order, 30]] / 0.5
    own = [*range(30), 0]

    def kept(i, j):
        return np.delete(terms, [i, j] if i != j else [i, int(i == 0)], axis=0)

    first = sum(kept(own[j], own[j])[:, j].mean() for j in range(31))
    second = sum(kept(own[j], own[k])[:, [j, k]].prod(axis=1).mean() for j in range(31) for k in range(31))
    record = fitted.certificate(method="margin_loss").to_dict()
    assert (record["empirical_loss"], record["m"]) == (pytest.approx(1 - 2 * first + second), 28)


def test_a_vacuous_bound_says_so():
    certificate = MinCq(mu=0.02).fit(*problem()).certificate(method="kl_free")
    assert certificate.bound == 1
    assert "vacuous" in repr(certificate)


def test_a_vote_of_ties_is_always_wrong():
    X, y = problem()
    fitted = KLVote(model=Voters([lambda X: np.zeros(len(X))])).fit(X, y)
    assert fitted.evaluate(X, y).vote_risk == fitted.certificate().bound == 1


def assert_rare(failures, trials, delta):
    assert failures <= binom.ppf(1 - 1e-4, trials, delta)


@pytest.mark.parametrize(
    "learner",
    [
        PBGD(),
        PBGD(variant=2),
        MinCq(mu=0.3, model=Stumps(2)),
        KLVote(loss="exponential", margin_scale=0.8, model=Stumps(2)),
        PBSC(margin_scale=0.4, model=Kernel("sigmoid", 2.0)),
        PBSC(aligned=False, C=20, margin_scale=0.8, model=Kernel("sigmoid", 2.0)),
    ],
    ids=["pbgd1", "pbgd2", "mincq", "klvote", "aligned", "non-aligned"],
)
def test_bounds_cover_known_true_risks(learner):
    # The population is finite, so evaluating on all of it gives the true risks.
    rng = np.random.default_rng(0)
    trials = 25
    delta = 0.1
    X, y = problem(300)
    y[:15] *= -1
    failures = {}
    informative = 0
    for _ in range(trials):
        rows = rng.integers(300, size=200)
        fitted = clone(learner).fit(X[rows], y[rows])
        true = fitted.evaluate(X, y)
        best = fitted.certificate(delta, of="vote")
        missed = {name: bound < true.vote_risk for name, bound in best.to_dict()["candidates"].items()}
        missed["gibbs"] = fitted.certificate(delta, of="gibbs").bound < true.gibbs_risk
        missed["best"] = best.bound < true.vote_risk
        failures = {name: failures.get(name, 0) + miss for name, miss in missed.items()}
        informative += best.bound < 1
    assert informative > trials / 2
    assert_rare(max(failures.values()), trials, delta)


@pytest.mark.parametrize(
    "learner",
    [
        PBGD(),
        PBGD(variant=2, model=NARROW),
        PBGD(variant=3, C=100, model=Stumps(2)),
        PBGD(model=LearnedPrior(Linear())),
        PBGD(model=LearnedPrior(NARROW)),
        MinCq(model=Stumps(2)),
        MinCq(mu=0.02, model=NARROW),
        KLVote(C=100, loss="exponential", model=Stumps(2)),
        KLVote(C=100, penalty="l2", model=NARROW),
        PBSC(model=NARROW),
        PBSC(aligned=False, C=100, model=NARROW),
    ],
)
def test_coin_flips_sorted_by_label_are_not_certified(learner):
    rng = np.random.default_rng(0)
    trials = 15
    delta = 0.05
    failures = 0
    for _ in range(trials):
        fitted = clone(learner).fit(rng.normal(size=(40, 50)), np.sort(rng.choice([-1, 1], 40)))
        certificates = [fitted.certificate(delta / 2, of=of) for of in ("gibbs", "vote")]
        assert all(certificate.guaranteed for certificate in certificates)
        failures += min(certificate.bound for certificate in certificates) < 0.5
    assert_rare(failures, trials, delta)
