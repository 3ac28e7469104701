"""The bounds on a draw, a class and a vote's costs, each worked out again by hand."""

import numpy as np
import pytest
from scipy import special

import gibbspost as gp
from gibbspost import bounds
from gibbspost.data import permutation
from gibbspost.records import assembly

pytestmark = pytest.mark.usefixtures("split_by_place")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 2))
Y = (X[:, 0] + 0.2 * RNG.normal(size=400) > 0.5).astype(int)
PLAIN = gp.Linear(standardize=False, intercept=False)
RUN = {"chains": 3, "particles": 8, "draws": 5, "progress": False}
CUTS = gp.Voters([lambda X, at=at: X[:, 0] > at for at in np.linspace(0.2, 0.8, 5)])


def test_a_run_picks_the_last_draw_of_a_chain_by_the_chains_own_zhat(monkeypatch):
    asked = []
    monkeypatch.setattr(assembly, "pick_chain", lambda log_z, rng: asked.append(log_z) or 1)
    post = gp.sample((X, Y), 1.0, model=PLAIN, moves=0, **RUN)
    np.testing.assert_allclose(special.softmax(asked[0]), special.softmax(post.chain_log_z))
    assert np.ptp(post.chain_log_z) > 0.1
    assert (post.predict_draw(X) == (post.scores(X)[1, -1] > 0)).all()


@pytest.mark.parametrize("label", [0, 1])
def test_the_vote_on_one_class_uses_the_pairs_of_that_class(label):
    post = gp.sample((X, Y), 0.05, model=CUTS)
    erring = post.predict_proba(X[label == Y])[:, 1 - label]
    found = post.certificate(of="vote", method="tandem", given=label)
    assert found.bound == pytest.approx(bounds.tandem((erring**2).mean(), post.kl, len(erring), 0.05))
    assert found.bound < 1


@pytest.mark.parametrize("least", [-2, 0, 2])
def test_a_votes_cost_doubles_only_the_excess_over_the_least_cost(least):
    post = gp.sample((X, Y), 0.5, model=CUTS)
    loss = gp.Loss.costs(np.array([[0, 1], [3, 0]]) + least)
    gibbs, vote = (post.certificate(of=of, loss=loss).bound for of in ("gibbs", "vote"))
    assert vote == pytest.approx(least + 2 * (gibbs - least))


@pytest.mark.parametrize("asked", [{}, {"given": 1}, {"given": 0, "of": "draw"}], ids=str)
def test_c_is_the_same_whatever_the_certified_rows_show(asked):
    noisy = X.copy()
    certified = permutation(400, 0)[200:]
    noisy[certified] = RNG.normal(size=(200, 2))
    clean, spoiled = (
        gp.sample((rows, Y), 0.0, model=gp.LearnedPrior(PLAIN), **RUN).certificate(method="catoni", **asked)
        for rows in (X, noisy)
    )
    assert spoiled.risk > clean.risk + 0.1
    assert clean.to_dict()["c"] == spoiled.to_dict()["c"]
