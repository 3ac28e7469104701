"""Draws and log Z against answers that are known exactly."""

from itertools import permutations

import numpy as np
import pytest
from scipy import special, stats

import gibbspost as gp
from gibbspost.sampling.pilot import driver
from gibbspost.sampling.runtime import workers
from tests.exact import Arcs, angle_of, noisy_halfplane, on_circle
from tests.sampling.support import (
    LIMIT,
    PLAIN,
    THOROUGH,
    TINY,
    arc_misfit,
    assert_matches_arcs,
    assert_same_run,
    chain_misfit,
    thorough,
    tiny,
    z_misfit,
)

DATA = noisy_halfplane()
ARCS = Arcs(*DATA)


def test_the_sum_over_arcs_agrees_with_a_plain_grid():
    errors = ARCS.errors_of(on_circle(np.linspace(0, 2 * np.pi, 200_000, endpoint=False)))
    weights = np.exp(-0.7 * errors)
    assert ARCS.log_z(0.7) == pytest.approx(np.log(weights.mean()), abs=1e-3)
    assert ARCS.risk(0.7) == pytest.approx(np.average(errors, weights=weights) / 48, abs=1e-4)


@pytest.mark.parametrize(
    ("sampler", "lam"),
    [("exact_hmc", 0.2), ("exact_hmc", 3.0), ("nuts", 0.2), ("nuts", 3.0), ("hmc", 1.0), ("slice", 1.0)],
)
def test_the_zero_one_posterior(sampler, lam):
    post = thorough(DATA, lam, sampler=sampler)
    assert_matches_arcs(post, ARCS)
    assert post.risk == pytest.approx(ARCS.errors_of(post.draws["w"]).mean() / 48, abs=1e-5)
    assert post.kl == pytest.approx(ARCS.kl(lam), abs=0.2)
    assert f"{sampler}, 24 chains" in str(post)


def test_a_sampler_whose_value_is_smoothed_too_is_caught():
    # Under a prior this wide, the probit loss is the 0-1 step smoothed over about a fifth of a radian.
    post = thorough(DATA, 1.0, loss="probit", model=gp.Linear(False, False, prior_scale=4))
    assert arc_misfit(post.draws["w"], ARCS, 1.0) > LIMIT
    assert z_misfit(post, ARCS.log_z(1.0)) > LIMIT


def test_two_modes_get_their_weights():
    # Each pair of rows is right together only inside a narrow wedge, and costs one error anywhere else.
    wedges = np.repeat([0.5, 3.0], [13, 11]) + np.linspace(-0.02, 0.02, 24)
    rows = on_circle(np.concatenate([wedges + np.pi / 2 - 0.3, wedges - np.pi / 2 + 0.3]))
    y = np.resize([1, -1], 48)
    X = rows * y[:, None]
    lam = 0.4
    arcs = Arcs(X, y)
    first, gap, second = np.diff(arcs.cdf(lam, [0.15, 0.9, 2.6, 3.4]))
    assert min(first, second) > 0.25
    assert gap < 0.02
    post = thorough((X, y), lam)
    assert_matches_arcs(post, arcs)
    assert chain_misfit(np.abs(angle_of(post.draws["w"]) - 3) < 0.4, second) < LIMIT


def test_lam_zero_gives_the_prior():
    post = thorough(DATA, 0)
    assert (post.log_z, post.kl, post.certificate().kl) == (0, 0, 0)
    assert_matches_arcs(post, ARCS)


def grid_posterior(loss, lam, mean=(0.0, 0.0), scale=1.0):
    """(points, their posterior weights, log Z) under a Gaussian prior, for a loss of the unit margins."""
    axis = np.linspace(-7, 7, 400)
    z = np.stack(np.meshgrid(axis, axis + 0.013), axis=-1).reshape(-1, 2)
    w = mean + scale * z
    rows = ARCS.rows / np.linalg.norm(ARCS.rows, axis=1, keepdims=True)
    mass = stats.norm.pdf(z).prod(axis=1) * np.exp(-lam * loss(w @ rows.T).sum(axis=1))
    return w, mass / mass.sum(), np.log(mass.sum() * (axis[1] - axis[0]) ** 2)


