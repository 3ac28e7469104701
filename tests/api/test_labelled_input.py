"""What has labels is read by its labels, and groups follow the result."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold

import gibbspost as gp

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 2))
Y = np.where(X[:, 0] + 0.8 * RNG.normal(size=400) > 0, "sick", "well")
FRAME = pd.DataFrame(X, columns=["marker", "age"])
COSTS = pd.DataFrame([[0, 1], [10, 0]], index=["well", "sick"], columns=["well", "sick"])
SORTED_COSTS = gp.Loss.costs([[0, 10], [1, 0]])
CUTS = gp.Voters(
    [lambda X, cut=cut: np.where(X[:, 0] > cut, "sick", "well") for cut in np.linspace(-2, 2, 21)]
)
RUN = {"chains": 2, "draws": 20, "particles": 16, "progress": False}


@pytest.mark.parametrize("frame", [COSTS, COSTS.iloc[:, ::-1], COSTS.iloc[::-1]])
def test_a_frame_of_costs_is_read_by_its_labels(frame):
    named = gp.Loss.costs(frame)
    rule = CUTS.classifiers[15]
    paid = np.mean([COSTS.loc[pair] for pair in zip(Y, rule(X), strict=True)])
    assert gp.holdout(rule, (X, Y), loss=named).risk == pytest.approx(paid)
    post, plain = (gp.sample((X, Y), 0.1, model=CUTS, loss=loss) for loss in (named, SORTED_COSTS))
    assert post.certificate() == plain.certificate() == plain.certificate(loss=named)


def test_a_frame_of_costs_may_name_more_classes_but_not_others():
    wider = COSTS.reindex(index=["well", "dead", "sick"], columns=["dead", "sick", "well"], fill_value=50)
    found = gp.holdout(CUTS.classifiers[15], (X, Y), loss=gp.Loss.costs(wider))
    assert found.to_dict()["value_range"] == [0, 50]
    with pytest.raises(ValueError, match="names the classes 'well', 'sick'"):
        gp.sample((X, Y == "sick"), loss=gp.Loss.costs(COSTS))
    with pytest.raises(ValueError, match="not its rows"):
        gp.Loss.costs(COSTS.reset_index(drop=True))


def test_costs_cover_a_class_that_the_classifier_never_saw():
    grade = np.digitize(X[:, 0], [-0.5, 0.5, 1.5])
    classifier = LogisticRegression().fit(X[:200][grade[:200] != 1], grade[:200][grade[:200] != 1])
    costs = np.subtract.outer(range(4), range(4)) ** 2
    with pytest.warns(UserWarning, match="any other label"):
        found = gp.holdout(classifier, (X[200:], grade[200:]), loss=gp.Loss.costs(costs))
    assert found.risk == pytest.approx(costs[grade[200:], classifier.predict(X[200:])].mean())


def test_certify_aims_at_the_costs():
    priced, plain = (gp.certify((X, Y), loss=loss, **RUN) for loss in (gp.Loss.costs(COSTS), "zero_one"))
    found = priced.certificate()
    assert found.guaranteed and found.method == plain.certificate().method == "catoni"
    assert found.risk < found.bound < 0.8 * plain.certificate(loss=SORTED_COSTS).bound
    with pytest.raises(ValueError, match="for hinge, use sample"):
        gp.certify((X, Y), loss="hinge")


def test_the_auc_of_a_posterior_ranks_by_its_chances():
    post = gp.sample((X[:200], Y[:200]), 0.05, model=CUTS)
    chances = post.predict_proba(X[200:])[:, 1]
    wrong = (chances[Y[200:] == "well"][:, None] <= chances[Y[200:] == "sick"] + 1e-12).mean()
    assert gp.holdout(post, (X[200:], Y[200:]), loss="auc").risk == pytest.approx(wrong, abs=0.005)


def test_voters_get_their_columns_by_name():
    fitted = LogisticRegression().fit(FRAME[:100], Y[:100])
    later = FRAME[100:][["age", "marker"]].assign(state=Y[100:])
    for voter in (fitted, lambda X: np.where(X["marker"] > 0, "sick", "well")):
        post = gp.sample(later, 1.0, target="state", model=gp.Voters([voter]))
        assert (post.predict(FRAME) == getattr(voter, "predict", voter)(FRAME)).all()
    for voter in (lambda X: fitted.predict(X), lambda X: X["weight"] > 0):
        with pytest.raises(ValueError, match="voter 0 reads columns by name"):
            gp.sample(later, 1.0, target="state", model=gp.Voters([voter]))


def test_a_voter_that_takes_a_dummy_for_a_text_column_is_refused():
    table = pd.DataFrame({"guess": np.where(X[:, 0] > 0, "sick", "well"), "y": Y})
    assert gp.sample(table, target="y", model=gp.Voters([lambda X: X["guess"]])).risk < 0.3
    with pytest.raises(ValueError, match=r"dummy 'guess=sick'.*X\['guess'\]"):
        gp.sample(table, target="y", model=gp.Voters([lambda X: X[:, 0]]))


@pytest.mark.parametrize("name", ["y", "groups", "sample_weight"])
def test_a_series_in_another_order_is_refused(name):
    given = {"y": pd.Series(Y), "groups": pd.Series(np.arange(400) // 2), "sample_weight": FRAME["age"].abs()}
    given[name] = given[name].sample(frac=1, random_state=0)
    labels = given.pop("y")
    for fit in (lambda: gp.sample((FRAME, labels), **given), lambda: gp.PBGD().fit(FRAME, labels, **given)):
        with pytest.raises(ValueError, match=f"{name} has the index of X in another order"):
            fit()


def test_holdout_uses_the_groups_that_the_result_was_fitted_with():
    herd = FRAME.assign(cow=np.arange(400) // 10, y=Y)
    post = gp.sample(herd[:200], 1.0, target="y", groups="cow", model=CUTS)
    learner = gp.PBGD().fit(herd[:200].drop(columns="y"), Y[:200], groups="cow")
    for fitted in (post, learner):
        found = gp.holdout(fitted, herd[200:], target="y")
        assert found.guaranteed and found.m == 20
        assert "groups=False" in gp.holdout(fitted, herd[200:].drop(columns="cow"), target="y").assumptions[0]
        found = gp.holdout(fitted, herd[200:], target="y", groups=False)
        assert found.guaranteed and found.m == 200


@pytest.mark.parametrize("estimator", [gp.PBGD(), gp.MinCq(), gp.GibbsClassifier(model=CUTS)], ids=type)
def test_a_search_with_routing_passes_its_groups_on_unasked(estimator):
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(estimator, {"reserve": [10]}, cv=GroupKFold(2))
        search.fit(X, Y, groups=np.arange(400) // 10)
    assert search.best_estimator_.certificate().m <= 40


def test_copies_in_a_rare_class_end_the_bounds_that_rest_on_it():
    rows = np.r_[np.flatnonzero(Y == "well"), np.flatnonzero(Y == "sick")[[0, 0, 0, 0, 1, 1, 1, 1]]]
    data = X[rows], Y[rows]
    post = gp.sample(data, 1.0, model=CUTS)
    for issue in (post.certificate, lambda **asked: gp.holdout(CUTS.classifiers[9], data, **asked)):
        assert issue().guaranteed and issue(given="well").guaranteed
        for asked in ({"given": "sick"}, {"loss": SORTED_COSTS}):
            assert "of the 8 rows of class 'sick'" in issue(**asked).assumptions[0]
    assert not gp.holdout(lambda X: X[:, 0], data, loss="auc").guaranteed


def test_copies_among_many_flags_are_seen():
    flags = RNG.integers(2, size=(400, 60))
    assert gp.PBGD().fit(flags, Y).certificate().guaranteed
    assert not gp.PBGD().fit(flags[np.arange(400) % 300], Y[np.arange(400) % 300]).certificate().guaranteed


def test_holdout_notices_a_few_training_rows_of_two_columns():
    fitted = gp.PBGD().fit(X[:200], Y[:200])
    assert not gp.holdout(fitted, (X[192:], Y[192:])).guaranteed
    assert gp.holdout(fitted, (X[200:], Y[200:])).guaranteed
