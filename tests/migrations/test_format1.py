"""What users stored with the release opens, and answers as it did then. Only public names are used."""

import json
import pickle

import numpy as np
import pytest
from sklearn.base import clone

import gibbspost as gp
from tests.fixtures import make_released_files as released
from tests.fixtures.make_released_files import FOLDER, FUNCTIONS, RUNS, SAVED_DRAWS

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def answers_then(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def assert_agrees(found, expected, where):
    """A dict may have gained keys. Numbers may differ by the rounding of another machine."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_agrees(found[key], value, f"{where}: {key}")
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-9, err_msg=where, strict=True)
    else:
        assert found == expected, where


def assert_answers_as_then(name, result):
    expected = answers_then(name)
    assert_agrees({question: released.ask(name, result, question) for question in expected}, expected, name)


def load(name):
    return gp.load(FOLDER / f"{name}.nc", **FUNCTIONS.get(name, {}))


def unpickle(name):
    return pickle.loads((FOLDER / f"{name}.pkl").read_bytes())


@pytest.mark.parametrize("name", released.RESULTS)
def test_a_saved_result_answers_as_it_did_and_can_be_saved_again(name, tmp_path):
    result = load(name)
    assert_answers_as_then(name, result)
    result.save(tmp_path / "again.nc", include_rows=True)
    again = gp.load(tmp_path / "again.nc", **FUNCTIONS.get(name, {}))
    assert_answers_as_then(name, again)
    assert repr(again) == repr(result)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_result_shows_its_certificate_without_the_users_functions(name):
    found = released.ask(name, gp.load(FOLDER / f"{name}.nc"), "default")
    assert_agrees(found, answers_then(name)["default"], name)


def test_other_voters_than_the_saved_ones_are_refused():
    with pytest.raises(ValueError, match="does not reproduce"):
        gp.load(FOLDER / "voters.nc", model=gp.Voters(released.VOTERS.classifiers[::-1]))


@pytest.mark.parametrize("name", released.ESTIMATORS)
def test_a_pickled_estimator_answers_as_it_did_and_can_be_pickled_again(name):
    estimator = unpickle(name)
    assert_answers_as_then(name, estimator)
    assert_answers_as_then(name, pickle.loads(pickle.dumps(estimator)))
    assert repr(clone(estimator)) == repr(estimator)


def test_a_pickled_estimator_keeps_its_options():
    options = unpickle("gibbs_classifier_stumps").get_params()
    assert options["model"] == gp.LearnedPrior(gp.Stumps(2))
    assert options["loss"] == gp.Loss("hinge", value_range=(0, 2))
    assert unpickle("pbgd1").model == gp.Linear(prior_scale=2)


def test_a_pickled_learner_can_be_fitted_again():
    rows = (released.X[:40], released.Y[:40])
    fresh = gp.PBGD(model=gp.Linear(prior_scale=2)).fit(*rows)
    assert unpickle("pbgd1").fit(*rows).certificate() == fresh.certificate()


def resume(name, folder, ending=None, change=None):
    """Resume from a copy of the checkpoint, in which `change` has marked the array whose key has `ending`.

    A run that starts afresh has the same seed, so it could repeat the saved work unnoticed. It cannot repeat
    a mark. Nothing here depends on the moves that are made after the checkpoint.
    """
    with np.load(FOLDER / f"{name}.ckpt") as stored:
        arrays = dict(stored)
    if ending:
        (key,) = (key for key in arrays if key.endswith(ending))
        arrays[key] = change(arrays[key])
    path = folder / "run.npz"
    np.savez(path, **arrays)
    result = RUNS[name](checkpoint=path)
    with np.load(path) as stored:
        for key in (
            f"plan:{name}" for name in ("lams", "moves", "mixing_lam", "tuning.factor", "tuning.step")
        ):
            np.testing.assert_array_equal(stored[key], arrays[key], err_msg=key)
    return result


@pytest.mark.parametrize("name", RUNS)
def test_a_stopped_run_keeps_its_plan(name, tmp_path):
    assert resume(name, tmp_path, "plan:mixing_lam", lambda lam: 0.99 * lam).certificate().guaranteed


@pytest.mark.parametrize("name", RUNS)
def test_a_stopped_run_keeps_its_annealing(name, tmp_path):
    plain = resume(name, tmp_path)
    marked = resume(name, tmp_path, ":log_z", lambda log_z: log_z - 1)
    assert np.ravel(marked.log_z - plain.log_z)[-1] == pytest.approx(-1)


def test_a_run_that_was_stopped_among_its_draws_keeps_them(tmp_path):
    expected = answers_then("drawing")
    post = resume("drawing", tmp_path)
    assert post.draws["w"].shape == (1, 2 * SAVED_DRAWS, 2)
    assert_agrees({"log_z": post.log_z, "w": post.draws["w"][0, :SAVED_DRAWS:10]}, expected, "drawing")
    # The 0-1 loss ignores the length of w, so this mark leaves the saved energies right.
    doubled = resume("drawing", tmp_path, ":+z", lambda z: 2 * z)
    np.testing.assert_allclose(doubled.draws["w"][0, :SAVED_DRAWS], 2 * post.draws["w"][0, :SAVED_DRAWS])


def test_a_stopped_sweep_keeps_the_temperatures_that_it_had_passed(tmp_path):
    swept = resume("sweeping", tmp_path)
    assert swept.log_z[0] == pytest.approx(answers_then("sweeping")["log_z"][0], rel=1e-7)
    assert swept.posterior(1.0, draws=20).draws["w"].std(axis=1).min() > 0


def test_a_released_checkpoint_still_refuses_another_call(tmp_path):
    path = tmp_path / "run.ckpt"
    path.write_bytes((FOLDER / "drawing.ckpt").read_bytes())
    with pytest.raises(ValueError, match="other data or options"):
        RUNS["drawing"](checkpoint=path, seed=1)


def test_a_checkpoint_without_a_checksum_warns_on_every_resume(tmp_path):
    path = tmp_path / "run.ckpt"
    path.write_bytes((FOLDER / "annealing.ckpt").read_bytes())
    for _ in range(2):
        with pytest.warns(UserWarning, match="no checksum"):
            RUNS["annealing"](checkpoint=path)
