import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from sklearn.svm import SVC

import gibbspost as gp
from gibbspost import bounds
from gibbspost.data import permutation

pytestmark = pytest.mark.usefixtures("split_by_place")

matplotlib.use("agg")

ROWS = ["gibbs", "pbgd1", "pbgd2", "pbgd3", "gibbs_learned_prior", "svm", "holdout"]
TINY = {"chains": 2, "draws": 40, "particles": 32}
PLANE = gp.Linear(standardize=False, intercept=False)
LAM = 0.7


def plane(count, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((count, 2))
    return X, np.where(X @ [1, 0.5] + 0.4 * rng.standard_normal(count) > 0, 1, -1)


TRAIN = plane(48, 0)
TEST = plane(500, 1)


def exact_log_z_and_price(w):
    """log Z(LAM) and KL(N(w, I) || Q_LAM), by quadrature over the direction, which alone sets the errors."""
    angles = np.linspace(0, 2 * np.pi, 50_000, endpoint=False)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    errors = (directions @ TRAIN[0].T * TRAIN[1] <= 0).sum(axis=1)
    log_z = np.log(np.exp(-LAM * errors).mean())
    along = directions @ w
    # The density of the direction of N(w, I), relative to the uniform one.
    density = np.exp(-w @ w / 2) * (1 + np.sqrt(2 * np.pi) * along * np.exp(along**2 / 2) * ndtr(along))
    return log_z, w @ w / 2 + LAM * np.mean(density * errors) + log_z


@pytest.fixture(scope="module")
def comparison():
    learners = [gp.MinCq(), gp.MinCq(random_state=9), gp.KLVote(), gp.PBSC()]
    options = {"lam": LAM, "delta": 0.1, "split_seed": 3, **TINY}
    return gp.compare(TRAIN, test=TEST, model=PLANE, learners=learners, **options)


@pytest.mark.parametrize("options", [{"variant": 1}, {"variant": 3, "C": LAM}, {"variant": 3, "C": 50}])
def test_no_gaussian_has_a_lower_free_energy_than_the_gibbs_posterior(options):
    learner = gp.PBGD(model=PLANE, **options).fit(*TRAIN)
    log_z, price = exact_log_z_and_price(learner.coef_)
    free_energy = LAM * 48 * learner.risk_ + learner.kl_
    assert free_energy > -log_z
    assert free_energy + log_z == pytest.approx(price, abs=0.02)


def test_the_price_is_the_divergence_up_to_the_error_of_log_z(comparison):
    prices = comparison.to_frame()["price"].dropna()
    assert list(prices.index) == ["pbgd1", "pbgd3", "svm"]
    assert prices.idxmin() == "pbgd3"
    for name, price in prices.items():
        log_z, exact = exact_log_z_and_price(comparison[name].coef_)
        assert price - exact == pytest.approx(comparison["gibbs"].log_z - log_z, abs=0.02)


def test_the_frame_reports_the_fitted_objects(comparison):
    frame = comparison.to_frame()
    assert list(frame.index) == list(comparison) == [*ROWS, "mincq", "mincq_2", "klvote", "pbsc"]
    assert list(frame["bound_of"]) == ["gibbs"] * 6 + ["classifier"] + ["vote"] * 4
    assert frame["guaranteed"].all()
    for name, row in frame.iterrows():
        found = comparison[name].certificate(0.1)
        assert row["bound"] == found.bound
        assert found.to_dict()["split_seed"] == 3
        assert row["test_gibbs_risk"] == comparison[name].evaluate(TEST).gibbs_risk
        for part, (X, y) in {"train": TRAIN, "test": TEST}.items():
            assert row[f"{part}_vote_risk"] == pytest.approx(
                np.mean(comparison[name].predict(X) != y), abs=0.02
            )
    assert frame.loc["gibbs", "bound"] < frame.loc["pbgd1", "bound"] < frame.loc["svm", "bound"] + 1e-3
    with pytest.raises(KeyError, match="the rows are gibbs"):
        comparison["adaboost"]


def test_the_svm_bound_is_that_of_its_gaussian(comparison):
    w = comparison["svm"].coef_
    X, y = TRAIN
    risk = ndtr(-y * (X @ w) / np.linalg.norm(X, axis=1)).mean()
    assert comparison["svm"].certificate().bound == pytest.approx(bounds.seeger(risk, w @ w / 2, 48, 0.05))


def test_the_holdout_row_is_scored_on_the_half_that_it_did_not_see(comparison):
    X, y = (part[permutation(48, 3)[24:]] for part in TRAIN)
    errors = int((comparison["holdout"].predict(X) != y).sum())
    assert comparison.to_frame().loc["holdout", "bound"] == bounds.binomial(errors, 24, 0.1)


def test_a_leak_is_marked_in_the_frame_the_text_and_the_plot():
    leaky = gp.compare(TRAIN, model=gp.Linear(intercept=False), reserve=0, lam=LAM, **TINY)
    frame = leaky.to_frame()
    assert list(frame.index[frame["guaranteed"]]) == ["pbgd2", "gibbs_learned_prior", "holdout"]
    assert frame["test_gibbs_risk"].isna().all()
    assert "Not guaranteed (gibbs, pbgd1, pbgd3, svm)" in str(leaky)
    figure = leaky.plot()
    bars = figure.axes[0].patches
    assert sorted(bar.get_width() for bar in bars if bar.get_hatch()) == sorted(
        frame["bound"][~frame["guaranteed"]]
    )
    assert len(bars) == 7
    matplotlib.pyplot.close(figure)


def test_files_frames_and_checkpoints_give_the_same_table(tmp_path):
    def table(X, y):
        return pd.DataFrame({"a": X[:, 0], "same": 1.0, "b": X[:, 1], "label": np.where(y > 0, "up", "down")})

    train = table(*TRAIN)
    test = table(*TEST)
    train.to_csv(tmp_path / "train.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)
    options = {"target": "label", "model": gp.Linear(False, False, columns=["a", "b"]), "lam": LAM, **TINY}
    saved = {"checkpoint": tmp_path / "run.npz", **options}
    frames = [
        gp.compare(train, test=test[["label", "b", "a", "same"]], **options),
        gp.compare(tmp_path / "train.csv", test=tmp_path / "test.csv", **saved),
        gp.compare(tmp_path / "train.csv", test=tmp_path / "test.csv", **saved),
    ]
    first, *others = (each.to_frame().drop(columns="seconds") for each in frames)
    assert first["test_vote_risk"].max() < 0.3
    for other in others:
        pd.testing.assert_frame_equal(first, other)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": (TRAIN[0], np.arange(48) % 3)}, "two classes"),
        ({"model": gp.MLP(3)}, "Linear, Kernel or Stumps"),
        ({"model": gp.Kernel("sigmoid")}, "not positive semi-definite"),
        ({"test": (np.ones((4, 3)), [1] * 4)}, "3 columns"),
        ({"test": (np.ones((4, 2)), [7] * 4)}, "Unknown label"),
        ({"learners": gp.MinCq()}, "must be a list"),
        ({"learners": [SVC()]}, "use holdout"),
        ({"learners": {"svm": gp.MinCq()}}, "name must be"),
        ({"learners": [gp.MinCq(mu=5)]}, "mu"),
        ({"delta": 2}, "delta"),
        ({"lam": -1}, "lam"),
        ({"loss": "hinge"}, "unknown option"),
    ],
)
def test_bad_input_is_refused_before_sampling(monkeypatch, options, message):
    monkeypatch.setattr("gibbspost.api.compare.sample_problem", lambda *args: pytest.fail("sampled"))
    with pytest.raises(ValueError, match=message):
        gp.compare(**{"data": TRAIN, **options})


