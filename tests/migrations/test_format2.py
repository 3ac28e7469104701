"""What version 0.2.0 stored keeps its split and its answers, but no undeserved guarantee."""

import json
import pickle
import shutil

import numpy as np
import pytest

import gibbspost as gp
from tests.fixtures.make_format2_files import ESTIMATORS, FAULTY, FOLDER, RING, RUNS, X, Y, answers
from tests.migrations.portable import portable_copy

EXPECTED = json.loads((FOLDER / "expected.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.mark.parametrize("name", FAULTY)
def test_verify_withholds_a_guarantee_that_the_data_does_not_bear_out(name, tmp_path):
    table, fault = FAULTY[name]
    gp.load(FOLDER / f"{name}.nc").save(tmp_path / "again.nc")
    for path in (FOLDER / f"{name}.nc", tmp_path / "again.nc"):
        found = gp.verify(path, table)
        assert found.bound == pytest.approx(EXPECTED[f"{name}.nc"])
        assert found.guaranteed == (fault is None)
        assert (fault or "independent draws") in found.assumptions[0]


@pytest.mark.parametrize("name", FAULTY)
def test_a_gain_has_the_same_faults_and_a_batch_is_refused(name):
    table, fault = FAULTY[name]
    post = gp.load(FOLDER / f"{name}.nc")
    found = post.certificate(against=lambda rows: np.full(len(rows), post.classes[0]), data=table)
    assert found.risk + found.to_dict()["baseline_risk"] == pytest.approx(post.certificate().risk)
    assert found.guaranteed == (fault is None)
    with pytest.raises(ValueError, match="Run it again"):
        post.certificate(batch=100)


@pytest.mark.parametrize("name", RUNS)
def test_a_finished_checkpoint_gives_its_draws_under_its_own_prior(name, tmp_path):
    path = portable_copy(FOLDER / f"{name}.ckpt", tmp_path, keep_hash=name == "weighted")
    for _ in range(2):  # The second call reads it in today's format.
        post = RUNS[name](checkpoint=path)
        np.testing.assert_allclose(answers(post), EXPECTED[f"{name}.ckpt"], atol=1e-6)
    if name != "regression":
        assert post.certificate().method == ("catoni" if name == "catoni" else "seeger")
        assert post.certificate().guaranteed == (name != "numbered")
    with pytest.raises(ValueError, match="other data or options"):
        RUNS[name](checkpoint=shutil.copy(FOLDER / f"{name}.ckpt", tmp_path), seed=1)


def test_a_certify_result_keeps_its_centres_and_is_saved_again_only_with_consent(tmp_path):
    for post in (gp.load(FOLDER / "certify.nc"), pickle.loads((FOLDER / "certify.pkl").read_bytes())):
        np.testing.assert_allclose(answers(post), EXPECTED["certify.ckpt"], atol=1e-9)
        with pytest.raises(ValueError, match="include_rows=True"):
            post.save(tmp_path / "again.nc")
        post.save(tmp_path / "again.nc", include_rows=True)
        assert gp.verify(tmp_path / "again.nc", (X, RING)).bound == pytest.approx(EXPECTED["certify.nc"])


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_pickled_estimator_answers_as_it_did_and_knows_its_rows(name):
    estimator = pickle.loads((FOLDER / f"{name}.pkl").read_bytes())
    assert [estimator.certificate().bound, *estimator.predict(X)] == pytest.approx(EXPECTED[f"{name}.pkl"])
    assert not gp.holdout(estimator, (X[::-1], Y[::-1])).guaranteed
    assert gp.holdout(estimator, (X + 0.1, Y)).guaranteed
