"""What a user does with a `Posterior`: predict, print, summarise, export."""

import warnings

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from tests.editing import edited
from tests.exact import noisy_halfplane
from tests.sampling.support import assert_same_run, tiny

ROWS, y = noisy_halfplane()
X = np.round(20 * ROWS)  # Whole numbers, which every numeric type holds exactly.


@pytest.fixture(scope="module")
def post():
    return tiny((X, y))


@pytest.fixture(scope="module")
def mixed():
    return tiny((X, y), chains=4, draws=1000)


@pytest.mark.parametrize("classes", [(0, 1), (False, True), ("no", "yes"), (-2.5, 7.0)])
@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, lambda labels: labels[:, None]])
def test_labels_of_any_kind_give_the_same_result(post, classes, form):
    classes = np.array(classes)
    other = tiny((X, form(classes[(y + 1) // 2])))
    assert_same_run(post, other)
    np.testing.assert_array_equal(other.classes, classes, strict=True)
    np.testing.assert_array_equal(other.predict(X), classes[(post.predict(X) + 1) // 2], strict=True)
    np.testing.assert_array_equal(
        other.predict_gibbs(X, seed=0), classes[(post.predict_gibbs(X, seed=0) + 1) // 2], strict=True
    )


@pytest.mark.parametrize("form", [np.ndarray.tolist, np.int8, np.float16, np.asfortranarray, jnp.asarray])
def test_arrays_of_any_kind_give_the_same_result(post, form):
    other = tiny((form(X), form(y)))
    assert_same_run(post, other)
    assert type(other.draws["w"]) is type(other.predict_proba(form(X))) is np.ndarray


def test_predictions_follow_the_draws():
    post = tiny((X, y), draws=600)
    rows = np.random.default_rng(0).standard_normal((1100, 2))  # More than one block of rows and of draws.
    scores = post.draws["w"] @ (rows / np.linalg.norm(rows, axis=1, keepdims=True)).T
    share = (scores > 0).mean(axis=(0, 1))
    labels = np.sign(rows[:, 0])
    np.testing.assert_allclose(post.scores(rows), scores, atol=1e-12)
    np.testing.assert_allclose(post.predict_proba(rows), np.column_stack([1 - share, share]), atol=1e-12)
    clear = share != 0.5
    np.testing.assert_array_equal(post.predict(rows)[clear], np.sign(share - 0.5)[clear])
    found = post.evaluate((rows, labels))
    assert found.gibbs_risk == pytest.approx((scores * labels <= 0).mean())
    assert found.vote_risk == pytest.approx(((share - 0.5) * labels <= 0).mean())


@pytest.mark.parametrize("loss", ["zero_one", "probit"])
def test_predict_gibbs_takes_a_fresh_draw_for_each_row(loss):
    post = tiny((X, y), loss=loss)
    w = post.draws["w"].reshape(-1, 2)
    row = np.array([[0.3, 1.0]]) if loss == "probit" else w.mean(axis=0)[None, ::-1] * [1, -1]
    scores = w @ row[0] / np.linalg.norm(row)
    chance = special.ndtr(scores).mean() if loss == "probit" else (scores > 0).mean()
    assert 0.1 < chance < 0.9
    assert post.predict_proba(row)[0, 1] == pytest.approx(chance)
    rows = np.repeat(row, 10_000, axis=0)
    assert (post.predict_gibbs(rows, seed=0) == 1).mean() == pytest.approx(chance, abs=4 * 0.5 / 100)
    assert (post.predict_gibbs(rows) != post.predict_gibbs(rows)).any()


def test_no_rows_give_no_predictions(post):
    none = np.empty((0, 2))
    assert post.predict(none).shape == post.predict_gibbs(none).shape == (0,)
    assert post.predict_proba(none).shape == (0, 2)
    assert post.scores(none).shape == (2, 20, 0)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_gibbs", "scores"])
def test_bad_rows_at_prediction(post, method):
    with pytest.raises(ValueError, match="3 columns, but the model was fitted on 2"):
        getattr(post, method)(np.ones((4, 3)))
    with pytest.raises(ValueError, match="NaN in row 0, column 1"):
        getattr(post, method)([[1, np.nan]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"delta": delta}, r"delta must lie in \(0, 1\]") for delta in (0, -0.1, 1.5, np.nan, "0.05")),
        ({"method": "hoeffding"}, "'seeger', 'mcallester', 'catoni'"),
        ({"of": "mean"}, "'gibbs', 'draw', 'vote'"),
        ({"c": 1.0}, 'method="catoni"'),
        ({"method": "catoni", "c": 0}, "c must be"),
    ],
)
def test_bad_options_of_a_certificate(post, options, message):
    with pytest.raises(ValueError, match=message):
        post.certificate(**options)


def test_print_gives_the_verdict_first_and_names_both_predictors(mixed):
    text = str(mixed)
    assert mixed.diagnostics.ok
    assert text.startswith("Mixed")
    assert all(
        words in text for words in ("predict_gibbs", "predict (vote)", "guaranteed", "always guessing")
    )


def test_a_run_that_has_not_mixed_says_so_first_and_keeps_its_certificate(post):
    text = " ".join(str(post).split())
    assert text.startswith("NOT MIXED")
    assert all(words in text for words in ("more draws", "still holds", "delta / K"))
    assert post.certificate().guaranteed


def test_a_frozen_chain_fails(mixed):
    w = mixed.draws["w"].copy()
    w[2] = w[2, 0]
    found = edited(mixed, draws={"w": w}).diagnostics
    assert not found.ok
    assert "[2] are frozen" in found.problems[0]


def test_chains_that_only_change_their_radius_fail(mixed):
    w = mixed.draws["w"]
    turned = np.array([[1, 0.01], [1, 0.011], [1, 0.012], [1, 0.013]])[:, None]
    assert not edited(mixed, draws={"w": turned * np.linalg.norm(w, axis=2, keepdims=True)}).diagnostics.ok


def test_a_constant_risk_from_moving_parameters_passes():
    # Each row comes once with each label, so every w errs on exactly half.
    post = tiny((np.repeat(ROWS[:24], 2, axis=0), np.resize([1, -1], 48)), chains=4, draws=1000)
    assert (np.asarray(post.to_arviz()["sample_stats"]["risk"]) == 0.5).all()
    assert post.diagnostics.ok


def test_one_chain_cannot_pass():
    assert "One chain" in tiny((X, y), chains=1).diagnostics.problems[0]


def test_the_summary(mixed):
    frame = mixed.summary(0.8)
    w = mixed.draws["w"].reshape(-1, 2)
    assert list(frame.index) == ["w[x0]", "w[x1]"]
    np.testing.assert_allclose(frame["mean"], w.mean(axis=0))
    np.testing.assert_allclose(frame[["lower", "upper"]].T, np.quantile(w, [0.1, 0.9], axis=0))
    assert "80% intervals, not calibrated" in str(frame)
    with pytest.raises(ValueError, match="level"):
        mixed.summary(95)


def test_the_arviz_export_invents_nothing(mixed):
    exported = mixed.to_arviz()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        import arviz as az
    import matplotlib.pyplot as plt

    groups = exported.groups() if callable(exported.groups) else exported.children
    assert set(groups) == {"posterior", "sample_stats"}
    np.testing.assert_array_equal(exported["posterior"]["w"], mixed.draws["w"])
    theirs = az.summary(exported, round_to="none")
    np.testing.assert_allclose(theirs[["r_hat", "ess_bulk"]], mixed.summary()[["r_hat", "ess_bulk"]])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        az.plot_trace(exported)
    assert plt.get_fignums()
    plt.close("all")
