"""What a learned prior may depend on, and the arithmetic of its means. Nothing here samples."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier

import gibbspost as gp
from gibbspost.api.problem import make_problem, split_for
from gibbspost.data import Rows, read
from gibbspost.models.priors.blended_prior import BlendedPrior
from gibbspost.models.priors.means import fourier_ridge as ridge
from gibbspost.models.priors.means import trees
from gibbspost.models.priors.means.held_out import folds_of, signed_targets
from gibbspost.models.scaling import fit_scaling

pytestmark = pytest.mark.usefixtures("split_by_place")
M = 80
MODELS = [BlendedPrior(0.5), *map(gp.LearnedPrior, [gp.Linear(), gp.Stumps(2), gp.Kernel(), gp.MLP(2)])]


def table(seed, classes, rows=M):
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) % classes
    colour = np.array(["red", "green", "blue"])[(y + (rng.random(rows) < 0.3)) % 3]
    return pd.DataFrame({"a": rng.normal(y), "b": rng.normal(size=rows) * 50, "colour": colour, "y": y})


def prior_of(model, frame, probe, **options):
    """Numbers that fix the prior: its expected risks, and the law of its scores at the probe."""
    data = split_for(model, read(frame, target="y", **options), None, 0)
    setup = make_problem(model, gp.Loss("zero_one"), data, 0).setup
    predictor = setup.predictor
    X = data.schema.encode(probe)
    if isinstance(getattr(model, "model", None), gp.MLP):
        law = [predictor.mean, predictor.spread, predictor.scaling.transform(X)]
    else:
        values = predictor.rows(X)
        covariance = values @ values.T if predictor.has_fixed_draws else predictor.features.kernel.gram(X, X)
        law = [predictor.design(X)[1], predictor.scale**2 * covariance]
    return np.concatenate([np.ravel(part) for part in (setup.terms.prior_risks, *law)]), data.split


def altered(frame, rows):
    """With other values and labels, a gap, and a level that no other row has."""
    frame = frame.copy()
    frame.loc[rows, "a"] = 100 - 7 * frame.loc[rows, "a"]
    frame.loc[rows, "y"] = (frame.loc[rows, "y"] + 1) % frame["y"].nunique()
    frame.loc[rows[::2], "colour"] = "amber"
    frame.loc[rows[0], "b"] = np.nan
    return frame


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_the_certified_rows_change_neither_the_prior_nor_c(model, classes):
    frame = table(0, classes)
    probe = table(1, classes, 6).drop(columns="y")
    before, split = prior_of(model, frame, probe)
    assert np.array_equal(before, prior_of(model, altered(frame, split.certified_rows), probe)[0])
    frame.loc[split.fit_rows[:9], "a"] *= -1  # the control
    assert not np.allclose(before, prior_of(model, frame, probe)[0])


@pytest.mark.parametrize("model", [MODELS[0], gp.LearnedPrior(gp.Kernel())], ids=repr)
def test_the_certified_groups_and_their_sizes_change_neither(model):
    frame = table(0, 2).assign(patient=np.arange(M) // 2)
    probe = table(1, 2, 6).drop(columns="y")
    before, split = prior_of(model, frame, probe, groups="patient")
    assert not set(frame["patient"][split.fit_rows]) & set(frame["patient"][split.certified_rows])
    more = table(2, 2, 2000).assign(patient=frame["patient"][split.certified_rows[0]])
    longer = pd.concat([altered(frame, split.certified_rows), more], ignore_index=True)
    assert np.array_equal(before, prior_of(model, longer, probe, groups="patient")[0])


def numbers(classes, rows=30):
    frame = table(0, classes, rows)
    return Rows(frame[["a", "b"]].to_numpy(), frame["y"].to_numpy())


@pytest.mark.parametrize("groups", [None, np.arange(30) // 3])
def test_a_ridges_held_out_scores_are_those_of_a_fit_without_the_example(groups):
    rows = numbers(3)._replace(groups=groups)
    gram = np.exp(-((rows.X[:, :1] - rows.X[:, 0]) ** 2))
    targets = signed_targets(rows.y, 3)
    folds = folds_of(rows, 30 if groups is None else 4)
    _, scores = next(ridge.ridge_path(gram, targets, None if groups is None else folds))
    for fold in np.unique(folds):
        out = folds == fold
        kept = folds != fold
        weights = np.linalg.solve(gram[np.ix_(kept, kept)] + 1e-3 * np.eye(kept.sum()), targets[kept])
        np.testing.assert_allclose(scores[out], gram[np.ix_(out, kept)] @ weights, atol=1e-6)
    assert groups is None or (folds.reshape(-1, 3) == folds[::3, None]).all()


@pytest.mark.parametrize("frequencies", [60, 600])
def test_a_ridge_on_many_rows_learns_a_ring(frequencies, monkeypatch):
    monkeypatch.setattr(ridge, "TUNING_ROWS", 100)
    monkeypatch.setattr(ridge, "_FREQUENCIES", frequencies)
    X = np.random.default_rng(0).standard_normal((1000, 2))
    y = ((X**2).sum(axis=1) > 1.4).astype(int)
    rows = Rows(X[:500], y[:500])
    held = np.arange(500) % 5 == 0
    fit, scores = ridge.fit_ridge(rows, 1, fit_scaling(rows.X, standardize=True), held, 0)
    assert len(fit.weights) == 2 * frequencies + 1
    assert np.mean((scores[:, 0] > 0) == rows.y[held]) > 0.9
    assert np.mean((fit.scores(X[500:])[:, 0] > 0) == y[500:]) > 0.93


@pytest.mark.parametrize("classes", [2, 3])
def test_trees_kept_as_arrays_score_as_scikit_learn_does(classes):
    rows = numbers(classes)
    probe = numbers(classes, 200).X
    scaling = fit_scaling(rows.X, standardize=False)
    kept = trees.grow_forest(rows, 1 if classes == 2 else classes, scaling, 0, for_fold=True)
    grown = ExtraTreesClassifier(len(kept.roots), max_features=1 / 3, random_state=0).fit(rows.X, rows.y)
    expected = 2 * grown.predict_proba(probe)[:, classes == 2 :] - 1
    np.testing.assert_allclose(kept.scores(probe), expected, atol=1e-6)