def assert_matches_grid(post, w, weights, log_z):
    assert chain_misfit(post.draws["w"], weights @ w) < LIMIT
    assert chain_misfit(post.draws["w"] ** 2, weights @ w**2) < LIMIT
    assert z_misfit(post, log_z) < LIMIT


def test_the_probit_posterior():
    post = thorough(DATA, 1.0, loss="probit")
    assert_matches_grid(post, *grid_posterior(lambda margin: special.ndtr(-margin), 1.0))
    assert post.certificate().risk == pytest.approx(post.risk, abs=1e-5)
    assert post.evaluate(DATA).gibbs_risk == pytest.approx(post.risk, abs=1e-5)


@pytest.mark.parametrize("sampler", ["exact_hmc", "nuts"])
def test_a_prior_off_the_origin_keeps_its_radius(sampler):
    model = gp.Linear(False, False, prior_mean=(0.5, 1.5), prior_scale=0.7)
    exact = grid_posterior(lambda margin: margin <= 0, 0.5, (0.5, 1.5), 0.7)
    assert_matches_grid(thorough(DATA, 0.5, model=model, sampler=sampler), *exact)


@pytest.mark.parametrize("sampler", ["exact_hmc", "nuts"])
def test_the_multiclass_zero_one_posterior(sampler):
    # With one feature, the class of the largest weight is named for x > 0 and that of the least for x < 0.
    rng = np.random.default_rng(0)
    x = rng.standard_normal(48)
    y = np.where(rng.random(48) < 0.6, rng.integers(3, size=48), np.where(x > 0, 2, 0))
    orders = np.array(list(permutations(range(3))))
    errors = (np.where(x > 0, orders[:, -1:], orders[:, :1]) != y).sum(axis=1)
    mass = np.exp(-0.15 * errors) / 6
    post = thorough((x[:, None], np.array(["a", "b", "c"])[y]), 0.15, sampler=sampler)
    drawn = (np.argsort(post.draws["w"][:, :, 0])[:, :, None] == orders).all(axis=-1)
    assert chain_misfit(drawn, mass / mass.sum()) < LIMIT
    assert z_misfit(post, np.log(mass.sum())) < LIMIT
    assert post.certificate().risk == pytest.approx(drawn.mean(axis=(0, 1)) @ errors / 48)
    np.testing.assert_allclose(post.predict_proba([[1.0]])[0], np.bincount(orders[:, -1], drawn.mean((0, 1))))
    assert post.predict([[1.0], [-1.0]]).tolist() == ["c", "a"]
    assert post.scores([[1.0]]).shape == (24, 250, 1, 3)
    assert "c_bound" not in post.certificate(of="vote").to_dict()["candidates"]
    assert list(post.summary().index) == ["w[x0, a]", "w[x0, b]", "w[x0, c]"]
    assert post.evaluate(([[0.0]], ["a"])).gibbs_risk == pytest.approx(1)  # Three classes tie.


@pytest.mark.parametrize("sampler", ["auto", "nuts"])
def test_rows_in_several_blocks(sampler):
    data = noisy_halfplane(m=2100)
    assert_matches_arcs(thorough(data, 0.02, draws=60, sampler=sampler), Arcs(*data))


def test_the_localized_prior_is_the_posterior_at_beta():
    post = gp.localized_prior(DATA, 0.1, model=PLAIN, **TINY)
    assert post.lam == 0.1
    assert_same_run(post, tiny(DATA, 0.1))


def test_chains_batched_as_on_an_accelerator(monkeypatch):
    monkeypatch.setattr(workers, "batches_chains", lambda device: True)
    monkeypatch.setattr(driver, "on_accelerator", lambda: True)
    assert len(workers.local_groups(THOROUGH["chains"])) == 1
    post = thorough(DATA, 1.0)
    assert_matches_arcs(post, ARCS)
    assert "nuts, 24 chains" in str(post)
