"""`against=` and `batch=`: the numbers, computed again by hand, and what is refused."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import gibbspost as gp

RUN = {"draws": 6, "chains": 2, "particles": 16, "progress": False}
COSTS = np.array([[0.0, 1], [4, 0.5]])
VOTERS = gp.Voters([lambda X, t=t: (X[:, 0] > t).astype(int) for t in (-0.4, 0, 0.4)])


def rows(m=200, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, 2))
    return X, (X[:, 0] + 0.5 * rng.normal(size=m) > 0).astype(int)


def weak(X):
    return (X[:, 0] + 2 * X[:, 1] > 0).astype(int)


X, y = DATA = rows()


def by_hand(found, differences, weights, span=1.0):
    """R1 from members × examples, with no lattice."""
    eta = found.to_dict()["eta"]
    term = -weights @ np.log1p(-eta * differences / span).mean(axis=1)
    return span * -np.expm1(-term - (found.kl + found.penalty - np.log(found.delta)) / found.m) / eta


@pytest.fixture(scope="module")
def summed():
    return gp.sample(DATA, 0.1, model=VOTERS, draws=2)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("given", [None, 1])
@pytest.mark.parametrize("costs", [1 - np.eye(2), COSTS])
def test_a_sum_has_the_theorems_value(grouped, given, costs):
    groups = np.random.default_rng(0).integers(70, size=len(y)) if grouped else np.arange(len(y))
    post = gp.sample(DATA, 0.1, model=VOTERS, draws=2, groups=groups if grouped else None)
    loss = gp.Loss.costs(costs) if costs is COSTS else None
    found = post.certificate(against=weak, data=DATA, given=given, loss=loss)
    kept = np.ones(len(y), bool) if given is None else y == given
    table = np.array([costs[y, voter(X)] - costs[y, weak(X)] for voter in VOTERS.classifiers])
    table = pd.DataFrame(table.T[kept]).groupby(groups[kept]).mean().to_numpy().T
    weights = post.summary()["weight"].to_numpy()
    span = np.ptp(costs if given is None else costs[given])
    assert found.m == table.shape[1]
    assert found.risk == pytest.approx(weights @ table.mean(axis=1))
    assert -1e-12 < found.bound - by_hand(found, table, weights, span) < 1e-7
    if grouped:  # The control: averaging over the voters first gives too low a bound.
        assert by_hand(found, (weights @ table)[None], np.ones(1), span) < found.bound - 1e-5


def test_the_public_formula_gives_the_same_bound(summed):
    found = summed.certificate(of="draw", against=weak, data=DATA)
    stated = json.loads(json.dumps(found.to_dict()))
    assert stated["worse"] == pytest.approx(np.mean((summed.predict_draw(X) != y) & (weak(X) == y)))
    again = bounds_of(found, stated)
    assert found.bound == pytest.approx(again) and found.bound < 0 and found.guaranteed
    assert sum(found.ledger.values()) <= found.delta and found.penalty > 0
    assert "the gain is at least" in str(found) and "The baseline has not seen" in str(found)


def bounds_of(found, stated):
    inputs = (found.kl + found.penalty, found.m, found.delta, stated["eta"])
    return gp.bounds.relative(stated["worse"], stated["better"], *inputs)


@pytest.mark.parametrize(
    ("fit", "loss", "predictors"),
    [
        (
            lambda: gp.sample(DATA, 0.5, model=gp.LearnedPrior(gp.Linear()), sample_weight=y + 1.0, **RUN),
            None,
            2,
        ),
        (lambda: gp.sample(DATA, 0.5, loss="probit", **RUN), "zero_one", 2),
        (lambda: gp.sample(DATA, 0.5, model=gp.Kernel(), **RUN), gp.Loss.costs(COSTS), 1),
        (lambda: gp.select(DATA, [gp.Linear(), VOTERS], lam=0.3, **RUN), None, 2),
        (lambda: gp.certify(DATA, **RUN), None, 2),
        (lambda: gp.sweep(DATA, [0.1, 1], model=VOTERS).posterior(1), None, 2),
    ],
)
def test_it_measures_the_rows_and_predictor_that_the_plain_certificate_does(fit, loss, predictors):
    result = fit()
    for of in ("gibbs", "draw")[:predictors]:
        plain = result.certificate(of=of, loss=loss, method="seeger")
        found = result.certificate(of=of, loss=loss, against=weak, data=DATA)
        rest = result.certificate(of=of, loss=loss, batch=300)
        assert found.risk + found.to_dict()["baseline_risk"] == pytest.approx(plain.risk, abs=1e-9)
        assert (found.kl, found.m) == (rest.kl, rest.m) == (plain.kl, plain.m)
        assert found.penalty > rest.penalty == plain.penalty
        assert rest.bound > plain.bound


def test_a_regression_and_a_loss_of_scores():
    target = X[:, 0] + 0.1 * X[:, 1] ** 2
    post = gp.sample((X, target), 2.0, loss=gp.Loss("absolute", value_range=(0, 3)), reserve=0, **RUN)
    found = post.certificate(against=lambda X: np.zeros(len(X)), data=(X, target))
    table = np.minimum(np.abs(post.scores(X) - target), 3).reshape(12, -1) - np.minimum(np.abs(target), 3)
    assert -1e-12 < found.bound - by_hand(found, table, np.full(12, 1 / 12), 3) < 1e-7
    assert not found.guaranteed
    post = gp.sample(DATA, 1.0, loss=gp.Loss("hinge", value_range=(0, 2)), reserve=0, **RUN)
    old = LogisticRegression().fit(*rows(seed=1))
    hinge = np.clip(1 - (2 * y - 1) * old.decision_function(X), 0, 2).mean()
    assert post.certificate(against=old, data=DATA).to_dict()["baseline_risk"] == pytest.approx(hinge)
    with pytest.raises(ValueError, match="decision_function"):
        post.certificate(against=weak, data=DATA)


def test_a_table_and_a_loaded_file(tmp_path):
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "label": np.array(["no", "yes"])[y]})
    tree = DecisionTreeClassifier(max_depth=1).fit(table[["a", "b"]][:9] + 0.1, table["label"][:9])
    post = gp.sample(table, 0.5, target="label", model=gp.Kernel(), **RUN)
    post.save(tmp_path / "post.nc")
    found = gp.load(tmp_path / "post.nc").certificate(against=tree, data=table, given="yes")
    assert found.bound == pytest.approx(post.certificate(against=tree, data=table, given="yes").bound)


def test_a_baseline_of_ours_that_saw_the_rows_is_noticed(summed):
    for baseline in (summed.predict_draw, gp.PBGD().fit(X[50:], y[50:])):
        found = summed.certificate(against=baseline, data=DATA)
        assert not found.guaranteed and found.assumptions[0].startswith("The baseline was fitted")
        assert not gp.holdout(weak, DATA, against=baseline).guaranteed
    assert summed.certificate(against=gp.PBGD().fit(*rows(seed=1)), data=DATA).guaranteed


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"against": weak}, "data="),
        ({"data": DATA}, "against="),
        ({"against": weak, "data": rows(seed=1)}, "not the result's training data"),
        ({"against": weak, "data": DATA, "of": "vote"}, "vote"),
        ({"against": weak, "data": DATA, "method": "seeger"}, "method="),
        ({"against": weak, "data": DATA, "batch": 5}, "one at a time"),
        ({"against": y, "data": DATA}, "fitted baseline"),
        ({"against": lambda X: 2 * weak(X) - 1, "data": DATA}, "answers -1"),
        ({"against": lambda X: np.full(len(X), np.nan), "data": DATA}, "answers nan"),
        ({"batch": 0}, "batch"),
        ({"batch": 5, "given": 1}, "given="),
        ({"batch": 5, "c": 1}, "c="),
    ],
)
def test_refusals(summed, options, cause):
    with pytest.raises(ValueError, match=cause):
        summed.certificate(**options)


def test_holdout_against_a_baseline():
    good = VOTERS.classifiers[1]
    found = gp.holdout(good, DATA, against=weak)
    assert found.to_dict()["better"] == pytest.approx(np.mean((good(X) == y) & (weak(X) != y)))
    assert found.kl == 0 and found.bound == pytest.approx(bounds_of(found, found.to_dict()))
    groups = np.arange(len(y)) % 41
    found = gp.holdout(good, DATA, against=weak, groups=groups, given=1, loss=gp.Loss.costs(COSTS))
    table = pd.Series((COSTS[y, good(X)] - COSTS[y, weak(X)])[y == 1]).groupby(groups[y == 1]).mean()
    assert -1e-12 < found.bound - by_hand(found, table.to_numpy()[None], np.ones(1), 3.5) < 1e-7
    with pytest.raises(ValueError, match="pairs"):
        gp.holdout(good, DATA, against=weak, loss="auc")


def test_the_rest_of_a_collection(summed):
    found = summed.certificate(of="draw", batch=1800)
    assert found.bound == gp.bounds.transductive(found.risk, found.kl, 200, 1800, 0.05)
    assert f"at most {int(1800 * found.bound)} of the other 1,800 rows" in str(found)
    assert not any("independent" in line or "distribution" in line for line in found.assumptions)
    assert summed.certificate(of="vote", batch=1800).bound == 2 * summed.certificate(batch=1800).bound


class Refers:
    """A baseline that knows one more class than the rows have, and always names it."""

    classes_ = np.arange(3)

    def predict(self, X):
        return np.full(len(X), 2)


def test_a_baselines_answer_without_a_cost_is_not_charged_the_worst(summed):
    """Referring costs 0.1, less than the posterior does. Charged 1 instead, it would seem beaten."""
    labels = pd.Index([2, 0, 1])
    loss = gp.Loss.costs(pd.DataFrame([[0, 1, 1], [0.1, 0, 1], [0.1, 1, 0]], labels, labels))
    with pytest.raises(ValueError, match="the baseline answers 2"):
        summed.certificate(loss=loss, against=Refers(), data=DATA)
    with pytest.raises(ValueError, match="the baseline answers 2"):
        gp.holdout(weak, DATA, loss=gp.Loss.costs(COSTS), against=Refers())
    assert gp.holdout(weak, DATA, loss=loss, against=Refers()).to_dict()["baseline_risk"] == pytest.approx(
        0.1
    )
    assert summed.certificate(against=Refers(), data=DATA).to_dict()["baseline_risk"] == 1
