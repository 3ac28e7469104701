"""Every sampled problem here has 48 rows and 48 dimensions, so that compiled code is shared."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import ndtr

import gibbspost as gp
from gibbspost import bounds
from gibbspost.api import certify as certifying
from gibbspost.api.baselines import HeldOutSVM
from gibbspost.api.candidates import candidates
from gibbspost.api.problem import split_for
from gibbspost.data import permutation, read

pytestmark = pytest.mark.usefixtures("split_by_place")

M = 48
TINY = {"chains": 2, "draws": 20, "particles": 32}
BASES = [gp.Linear(), gp.Kernel(), gp.Stumps()]
LIST = candidates(M, 64, "seeger")


def coin_flips(seed):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((M, 64)), np.sort(rng.integers(2, size=M))


def clusters(count, columns, seed):
    rng = np.random.default_rng(seed)
    y = rng.choice([-1, 1], count)
    return rng.standard_normal((count, columns)) + 0.5 * y[:, None], y


def below_a_half(run, trials):
    found = [run(coin_flips(seed)).certificate() for seed in range(trials)]
    assert all(each.guaranteed for each in found)
    return sum(each.bound < 0.5 for each in found)


def allowed(trials):
    """A sound method exceeds this count with a chance below 1%."""
    return stats.binom.isf(0.01, trials, 0.05)


@pytest.mark.parametrize(
    "model",
    [
        *BASES,
        *map(gp.LearnedPrior, BASES),
        gp.Kernel("linear"),
        gp.Kernel(gamma=50.0),
        gp.Voters([lambda X, j=j: (X[:, j] > 0).astype(int) for j in range(64)]),
        gp.MLP(1),
    ],
    ids=repr,
)
def test_coin_flips_are_not_certified(model):
    assert below_a_half(lambda data: gp.sample(data, 1.5, model=model, **TINY), 6) <= allowed(6)


def test_certify_does_not_certify_coin_flips():
    assert below_a_half(lambda data: gp.certify(data, **TINY), 10) <= allowed(10)


def test_control_coin_flips_expose_a_prior_that_saw_the_certified_rows(monkeypatch):
    def leaking(*args, **options):
        data = split_for(*args, **options)
        return replace(data, split=replace(data.split, certified_rows=data.split.fit_rows))

    monkeypatch.setattr(certifying, "split_for", leaking)
    assert below_a_half(lambda data: gp.certify(data, **TINY), 10) > allowed(10)


def with_other_rows(dataset, rows):
    X = dataset.table.copy()
    y = dataset.y.copy()
    X[rows] = 3 * X[rows][::-1] + 1
    y[rows] = 1 - y[rows]
    return replace(dataset, table=X, y=y)


@pytest.mark.parametrize("model", BASES, ids=repr)
def test_the_held_out_rows_change_nothing_in_the_holdout_baseline(model):
    dataset = read(clusters(M, 64, 0))
    probe = clusters(10, 64, 1)[0]

    def scores(dataset):
        data = split_for(gp.LearnedPrior(model), dataset, None, 0)
        return HeldOutSVM.train(model, dataset, data).decision_function(probe)

    order = permutation(M, 0)
    assert np.array_equal(scores(dataset), scores(with_other_rows(dataset, order[M // 2 :])))
    assert not np.allclose(scores(dataset), scores(with_other_rows(dataset, order[:3])))


def test_certify_pays_for_every_candidate():
    post = gp.certify(clusters(M, 64, 0), delta=0.1, method="seeger", **TINY)
    found = post.certificate()
    assert found.guaranteed
    assert post.evaluate(clusters(500, 64, 1)).gibbs_risk < found.bound < 0.4
    assert sorted(found.ledger.values()) == pytest.approx(sorted(0.1 * each.share for each in LIST))
    own, *others = found.ledger
    named = {
        own.removeprefix("this bound (seeger; ")[:-1],
        *(n.removeprefix("screened out: ") for n in others),
    }
    assert named == {candidate.name for candidate in LIST}
    assert found.penalty == pytest.approx(math.log(0.1 / found.ledger[own]))
    assert found.bound == bounds.seeger(found.risk, found.kl + found.penalty, found.m, 0.1)


def test_certify_without_a_reserve_is_an_estimate():
    found = gp.certify(clusters(M, 64, 0), reserve=0, **TINY).certificate()
    assert not found.guaranteed
    assert "reserve=0" in found.assumptions[0]


def test_certify_resumes_without_screening_again(tmp_path, monkeypatch):
    data = coin_flips(0)
    options = {"checkpoint": tmp_path / "run.npz", **TINY}
    plain = gp.certify(data, **TINY)
    first = gp.certify(data, **options)
    monkeypatch.setattr(certifying, "estimate_bound", lambda *args: pytest.fail("screened again"))
    assert plain.certificate() == first.certificate() == gp.certify(data, **options).certificate()


@pytest.mark.parametrize("method", ["seeger", "catoni"])
@pytest.mark.parametrize("shape", [(12, 2), (4000, 784), (200_000, 20), (10**8, 3), (9, 0)])
def test_the_list_shares_all_of_delta_and_stays_small_on_large_data(shape, method):
    listed = candidates(*shape, method)
    assert len({candidate.name for candidate in listed}) == len(listed) > 0
    assert sum(candidate.share for candidate in listed) == pytest.approx(1)
    assert all(shape[0] * candidate.model.rows_needed().fraction <= 31_500 for candidate in listed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delta": 0}, "delta"),
        ({"method": "tandem"}, "catoni"),
        ({"reserve": M}, "leaves none"),
        ({"model": gp.Linear()}, "unknown option"),
    ],
)
def test_certify_refuses_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        gp.certify(coin_flips(0), **options)


def test_a_kernel_draws_each_test_value_from_its_conditional():
    X, y = clusters(M, 8, 0)
    probe = clusters(6, 8, 1)[0]
    gamma = 0.15
    repeats = 4000
    post = gp.sample((X, y), 1.0, model=gp.Kernel(gamma=gamma, standardize=False), **TINY)
    gram, cross = (np.exp(-gamma * cdist(X, rows, "sqeuclidean")) for rows in (X, probe))
    weights = np.linalg.solve(gram, cross)
    means = post.scores(X).reshape(-1, M) @ weights
    deviation = np.sqrt(1 - (cross * weights).sum(axis=0))
    exact = ndtr(means / deviation).mean(axis=0)
    seen = (post.predict_gibbs(np.tile(probe, (repeats, 1)), seed=0) > 0).reshape(repeats, -1).mean(axis=0)
    tolerance = 4 * math.sqrt(0.25 / repeats)
    np.testing.assert_allclose(post.predict_proba(probe)[:, 1], exact, atol=1e-8)
    assert np.abs(seen - exact).max() < tolerance
    assert np.abs((means > 0).mean(axis=0) - exact).max() > 2 * tolerance  # the control: no conditional noise


def test_sampling_in_the_span_gives_the_test_risk_of_the_full_space():
    rng = np.random.default_rng(0)
    columns = 400
    lam = 0.3
    y = rng.choice([-1, 1], M + 200)
    X = rng.standard_normal((M + 200, columns)) + 0.25 * y[:, None]
    signed = X * y[:, None]
    post = gp.sample((X[:M], y[:M]), lam, model=gp.Linear(False, False), **{**TINY, "draws": 1000})

    def risks(w):
        return (w @ signed[M:].T <= 0).mean(axis=1)

    # The reference weighs draws from the prior on all 400 dimensions.
    prior = rng.standard_normal((40_000, columns))
    weights = np.exp(-lam * (prior @ signed[:M].T <= 0).sum(axis=1))
    weights = weights / weights.sum()
    values = risks(prior)
    expected = weights @ values
    w = post.draws["w"].reshape(-1, columns)
    variance = weights**2 @ (values - expected) ** 2 + risks(w).var() / (len(w) / 8)
    tolerance = 4 * math.sqrt(variance)
    assert abs(post.evaluate((X[M:], y[M:])).gibbs_risk - expected) < tolerance
    uncompleted = w @ np.linalg.pinv(X[:M]) @ X[:M]
    assert abs(risks(uncompleted).mean() - expected) > 2 * tolerance


@pytest.mark.parametrize("model", [gp.Kernel(), gp.LearnedPrior(gp.Kernel()), gp.Stumps()], ids=repr)
@pytest.mark.parametrize("opposite", [False, True])
def test_duplicate_rows(model, opposite):
    X, y = clusters(M // 2, 64, 0)
    data = np.vstack([X, X]), np.concatenate([y, -y if opposite else y])
    post = gp.sample(data, 1.0, model=model, **TINY)
    risk = post.evaluate(data).gibbs_risk
    assert risk == pytest.approx(0.5, abs=1e-6) if opposite else risk < 0.25
    assert post.certificate().risk < post.certificate().bound <= 1


def test_a_kernel_that_is_not_positive_semi_definite_is_no_prior():
    with pytest.raises(ValueError, match="not positive semi-definite"):
        gp.sample(coin_flips(0), model=gp.Kernel("sigmoid"))
    with pytest.raises(ValueError, match="positive semi-definite"):
        gp.Kernel(gamma=-1)


def test_a_gram_matrix_too_large_for_memory_is_refused_with_a_remedy():
    with pytest.raises(ValueError, match=r"Gram matrix.*features=512"):
        gp.sample(clusters(500_000, 1, 0), model=gp.Kernel(features="exact"))
