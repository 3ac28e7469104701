"""scikit-learn's conventions, the input that the learners take, and what they refuse."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

from gibbspost.learners import PBGD, PBSC, KLVote, MinCq
from gibbspost.models.families.kernel import Kernel
from gibbspost.models.families.linear import Linear
from gibbspost.models.families.network import MLP
from gibbspost.models.families.stumps import Stumps
from gibbspost.models.families.voters import Voters
from gibbspost.models.priors.learned_prior import LearnedPrior

FAMILY = [PBGD(), MinCq(), KLVote(), PBSC()]
OPTIONS = [
    PBGD(variant=2),
    PBGD(variant=3, C=1.0, model=Kernel()),
    KLVote(loss="exponential", penalty="l2"),
    PBSC(aligned=False),
]


def name(value):
    return "".join(repr(value).split())[:40]


def problem(m=80):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(m, 3))
    return X, np.where(X[:, 0] + 0.3 * rng.normal(size=m) > 0, "yes", "no")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("learner", FAMILY + OPTIONS, ids=name)
def test_check_estimator(learner):
    reason = "repeating a row changes which rows are set aside for the prior, as it does a forest's bootstrap"
    excused = {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}
    check_estimator(learner, expected_failed_checks=excused)


def test_importing_the_learners_leaves_jax_alone():
    code = "import sys, gibbspost.learners; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("learner", FAMILY, ids=name)
class TestEveryLearner:
    def test_more_than_two_classes_are_refused(self, learner):
        X, _ = problem()
        with pytest.raises(ValueError, match=r"Only binary.*3 classes"):
            clone(learner).fit(X, np.arange(len(X)) % 3)

    def test_evaluate_agrees_with_both_predictors(self, learner):
        X, y = problem()
        fitted = clone(learner).fit(X, y)
        X = np.tile(X, (100, 1))
        y = np.tile(y, 100)
        risks = fitted.evaluate((X, y))
        assert risks == fitted.evaluate(X, y)
        assert risks.vote_risk == (fitted.predict(X) != y).mean()
        drawn = (fitted.predict_gibbs(X, seed=0) != y).mean()
        assert drawn == pytest.approx(risks.gibbs_risk, abs=4 * 0.5 / np.sqrt(len(y)))

    def test_a_frame_with_text_and_gaps(self, learner):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame({"colour": rng.choice(["red", "blue"], 200), "size": rng.normal(size=200)})
        frame.loc[::17, "size"] = np.nan
        y = frame["colour"] == "red"
        fitted = clone(learner).fit(frame, y)
        assert fitted.feature_names_in_.tolist() == ["colour", "size"]
        assert fitted.evaluate(frame, y).vote_risk < 0.05
        assert fitted.certificate().guaranteed

    def test_the_certificate_survives_pickle_and_json(self, learner):
        fitted = clone(learner).fit(*problem())
        for of in ("gibbs", "vote"):
            record = json.loads(json.dumps(fitted.certificate(of=of).to_dict()))
            assert record == pickle.loads(pickle.dumps(fitted)).certificate(0.05, of=of).to_dict()

    def test_a_failed_refit_leaves_no_certificate(self, learner):
        fitted = clone(learner).fit(*problem())
        with pytest.raises(ValueError, match="reserve"):
            fitted.set_params(reserve=1000).fit(*problem())
        with pytest.raises(NotFittedError):
            fitted.certificate()

    def test_no_random_state_is_split_seed_zero(self, learner):
        none, zero, one = (clone(learner).set_params(random_state=s).fit(*problem()) for s in (None, 0, 1))
        assert none.certificate() == zero.certificate()
        assert none.risk_ != one.risk_

    def test_bad_calls(self, learner):
        X, y = problem()
        fitted = clone(learner).fit(X, y)
        for options, cause in [
            ({"delta": 0}, "delta"),
            ({"of": "mean"}, "'gibbs', 'vote'"),
            ({"of": "vote", "method": "seeger"}, "'tandem'"),
            ({"of": "vote", "c": 1}, "catoni"),
        ]:
            with pytest.raises(ValueError, match=cause):
                fitted.certificate(**options)
        with pytest.raises(ValueError, match="rows and labels"):
            fitted.evaluate(X)
        with pytest.raises(ValueError, match="maybe"):
            fitted.evaluate(X[:2], ["yes", "maybe"])


@pytest.mark.parametrize(
    ("learner", "cause"),
    [
        (PBGD(variant=4), "variant must be"),
        (PBGD(C=1), "C belongs to variant 3"),
        (PBGD(variant=3, C=-1), "C must be"),
        (PBGD(model=MLP(3)), "PBGD takes"),
        (PBGD(model=Kernel("sigmoid")), "positive semi-definite"),
        (PBGD(model=Linear(prior_mean=[1, 2])), "2 entries.*4 features"),
        (PBGD(random_state=-1), "random_state"),
        (MinCq(mu=0), "mu must be"),
        (MinCq(model=Linear()), "Stumps, Kernel or Voters"),
        (MinCq(model=LearnedPrior(Stumps())), "Stumps, Kernel or Voters"),
        (MinCq(model=Kernel("linear")), "unbounded"),
        (MinCq(model=Voters([lambda X: np.full(len(X), "maybe")])), "maybe"),
        (MinCq(reserve=1), "no stumps"),
        (KLVote(loss="hinge"), "unknown loss"),
        (KLVote(penalty="l1"), "unknown penalty"),
        (KLVote(margin_scale=1e-200), "margin_scale must be at least"),
        (PBSC(aligned="no"), "aligned must be"),
        (PBSC(model=Stumps()), "takes a Kernel"),
        (PBSC(reserve=78), "3 certified rows"),
    ],
    ids=name,
)
def test_bad_options_are_named(learner, cause):
    with pytest.raises(ValueError, match=cause):
        learner.fit(*problem())


def test_a_gram_matrix_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr("gibbspost._support.limits.available_memory", lambda: 2**21)
    with pytest.raises(ValueError, match="fewer voters"):
        PBSC().fit(*problem(1000))
