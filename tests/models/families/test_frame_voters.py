"""`Voters` whose members were fitted on a frame get that frame, with its text and its holes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gibbspost as gp


def table(m, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.normal(size=m), "Home town": rng.choice(["Rome", "rome", "Oslo"], m)})
    y = np.where(X["age"] + 2 * (X["Home town"] == "rome") + rng.normal(size=m) > 0.7, "yes", "no")
    return X.assign(age=X["age"].mask(rng.random(m) < 0.1)), y


def pipeline(C, seed=0):
    steps = (SimpleImputer(), ["age"]), (OneHotEncoder(handle_unknown="ignore"), ["Home town"])
    return make_pipeline(make_column_transformer(*steps), LogisticRegression(C=C)).fit(*table(60, seed))


VOTERS = [pipeline(C) for C in (0.01, 0.1, 10)]
X, Y = table(200, 1)
NEW, _ = table(50, 2)
ERRORS = np.array([(voter.predict(X) != Y).sum() for voter in VOTERS])


@pytest.fixture(scope="module")
def post():
    return gp.sample(X.assign(y=Y), 0.05, target="y", model=gp.Voters(VOTERS))


def test_the_posterior_is_that_of_the_pipelines_own_predictions(post):
    weights = softmax(-0.05 * ERRORS)
    found = post.certificate()
    assert (found.m, found.guaranteed, found.risk) == (200, True, pytest.approx(weights @ ERRORS / 200))
    new = NEW.replace({"Oslo": "Bern"})
    chances = weights @ [voter.predict(new) == "yes" for voter in VOTERS]
    assert post.predict_proba(new[["Home town", "age"]])[:, 1] == pytest.approx(chances)


def test_a_saved_result_takes_back_only_its_own_pipelines(post, tmp_path):
    post.save(path := tmp_path / "voters.nc")
    loaded = gp.load(path, model=gp.Voters(VOTERS))
    for again in (loaded, pickle.loads(pickle.dumps(post))):
        np.testing.assert_array_equal(again.predict_proba(NEW), post.predict_proba(NEW))
    assert gp.verify(loaded, X.assign(y=Y)).bound == pytest.approx(post.certificate().bound)
    with pytest.raises(ValueError, match="does not reproduce"):
        gp.load(path, model=gp.Voters([*VOTERS[:2], pipeline(10, seed=5)]))
    with pytest.raises(ValueError, match="needs your own model"):
        gp.load(path).predict(NEW)


def test_a_learner_takes_pipelines_beside_functions_of_the_encoded_rows():
    widths = set()

    def older(rows):
        widths.add(rows.shape[1])
        return np.where(rows[:, 0] > 0, "yes", "no")

    with pytest.warns(UserWarning, match="read as one level"):
        fitted = gp.KLVote(model=gp.Voters([older, VOTERS[2]])).fit(X, Y)
    signs = [np.where(NEW["age"] > 0, 1, -1), np.where(VOTERS[2].predict(NEW) == "yes", 1, -1)]
    known = NEW["age"].notna()
    assert fitted.decision_function(NEW)[known] == pytest.approx((fitted.coef_ @ signs)[known])
    assert widths == {2, 3}  # It is tried once on the table's own width.


class AboveTheBatchsMean:
    feature_names_in_ = ("age",)

    def predict(self, rows):
        return np.where(rows["age"] > rows["age"].mean(), "yes", "no")


def test_a_voter_that_reads_its_whole_batch_voids_the_guarantee():
    found = gp.sample((X, Y), 0.05, model=gp.Voters([*VOTERS, AboveTheBatchsMean()])).certificate()
    assert not found.guaranteed
    assert found.assumptions[0].startswith("Voter 3 answers differently")
