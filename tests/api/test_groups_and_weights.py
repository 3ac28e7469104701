"""`groups=` and `sample_weight=`: what they do to the posterior and to m, and what they refuse."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import gibbspost as gp
from gibbspost.data import prepare, read
from gibbspost.data.splits import folds
from tests.exact import Arcs, noisy_halfplane

PLAIN = gp.Linear(standardize=False, intercept=False)
RUN = {"chains": 2, "draws": 500, "progress": False}
X, Y = noisy_halfplane()
WEIGHTS = np.random.default_rng(0).integers(4, size=48)
COPIES = np.repeat(np.arange(48), WEIGHTS)
SIZES = np.repeat(np.arange(48), WEIGHTS + 1)
FAN = gp.Voters([lambda X, a=a: np.where(X[:, 0] + a * X[:, 1] > 0, 1, -1) for a in (-2, -0.5, 0, 0.3, 3)])
LEARNERS = [gp.PBGD(model=PLAIN, variant=3, C=1.0), gp.MinCq(model=FAN), gp.KLVote(model=FAN)]


def test_whole_weights_give_the_posterior_of_repeated_rows_and_the_plain_risk():
    post = gp.sample((X, Y), 0.5, model=PLAIN, sample_weight=WEIGHTS, **RUN)
    exact = Arcs(X[COPIES], Y[COPIES])
    assert abs(post.log_z - exact.log_z(0.5)) < 0.3 < abs(post.log_z - Arcs(X, Y).log_z(0.5))
    assert post.risk == pytest.approx(exact.risk(0.5), abs=0.01)
    found = post.certificate()
    assert (found.m, found.risk) == (48, pytest.approx(Arcs(X, Y).errors_of(post.draws["w"]).mean() / 48))


@pytest.mark.parametrize("estimator", [*LEARNERS, gp.GibbsClassifier(lam=0.3, model=FAN)], ids=repr)
def test_estimators_take_weights_as_copies_and_copies_in_a_group_as_one_row(estimator):
    def fit(rows, **options):
        return clone(estimator).fit(X[rows], Y[rows], **options)

    def scores(fitted):
        return (getattr(fitted, "decision_function", None) or fitted.predict_proba)(X)

    plain = fit(...)
    weighted = fit(..., sample_weight=WEIGHTS)
    grouped = fit(SIZES, groups=SIZES)
    assert scores(weighted) == pytest.approx(scores(fit(COPIES)), abs=1e-5)
    assert scores(weighted) != pytest.approx(scores(plain), abs=1e-5)
    assert scores(grouped) == pytest.approx(scores(plain), abs=1e-5)
    assert grouped.certificate().m == 48
    assert grouped.certificate().bound == pytest.approx(plain.certificate().bound, abs=1e-5)
    risk = grouped.evaluate(X[SIZES], Y[SIZES], groups=SIZES).gibbs_risk
    assert risk == pytest.approx(plain.evaluate(X, Y).gibbs_risk, abs=1e-5)


def test_no_split_or_fold_parts_a_group():
    groups = np.random.default_rng(0).permutation(SIZES)
    data = prepare(read((X[groups], Y[groups]), groups=groups), prior_fraction=0.5)
    seen, certified = (set(groups[rows]) for rows in (data.split.fit_rows, data.split.certified_rows))
    assert (len(seen), len(certified), seen & certified) == (24, 24, set())
    assert (pd.Series(folds(len(groups), groups, 5)).groupby(groups).nunique() == 1).all()


def test_compare_counts_groups_in_every_row():
    table = pd.DataFrame({"a": X[SIZES, 0], "b": X[SIZES, 1], "patient": SIZES, "y": Y[SIZES]})
    rows = gp.compare(table, target="y", groups="patient", test=table, lam=0.5, **{**RUN, "draws": 20})
    assert "48 groups" in repr(rows)
    frame = rows.to_frame()
    assert {rows[name].certificate().m for name in frame.index} == {38, 24}
    assert frame["guaranteed"].all()
    assert frame["test_gibbs_risk"].to_numpy() == pytest.approx(frame["train_gibbs_risk"].to_numpy())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": ["a"] * 48}, "one group"),
        ({"groups": [np.nan, *range(47)]}, "missing in row 0"),
        ({"groups": range(47)}, "each of the 48 rows"),
        ({"groups": "patient"}, "With arrays, pass its values"),
        ({"sample_weight": WEIGHTS - 1}, "negative"),
        ({"sample_weight": [np.nan, *WEIGHTS[1:]]}, "NaN or missing in row 0"),
        ({"sample_weight": np.zeros(48)}, "zero in every row"),
        ({"sample_weight": Y > 0}, "only one class"),
    ],
)
def test_bad_groups_and_weights_are_refused(options, message):
    for call in (lambda: gp.sample((X, Y), **options), lambda: gp.PBGD().fit(X, Y, **options)):
        with pytest.raises(ValueError, match=message):
            call()
