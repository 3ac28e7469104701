"""What a sweep returns, what its choices cost, and what it refuses."""

import re

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

import gibbspost as gp
from gibbspost import bounds
from tests.editing import edited
from tests.exact import Arcs, noisy_halfplane
from tests.finite_classes import Thresholds, noisy_threshold, reserve_rows_for_voters

PLANE = gp.Linear(standardize=False, intercept=False)
DATA = noisy_halfplane()
VOTERS = Thresholds(np.linspace(0, 1, 21))
ROWS = noisy_threshold(200, 0)


@pytest.fixture(scope="module")
def swept():
    return gp.sweep(DATA, [1, 0.1, 0, 1, 0.4], model=PLANE)


@pytest.fixture(scope="module")
def exact():
    return gp.sweep(ROWS, [0.1, 0.5, 2], model=VOTERS.model)


def test_unsorted_and_repeated_lams_are_read_off_one_ladder(swept):
    frame = swept.to_frame()
    plain = gp.sweep(DATA, [0.4, 1], model=PLANE)
    assert frame["lam"].tolist() == [1, 0.1, 0, 1, 0.4]
    assert frame.iloc[0].equals(frame.iloc[3].rename(0))
    assert swept.log_z[2] == pytest.approx(0, abs=1e-12)
    np.testing.assert_array_equal(plain.log_z, swept.log_z[[4, 0]])
    np.testing.assert_array_equal(plain.log_z_ti, swept.log_z_ti[[4, 0]])


def test_results_are_floats_whose_shapes_ignore_the_seed(swept):
    other = gp.sweep(DATA, swept.lams, model=PLANE, seed=1)
    assert not np.array_equal(other.log_z, swept.log_z)
    assert set(swept.to_frame().dtypes) == {np.dtype(float)}
    assert set(swept.local_bounds().dtypes) == {np.dtype(float), np.dtype(bool)}
    assert other.to_frame().shape == swept.to_frame().shape
    assert other.local_bounds()[["lam", "beta"]].equals(swept.local_bounds()[["lam", "beta"]])
    assert dict(other.to_arviz().posterior.sizes) == dict(swept.to_arviz().posterior.sizes)


def test_more_temperatures_compile_nothing_more(compilations):
    gp.sweep(DATA, [0.5, 1], model=PLANE)
    compilations.clear()
    gp.sweep(DATA, np.geomspace(0.01, 2, 20), model=PLANE)
    assert compilations == []


@pytest.mark.parametrize(("data", "model"), [(DATA, PLANE), (ROWS, VOTERS.model)], ids=["sampled", "exact"])
def test_the_default_lams_pass_the_best(data, model):
    swept = gp.sweep(data, model=model)
    assert len(swept.lams) == 25
    assert swept.bound[0] > 1.1 * swept.bound.min()
    assert swept.lams[np.argmax(swept.bound < 1.01 * swept.bound.min())] < swept.lams[-1] / 1.3


def test_every_bound_pays_for_the_choice_of_lam(swept):
    found = swept.certificate()
    assert found.guaranteed
    assert found.bound == swept.bound.min() == bounds.seeger(found.risk, found.kl + np.log(5), 48, 0.05)
    assert sum(found.ledger.values()) == pytest.approx(0.05)


def test_posterior_continues_at_its_lam_and_pays_for_it(swept):
    post = swept.posterior(0.4 * (1 + 1e-7), draws=250)
    arcs = Arcs(*DATA)
    assert post.lam == 0.4
    assert post.certificate().penalty == pytest.approx(np.log(5))
    assert post.log_z == swept.log_z[4]
    # At least one draw in five is as good as independent.
    assert post.risk == pytest.approx(arcs.risk(0.4), abs=4 * np.sqrt(arcs.error_variance(0.4) / 200) / 48)
    assert swept.posterior(draws=5).lam == swept.lams[swept.bound.argmin()]
    with pytest.raises(ValueError, match=r"nearest is 0\.4"):
        swept.posterior(0.45)


def test_an_exact_posterior_has_the_sweeps_certificate(exact):
    assert exact.posterior(0.5).certificate().bound == pytest.approx(exact.bound[1])
    assert exact.posterior(0.5).certificate().penalty == exact.certificate().penalty == 0
    assert exact.posterior(0.5).certificate(of="draw").penalty == pytest.approx(np.log(3))


def test_the_local_search_is_paid_for(exact):
    found = exact.local_bound()
    grid = exact.local_bounds()
    lam = found.to_dict()["lam"]
    beta = found.to_dict()["beta"]
    log_z = VOTERS.log_z(ROWS, lam), VOTERS.log_z(ROWS, beta)
    assert found.guaranteed
    assert found.bound == grid["bound"].min()
    assert found.bound == pytest.approx(bounds.local(*log_z, 200, lam, beta, 0.05 / len(grid)))
    assert exact.local_bound(lam=lam, beta=beta).bound == pytest.approx(
        bounds.local(*log_z, 200, lam, beta, 0.05)
    )
    assert exact.local_bound(lam=lam).penalty == pytest.approx(np.log((grid["lam"] == lam).sum()))
    other = gp.sweep(noisy_threshold(200, 1), [7], model=VOTERS.model).local_bounds()
    assert other[["lam", "beta"]].equals(grid[["lam", "beta"]])


def test_a_sampled_local_bound_is_an_estimate_that_pays_for_what_it_did_not_reach(swept):
    found = swept.local_bound()
    grid = swept.local_bounds()
    assert not found.guaranteed
    assert "log Z was sampled" in found.assumptions[0]
    assert (grid["bound"].isna() == (grid["lam"] > 1)).all()
    assert found.penalty == pytest.approx(np.log(len(grid)))
    with pytest.raises(ValueError, match="sweep further"):
        swept.local_bound(lam=2)


