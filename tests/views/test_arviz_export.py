"""What `to_arviz` holds besides the draws."""

import numpy as np
import pytest

import gibbspost as gp
from tests.exact import noisy_halfplane

PLANE = gp.Linear(standardize=False, intercept=False)
DATA = noisy_halfplane()


@pytest.mark.parametrize("sampler", ["nuts", "hmc", "exact_hmc"])
def test_the_energy_is_a_hamiltonian(sampler):
    import arviz as az

    post = gp.sample(DATA, 0.5, model=PLANE, sampler=sampler)
    tree = post.to_arviz()
    assert set(tree.sample_stats.data_vars) == {"risk", "acceptance_rate", "n_steps", "diverging", "energy"}
    potential = 0.5 * 48 * tree.sample_stats["risk"].to_numpy() + 0.5 * (post.draws["w"] ** 2).sum(axis=2)
    kinetic = tree.sample_stats["energy"].to_numpy() - potential
    # In the plane it is a standard exponential, whatever the potential.
    assert kinetic.min() > -1e-4
    assert (kinetic.mean(), kinetic.std()) == pytest.approx((1, 1), abs=0.1)
    assert abs(np.corrcoef(kinetic.ravel(), potential.ravel())[0, 1]) < 0.1
    assert az.bfmi(tree) is not None


def test_a_sampler_without_momentum_has_no_energy():
    post = gp.sample(noisy_halfplane(5000), 0.02, model=PLANE, draws=50)
    assert post._record.sampling.sampler == "smoothed_walk"
    assert set(post.to_arviz().sample_stats.data_vars) == {"risk", "acceptance_rate", "n_steps", "diverging"}


def test_a_regression_has_its_coefficients_in_the_users_units(tmp_path):
    X = 50 + 10 * DATA[0]
    post = gp.sample((X, 3 * X[:, 0] + DATA[1]), 0.5, loss="squared", chains=2, draws=50)
    post.save(tmp_path / "post.nc")
    for each in (post, gp.load(tmp_path / "post.nc")):
        exported = each.to_arviz().posterior
        np.testing.assert_allclose(exported["coefficients"].mean(("chain", "draw")), post.summary()["mean"])
        np.testing.assert_array_equal(exported["w"], post.draws["w"])
    assert post.summary()["mean"].iloc[0] == pytest.approx(3, abs=0.1)