def test_curves_are_like_for_like_and_their_price_is_exact():
    curves = gp.compare(TRAIN, test=TEST, model=PLANE, lam=[LAM, 0.1, LAM], delta=0.1, particles=256)
    frame = curves.to_frame()
    gaussian = curves["pbgd3", LAM]
    assert frame.index.tolist() == [("gibbs", 0.1), ("gibbs", LAM), ("pbgd3", 0.1), ("pbgd3", LAM)]
    assert list(curves) == ["gibbs", "pbgd3"] and curves["pbgd3"][LAM] is gaussian
    for key, row in frame.iterrows():
        assert row["bound"] == pytest.approx(bounds.seeger(row["train_gibbs_risk"], row["kl"], 48, 0.1 / 2))
        assert row["test_gibbs_risk"] == pytest.approx(curves[key].evaluate(TEST).gibbs_risk)
    price = exact_log_z_and_price(gaussian.coef_)[1]
    assert abs(frame.loc[("pbgd3", LAM), "price"] - price) < 0.2 < price
    assert [len(panel.lines) for panel in curves.plot().axes] == [4, 4, 2, 1]
    assert "delta / 2" in repr(curves)


@pytest.mark.parametrize(
    "options", [{"lam": []}, {"lam": [1, "auto"]}, {"lam": [1], "learners": [gp.MinCq()]}]
)
def test_bad_lists_of_lams(options):
    with pytest.raises(ValueError, match="lam"):
        gp.compare(TRAIN, **options)


def test_a_checkpoint_of_curves_serves_only_its_own_test_rows(tmp_path):
    def curves(test):
        found = gp.compare(TRAIN, test=test, model=PLANE, lam=[0.1, LAM], checkpoint=tmp_path / "run", **TINY)
        return found.to_frame()["test_gibbs_risk"].tolist()

    assert curves(TEST) == curves(TEST)
    for other in (None, (TEST[0], TEST[1][::-1])):
        with pytest.raises(ValueError, match="other data or options"):
            curves(other)
