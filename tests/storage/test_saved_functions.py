"""Results that were made with the user's own functions."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import gibbspost as gp
from gibbspost.api.problem import make_problem, read_for, split_for
from tests.editing import edited

RNG = np.random.default_rng(0)
X = RNG.standard_normal((48, 2))
Y = X[:, 0] + 0.3 * RNG.standard_normal(48)
LABELS = np.where(Y > 0, "yes", "no")


def own_model(scale=1.0, shift=0.0, site="layer/w"):
    """Its scores are a pytree."""
    return gp.Model(
        lambda: numpyro.sample(site, dist.Normal(0, scale).expand([2])),
        lambda w, rows: {"centre": rows @ w + shift, "spread": jnp.ones(len(rows))},
    )


def own_loss(power=2, high=4, steer=None):
    return gp.Loss(
        lambda scores, y: jnp.abs((y - scores["centre"]) / scores["spread"]) ** power,
        task="regression",
        value_range=(0, high),
        steer=steer,
    )


def voters(*cuts):
    return gp.Voters([lambda rows, cut=cut: np.where(rows[:, 0] > cut, "yes", "no") for cut in cuts])


@pytest.fixture(scope="module")
def swept():
    options = {"chains": 2, "particles": 32, "sampler": "slice", "progress": False}
    return gp.sweep((X, Y), [0.5], model=own_model(), loss=own_loss(), **options)


@pytest.fixture(scope="module")
def post(swept):
    return swept.posterior(draws=50)


@pytest.fixture(scope="module")
def file(post, tmp_path_factory):
    """Saved a second time by a process that did not have the functions."""
    path = tmp_path_factory.mktemp("saved") / "post.nc"
    post.save(path)
    gp.load(path).save(path)
    return path


def test_without_its_functions_a_result_shows_all_that_needs_none(post, file):
    loaded = gp.load(file)
    assert loaded.certificate().to_dict() == post.certificate().to_dict()
    assert repr(loaded) == repr(post)
    assert loaded.summary().equals(post.summary())
    assert str(loaded.diagnostics) == str(post.diagnostics)
    np.testing.assert_array_equal(loaded.to_arviz().posterior["layer.w"], post.draws["layer/w"])


def test_each_function_is_asked_for_only_when_it_is_needed(post, file):
    with pytest.raises(ValueError, match=r"load\(path, model=\.\.\.\)"):
        gp.load(file).predict(X)
    with_model = gp.load(file, model=own_model())
    np.testing.assert_array_equal(with_model.predict(X)["centre"], post.predict(X)["centre"])
    with pytest.raises(ValueError, match=r"load\(path, loss=\.\.\.\)"):
        with_model.evaluate((X, Y))
    for loss in (own_loss(), own_loss().fn):
        assert gp.load(file, model=own_model(), loss=loss).evaluate((X, Y)) == post.evaluate((X, Y))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model": own_model(shift=0.001)}, "does not reproduce"),
        ({"model": own_model(scale=1.01)}, "does not reproduce"),
        ({"model": own_model(site="other")}, "does not reproduce.*raised"),
        ({"model": gp.Linear()}, r"made with model=Model\("),
        ({"model": own_model(), "loss": own_loss(power=1)}, "does not reproduce"),
        ({"model": own_model(), "loss": own_loss(high=5)}, r"clipped to \[0, 4\]"),
        ({"model": own_model(), "loss": "squared"}, "not with squared"),
        ({"loss": own_loss()}, "pass model= as well"),
    ],
    ids=["predict", "prior", "site", "built-in model", "loss", "range", "built-in loss", "no model"],
)
def test_other_functions_are_refused(file, given, message):
    with pytest.raises(ValueError, match=message):
        gp.load(file, **given)


def test_a_sweep_needs_its_functions_only_to_continue(swept, post, tmp_path):
    swept.save(tmp_path / "swept.nc", include_rows=True)
    loaded = gp.load(tmp_path / "swept.nc")
    assert repr(loaded) == repr(swept)
    with pytest.raises(ValueError, match=r"load\(path, model="):
        loaded.posterior(draws=50)
    loaded.save(tmp_path / "swept.nc", include_rows=True)
    again = gp.load(
        tmp_path / "swept.nc", model=swept._record.setup.predictor.model, loss=swept._record.setup.loss
    )
    np.testing.assert_array_equal(again.posterior(draws=50).draws["layer/w"], post.draws["layer/w"])


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_a_built_in_model_predicts_without_the_users_loss(post, task, tmp_path):
    def loss(factor=1.0, steer=1.0):
        def value(scores, y):
            return -y * scores if task == "binary" else -scores[jnp.arange(len(y)), y]

        return gp.Loss(
            lambda scores, y: factor * value(scores, y),
            task=task,
            value_range=(-1, 1),
            steer=lambda scores, y, width: steer * value(scores, y) / width,
        )

    data = (X, LABELS if task == "binary" else np.arange(48) % 3)
    setup = make_problem(
        gp.Linear(), loss(), split_for(gp.Linear(), read_for(loss(), data, None, ()), None, 0), 0
    ).setup
    result = edited(
        post, setup=setup, draws={"w": RNG.standard_normal((2, 50, 3, 3)[: 3 + (task != "binary")])}
    )
    result.save(path := tmp_path / "result.nc")
    np.testing.assert_array_equal(gp.load(path).predict_proba(X), result.predict_proba(X))
    with pytest.raises(ValueError, match=r"load\(path, loss="):
        gp.load(path).evaluate(data)
    assert gp.load(path, loss=loss()).evaluate(data) == result.evaluate(data)
    for other in (loss(factor=1.001), loss(steer=2.0)):
        with pytest.raises(ValueError, match="does not reproduce"):
            gp.load(path, loss=other)


def test_voters_must_come_back_whole_and_in_order(tmp_path):
    result = gp.sample((X, LABELS), 1.0, model=voters(-1, 0, 1))
    result.save(path := tmp_path / "voters.nc")
    assert repr(gp.load(path)) == repr(result)
    with pytest.raises(ValueError, match=r"load\(path, model="):
        gp.load(path).predict(X)
    np.testing.assert_array_equal(
        gp.load(path, model=voters(-1, 0, 1)).predict_proba(X), result.predict_proba(X)
    )
    for other in (voters(0, -1, 1), voters(-1, 0), voters(-1, 0, 1.2)):
        with pytest.raises(ValueError, match="does not reproduce"):
            gp.load(path, model=other)


def test_a_voter_that_refuses_most_probe_rows_is_checked_on_the_rest(tmp_path):
    def lookup(*table):
        return gp.Voters([lambda rows: np.array(table)[rows[:, 0].astype(int)]])

    gp.sample(((X > 0) * 1.0, LABELS), 1.0, model=lookup("no", "yes")).save(path := tmp_path / "lookup.nc")
    assert gp.load(path, model=lookup("no", "yes")).predict([[1, 0]]).tolist() == ["yes"]
    with pytest.raises(ValueError, match="does not reproduce"):
        gp.load(path, model=lookup("yes", "no"))


def test_a_selection_takes_the_list_of_its_models(tmp_path):
    models = [voters(-1, 1), voters(0, 0.5)]
    result = gp.select((X, LABELS), models)
    result.save(path := tmp_path / "selection.nc")
    assert repr(gp.load(path)) == repr(result)
    np.testing.assert_array_equal(gp.load(path, model=models).predict_proba(X), result.predict_proba(X))
    for given, message in (
        (models[0], "list of its 2"),
        (models[:1], "list of its 2"),
        (models[::-1], "reproduce"),
    ):
        with pytest.raises(ValueError, match=message):
            gp.load(path, model=given)
