"""`holdout` with `loss=`, `given=` and `groups=`, against bounds worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import gibbspost as gp

RNG = np.random.default_rng(0)
X = RNG.standard_normal((300, 2))
NUMBERS = X[:, 0] + RNG.standard_normal(300)
Y = np.where(NUMBERS > 0.5, "sick", "well")
GROUPS = RNG.integers(60, size=300)
COSTS = gp.Loss.costs([[0, 5], [1, 0]])


def rule(X):
    return np.where(X[:, 0] > 0.5, "sick", "well")


WRONG = rule(X) != Y


def assert_chernoff(found, risk, m, high=1.0):
    q = risk / high
    p = found.bound / high
    assert (found.risk, found.m, found.method) == (pytest.approx(risk), m, "chernoff")
    assert p > q
    assert m * (q * np.log(q / p) + (1 - q) * np.log((1 - q) / (1 - p))) == pytest.approx(np.log(20))


@pytest.mark.parametrize(("loss", "cost"), [("zero_one", 1), (COSTS, 5)])
def test_one_class_gets_the_binomial_bound_of_its_own_rows(loss, cost):
    found = gp.holdout(rule, (X, Y), loss=loss, given="sick")
    wrong = WRONG[Y == "sick"]
    assert (found.m, found.to_dict()["given"]) == (len(wrong), "sick")
    assert found.bound == pytest.approx(cost * beta.ppf(0.95, wrong.sum() + 1, (~wrong).sum()))


def test_costs_and_a_users_loss_of_labels_get_chernoffs_bound():
    risk = (WRONG * np.where(Y == "sick", 5, 1)).mean()
    own = gp.Loss(lambda s, y: (s != y) * (3 - 2 * y), task="binary", value_range=(0, 5))
    for loss in (COSTS, own):
        assert_chernoff(gp.holdout(rule, (X, Y), loss=loss), risk, 300, 5)


def test_predicted_numbers_are_scored_by_a_clipped_loss():
    found = gp.holdout(lambda X: X[:, 0], (X, NUMBERS), loss=gp.Loss("absolute", value_range=(0, 2)))
    errors = np.abs(NUMBERS - X[:, 0])
    assert_chernoff(found, np.minimum(errors, 2).mean(), 300, 2)
    assert f"{(errors > 2).sum()} values" in str(found)


@pytest.mark.parametrize("given", [None, "sick"])
def test_a_group_is_one_example_and_its_column_is_withheld(given):
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "patient": GROUPS, "y": Y})
    found = gp.holdout(
        lambda rows: rule(rows.to_numpy()[:, -2:]), table, target="y", groups="patient", given=given
    )
    means = pd.Series(WRONG)[("well" if given else "") != Y].groupby(table["patient"]).mean()
    assert_chernoff(found, means.mean(), len(means))


def test_auc_counts_the_smaller_class():
    fitted = LogisticRegression().fit(X[:100], Y[:100])
    risk = 1 - roc_auc_score(Y[100:], fitted.decision_function(X[100:]))
    assert_chernoff(gp.holdout(fitted, (X[100:], Y[100:]), loss="auc"), risk, (Y[100:] == "sick").sum())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"given": "dead"}, "'dead' names a class that has no rows"),
        ({"groups": np.zeros(300)}, "one group"),
        ({"groups": [None, *GROUPS[1:]]}, "group label is missing"),
        ({"loss": gp.Loss.costs(1 - np.eye(3))}, "3 × 3, but the target has 2"),
        ({"loss": "squared"}, "needs a bounded loss"),
        ({"loss": gp.Loss("hinge", value_range=(0, 2))}, "is a loss of scores"),
        ({"loss": "auc"}, "needs scores"),
        ({"loss": "auc", "given": "sick"}, "no risk on one class"),
        ({"loss": gp.Loss(lambda s, y: s * np.nan, task="binary", value_range=(0, 1))}, "NaN 300 times"),
    ],
)
def test_bad_questions_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        gp.holdout(rule, (X, Y), **options)
