"""`calibrate`, on one shape of data so that the sampler is compiled once."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import gibbspost as gp
from gibbspost.calibration import pool
from gibbspost.calibration import search as calibrating
from gibbspost.models.losses.ranking import misranked_under

ROWS = 320
NOISE = 3.0
OPTIONS = {"model": gp.Linear(prior_scale=10), "loss": "squared", "chains": 2, "draws": 50, "progress": False}


def gaussian_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROWS, 3))
    return X, X @ [2.0, -1.0, 0.0] + 1 + NOISE * rng.normal(size=ROWS)


@pytest.fixture(scope="module")
def calibrated():
    return gp.calibrate(gaussian_rows(0), **OPTIONS)


def test_finds_the_temperature_of_the_gaussian_likelihood(calibrated):
    exact = 1 / (2 * NOISE**2)
    assert 1 / 1.5 < calibrated.lam / exact < 1.5
    assert calibrated.coverage == pytest.approx(0.95, abs=0.008)


def test_search_recovers_from_a_poor_start(monkeypatch):
    exact = 1 / (2 * NOISE**2)
    monkeypatch.setattr(calibrating, "_first_guess", lambda problem: 20 * exact)
    assert 1 / 1.5 < gp.calibrate(gaussian_rows(0), **OPTIONS).lam / exact < 1.5


def test_summary_is_calibrated_only_at_the_level_that_was_searched(calibrated):
    assert "95% intervals, calibrated" in str(calibrated.summary())
    assert "50% intervals, not calibrated" in str(calibrated.summary(0.5))
    assert "of 200 bootstrap samples" in str(calibrated)
    plain = gp.sample(gaussian_rows(0), calibrated.lam, **OPTIONS)
    assert "95% intervals, not calibrated" in str(plain.summary())
    assert plain.coverage is None


def test_says_so_when_the_search_does_not_converge(monkeypatch):
    monkeypatch.setattr(calibrating, "_first_guess", lambda problem: 10.0)
    monkeypatch.setattr(calibrating, "MAX_ROUNDS", 1)
    with pytest.warns(UserWarning, match="did not converge") as caught:
        post = gp.calibrate(gaussian_rows(0), bootstraps=10, **OPTIONS)
    assert caught[0].filename == __file__
    assert post.coverage < 0.5
    assert str(post).startswith("NOT CALIBRATED")
    assert not post.summary().attrs["calibrated"]


def test_bootstraps_compile_nothing_that_sample_has_not(compilations):
    gp.sample(gaussian_rows(1), 0.05, **OPTIONS)
    compilations.clear()
    gp.calibrate(gaussian_rows(2), bootstraps=13, **OPTIONS)
    assert compilations == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "zero_one"}, "refuses the 0-1 loss"),
        ({"loss": "hinge", "parameters": ["w[size]"]}, r"the parameters are 'w\[x0\]'"),
        ({"loss": "hinge", "parameters": []}, "takes names"),
        ({"loss": "hinge", "level": 1.0}, "level"),
        ({"loss": "hinge", "bootstraps": 1}, "bootstraps"),
        ({"loss": "hinge", "lam": 1.0}, "unknown option 'lam'"),
        ({"loss": "probit", "model": gp.Voters([lambda X: X[:, 0] > 0])}, "Voters"),
    ],
)
def test_refuses_bad_input_before_compiling(options, message, compilations):
    X, y = gaussian_rows(0)
    with pytest.raises(ValueError, match=message):
        gp.calibrate((X, y > 0), **options)
    assert compilations == []


def with_a_factor():
    """Two levels make it as wide as `gaussian_rows`."""
    X, y = gaussian_rows(0)
    return pd.DataFrame({"x": X[:, 0], "kind": np.where(X[:, 2] > 0, "b", "a")}), y + X[:, 1] + 4 * (
        X[:, 2] > 0
    )


def test_a_full_set_of_dummies_does_not_hide_the_slope(tmp_path):
    post = gp.calibrate(with_a_factor(), **OPTIONS)
    post.save(tmp_path / "post.nc")
    summary = gp.load(tmp_path / "post.nc").summary()
    assert 1 / 1.5 < post.lam * 2 * NOISE**2 < 1.5
    assert summary["coverage"].tolist() == [pytest.approx(0.95, abs=0.008), 1, 1, 1]
    assert summary["calibrated"].tolist() == [True, False, False, False] and not summary.attrs["calibrated"]
    assert all("drop_first=True" in text for text in (str(summary), summary.round(1).to_string(), str(post)))
    with pytest.raises(ValueError, match=r"do not identify 'w\[kind=a\]'"):
        gp.calibrate(with_a_factor(), parameters="w[kind=a]", **OPTIONS)


def test_dummies_that_the_user_made_do_not_hide_it_either():
    X, y = with_a_factor()
    post = gp.calibrate((pd.get_dummies(X, dtype=float), y), **OPTIONS)
    assert post.summary()["calibrated"].tolist() == [True, False, False, False]


def test_with_dummies_alone_the_fitted_values_set_lam():
    X, y = gaussian_rows(0)
    kinds = pd.DataFrame({"kind": np.array(["a", "b", "c"])[np.arange(ROWS) % 3]})
    with pytest.warns(UserWarning, match="fitted values"):
        post = gp.calibrate((kinds, y - X @ [2.0, -1.0, 0.0]), **OPTIONS)
    assert 1 / 1.5 < post.lam * 2 * NOISE**2 < 1.5
    assert not post.summary()["calibrated"].any()


def test_drop_first_gives_the_differences_of_least_squares():
    X, y = with_a_factor()
    X["other"] = gaussian_rows(1)[0][:, 0]
    model = gp.Linear(prior_scale=10, drop_first=True)
    summary = gp.sample((X, y), 50.0, **OPTIONS | {"model": model}).summary()
    design = np.column_stack([X["x"], X["kind"] == "b", X["other"], np.ones(ROWS)])
    assert list(summary.index) == ["w[x]", "w[kind=b]", "w[other]", "w[intercept]"]
    np.testing.assert_allclose(summary["mean"], np.linalg.lstsq(design, y)[0], atol=0.01)
    assert "drop_first" not in str(summary)


def test_a_named_parameter_covers_and_the_others_are_not_flattered():
    X, _ = gaussian_rows(0)
    y = X[:, 0] ** 2 * np.random.default_rng(1).normal(size=ROWS)  # Its slope varies 5 times as much.
    summary = gp.calibrate((X, y), parameters=["w[x1]"], **OPTIONS).summary()
    assert summary.loc["w[x1]", "coverage"] == pytest.approx(0.95, abs=0.008)
    assert summary.loc["w[x0]", "coverage"] < 0.85 and not summary.loc["w[x0]", "calibrated"]


@pytest.mark.parametrize("reweighted", [True, False])
def test_groups_are_resampled_whole_and_rows_keep_their_weights(reweighted, monkeypatch):
    """Four copies of a row are one example, with the lam of one row. Apart, they would give 4 times it."""
    monkeypatch.setattr(pool, "suits", lambda *sizes: reweighted)
    X, y = (np.repeat(values[:80], 4, axis=0) for values in gaussian_rows(0))
    residuals = y - np.c_[X, np.ones(ROWS)] @ np.linalg.lstsq(np.c_[X, np.ones(ROWS)], y)[0]
    weights = np.full(ROWS, 10.0)
    y[:4] = 1000
    weights[:4] = 0
    post = gp.calibrate((X, y), groups=np.arange(ROWS) // 4, sample_weight=weights, bootstraps=100, **OPTIONS)
    assert 1 / 1.5 < 10 * post.lam * 2 * residuals.var() < 1.5


def threshold_prior():
    return numpyro.sample("threshold", dist.Normal(numpyro.sample("centre", dist.Normal(0.0, 1.0)), 1.0))


def test_a_threshold_is_calibrated_without_its_hyperparameter():
    X, y = gaussian_rows(0)
    data = (X[:, :1], y > 2)
    options = OPTIONS | {"loss": "zero_one"}
    post = gp.calibrate(data, **options | {"model": gp.Model(threshold_prior, lambda t, X: X[:, 0] - t)})
    summary = post.summary()
    assert summary.loc["threshold", "coverage"] == post.coverage == pytest.approx(0.95, abs=0.008)
    assert summary["calibrated"].to_dict() == {"centre": False, "threshold": True}
    with pytest.raises(ValueError, match="refuses the 0-1 loss"):
        gp.calibrate(data, **options | {"model": gp.Model(threshold_prior, lambda t, X: t * X[:, 0])})


def test_one_sort_ranks_under_many_weights():
    rng = np.random.default_rng(0)
    scores = rng.integers(4, size=(5, 12)).astype(float)
    y = np.arange(12) % 2
    weights = rng.integers(3, size=(6, 12))
    pairs = (weights * y)[:, :, None] * (weights * (1 - y))[:, None, :]
    wrong = np.einsum("sij,nij->sn", pairs, scores[:, :, None] <= scores[:, None, :])
    np.testing.assert_allclose(misranked_under(weights, scores, y), wrong / pairs.sum(axis=(1, 2))[:, None])


def test_a_ranking_is_calibrated_on_its_direction():
    X, y = (values[:96] for values in gaussian_rows(0))
    post = gp.calibrate((X, y > 1), bootstraps=20, **OPTIONS | {"loss": "auc"})
    slopes = post.summary().loc[["direction[x0]", "direction[x1]", "direction[x2]"]]
    truth = np.array([2, -1, 0]) / np.sqrt(5)
    assert ((slopes["lower"] < truth) & (truth < slopes["upper"])).all()
    assert slopes["calibrated"].any() and not post.summary()["calibrated"].iloc[:4].any()