def test_reserve_rows_enter_a_local_bound_as_part_of_the_prior(monkeypatch):
    """The prior is the Gibbs posterior of the reserve rows at beta, and Q_lam is just another posterior."""
    reserve_rows_for_voters(monkeypatch)
    swept = gp.sweep(ROWS, [1], model=VOTERS.model, reserve=40)
    certified = swept._record.training.certified
    lam = 0.8
    beta = 0.2
    errors = VOTERS.errors(ROWS, certified)
    prior = softmax(-beta * (VOTERS.errors(ROWS) - errors))
    posterior = VOTERS.weights(ROWS, lam)
    risk = posterior @ errors / 160
    kl = stats.entropy(posterior, prior)
    expected = bounds.local_posterior(risk, kl, np.log(prior @ np.exp(-beta * errors)), 160, lam, beta, 0.05)
    found = swept.local_bound(lam=lam, beta=beta)
    assert (found.m, found.guaranteed) == (160, True)
    assert found.bound == pytest.approx(expected)


@pytest.mark.parametrize("lams", [[0.1, -1], [np.nan], [np.inf], [], [[1, 2]], ["1"], "auto"])
def test_bad_lams_are_refused(lams):
    with pytest.raises(ValueError, match="lams"):
        gp.sweep(DATA, lams)


@pytest.mark.parametrize("beta", [-0.1, 0.49, 2])
def test_a_beta_outside_its_region_is_told_the_region(exact, beta):
    with pytest.raises(ValueError, match=r"ln\(2 - exp\(-lam\)\), which is \[0, 0\.4899\)"):
        exact.local_bound(lam=1, beta=beta)


def test_the_particles_that_a_sweep_certifies_can_be_had(swept):
    best = swept.certificate()
    assert f"global: particles(lam={best.to_dict()['lam']:.7g})" in str(swept)
    # Nothing is reserved, so the risk that the bound starts from is the risk on these rows.
    assert swept.particles().evaluate(DATA).gibbs_risk == pytest.approx(best.risk, abs=1e-9)
    assert swept.particles(0.1).evaluate(DATA).gibbs_risk == pytest.approx(swept.risk[1], abs=1e-6)
    with pytest.raises(ValueError, match="cannot be rebuilt"):
        edited(swept, seed=swept._record.seed.child(1)).particles(0.4)


@pytest.mark.parametrize("name", ["exact", "swept"])
def test_the_printed_local_bound_names_a_posterior_that_can_be_had(name, request):
    sweep = request.getfixturevalue(name)
    local = sweep.local_bound()
    text = " ".join(str(sweep).split())
    printed = float(re.search(r"local: posterior\(lam=(.+?)\)", text)[1])
    post = sweep.posterior(printed, draws=250)
    assert post.lam == local.to_dict()["lam"]
    assert post.lam not in sweep.lams
    if name == "exact":
        assert post.risk == pytest.approx(local.risk)
    else:
        arcs = Arcs(*DATA)
        error = np.sqrt(arcs.error_variance(post.lam) / 200) / 48
        assert post.risk == pytest.approx(arcs.risk(post.lam), abs=4 * error)
    for shown in (text, str(post)):
        assert "Each bound spends the whole of delta" in shown


def test_a_frame_takes_another_delta_and_theorem(swept):
    assert "guaranteed" not in swept.to_frame()
    np.testing.assert_array_equal(swept.to_frame(method="seeger")["bound"], swept.bound)
    frame = swept.to_frame(delta=0.01, method="mcallester")
    best = swept.bound.argmin()
    assert frame["bound"][best] == swept.certificate(0.01, method="mcallester").bound > swept.bound[best]
    assert frame["guaranteed"].all()


@pytest.mark.parametrize("loss", ["zero_one", gp.Loss("hinge", value_range=(0, 2))], ids=str)
def test_a_users_bound_gets_what_the_built_in_ones_get(loss):
    swept = gp.sweep(DATA, [0.1, 0.4], loss=loss, chains=2)
    own = swept.to_frame(delta=0.2, method=bounds.seeger)
    np.testing.assert_allclose(own["bound"], swept.to_frame(delta=0.2)["bound"])
    assert not own["guaranteed"].any()
    with pytest.raises(ValueError, match="must return one number"):
        swept.to_frame(method=lambda risk, kl, m, delta: None)


def test_a_local_bound_takes_eta(exact):
    log_z = [VOTERS.log_z(ROWS, at) for at in (0.5, 0.1)]
    found = exact.local_bound(lam=0.5, beta=0.1, eta=0.4)
    assert found.bound == pytest.approx(bounds.local(*log_z, 200, 0.5, 0.1, 0.05, eta=0.4))
    assert found.bound < exact.local_bound(lam=0.5, beta=0.1).bound
    searched = exact.local_bound(eta=3)
    assert (searched.to_dict()["eta"], searched.penalty) == (3, exact.local_bound().penalty)
    with pytest.raises(ValueError, match=r"exp\(eta\) - 1"):
        exact.local_bound(lam=0.5, beta=0.1, eta=3)


def test_integration_that_cannot_work_is_not_called_agreement():
    import numpyro
    import numpyro.distributions as dist

    model = gp.Model(lambda: numpyro.sample("s", dist.HalfNormal(1.0)), lambda s, X: s[None])
    loss = gp.Loss(lambda s, y: -dist.Normal(0.0, s).log_prob(y), task="regression")
    swept = gp.sweep((None, np.random.default_rng(0).normal(size=20)), [1.0], model=model, loss=loss)
    assert abs(swept.log_z[0] - swept.log_z_ti[0]) > 5
    assert "integration" in " ".join(swept.diagnostics.problems) and "log Z agree" not in str(swept)
