"""Extreme and degenerate inputs get a bound that is no lower than the right one, or a clear error."""

from dataclasses import replace

import numpy as np
import pytest

import gibbspost as gp
from gibbspost.data import permutation
from gibbspost.results.base import record_of

pytestmark = pytest.mark.usefixtures("split_by_place")

RNG = np.random.default_rng(0)
X = RNG.standard_normal((60, 2))
Y = ((X[:, 0] > 0) ^ (RNG.random(60) < 0.15)).astype(int)
PLAIN = gp.Linear(standardize=False, intercept=False)
RUN = {"chains": 2, "draws": 5, "particles": 64, "progress": False}
# Two of the eight are the best, so the coldest posterior has a KL of ln 4.
CUTS = gp.Voters([lambda X, at=at: (X[:, 0] > at).astype(int) for at in (0, 0, 1, 2, 3, 4, 5, 6)])


@pytest.mark.parametrize("of", ["gibbs", "draw"])
def test_a_stored_run_whose_khat_was_rounded_away_is_charged_for_it(of):
    post = gp.sample((X, Y), 50.0, model=PLAIN, **RUN)
    frozen = replace(record_of(post), lam=1e17, chain_log_z=np.full(2, -7e17))
    assert 4 < post.certificate(of=of).kl < 5 < frozen.certificate(of=of).kl


def test_an_exact_sum_keeps_its_kl_at_any_lam():
    assert gp.sample((X, Y), 1e100, model=CUTS).certificate().kl == pytest.approx(np.log(4))


def test_certify_passes_over_a_prior_whose_certified_rows_have_no_weight():
    weights = np.isin(np.arange(60), permutation(60, 0)[:12])
    post = gp.certify((X, Y), sample_weight=weights, **RUN)
    assert post.certificate().m == 50
    assert "zero in all of its certified rows" in " ".join(repr(post).split())


@pytest.mark.parametrize("model", [gp.Kernel(gamma=4.0), gp.LearnedPrior(gp.Kernel(gamma=4.0))], ids=repr)
@pytest.mark.parametrize("classes", [2, 3])
def test_a_kernel_with_a_score_for_each_class_draws_as_predict_proba_says(model, classes):
    data = (X, np.arange(60) % classes)
    loss = gp.Loss("zero_one", task="multiclass")
    post = gp.sample(data, 0.0, model=model, loss=loss, **{**RUN, "particles": 8, "moves": 0})
    far = np.full((3000, 2), [3.0, -3.0])
    shares = np.bincount(post.predict_gibbs(far, seed=0), minlength=classes) / len(far)
    np.testing.assert_allclose(shares, post.predict_proba(far[:1])[0], atol=0.04)
    assert post.certificate(of="draw").guaranteed
    with pytest.raises(ValueError, match=r"one for each class.*Kernel\(features=512\)"):
        gp.sample(data, 0.0, model=gp.Kernel(features="exact"), loss=loss)


def test_holdout_names_the_classes_that_it_reads_from_the_rows():
    found = gp.holdout(
        lambda X: np.where(X[:, 0] > 0, 1, 2), (X, 0 * Y + 1), loss=gp.Loss.costs([[0, 1], [5, 0]])
    )
    assert "in this order: 1, 2" in " ".join(str(found).split())
