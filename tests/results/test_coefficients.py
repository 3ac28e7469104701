"""The formula of `draw_coefficients` gives `predict_draw`'s answers, with NumPy alone."""

import json

import numpy as np
import pandas as pd
import pytest

import gibbspost as gp

RUN = {"draws": 2, "chains": 1, "particles": 8, "moves": 0, "progress": False}


def table(m, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "size": np.where(rng.random(m) < 0.1, np.nan, 50 + 9 * rng.standard_t(1.5, m)),
            "intercept": rng.normal(size=m),
            "ward": rng.choice(np.array(["North", "south", "rare", None]), m, p=[0.45, 0.4, 0.04, 0.11]),
        }
    )


def scores(coefficients, rows, clip=True):
    def value(feature):
        cells = rows[feature["column"]]
        if "level" in feature:
            return (
                np.array([cell.lower() if isinstance(cell, str) else "" for cell in cells])
                == feature["level"]
            )
        numbers = np.where(np.isnan(cells), feature["fill"], cells)
        return np.clip(numbers, feature["low"], feature["high"]) if clip else numbers

    features = json.loads(json.dumps(coefficients.attrs["features"], allow_nan=False))
    return np.column_stack([*map(value, features), np.ones(len(rows))]) @ coefficients.to_numpy()


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (gp.Linear(), ["no", "yes"]),
        (gp.Linear(drop_first=True), ["a", "b", "c"]),
        (gp.Linear(intercept=False, columns=["ward", "size"]), ["no", "yes"]),
        (gp.LearnedPrior(gp.Linear()), ["no", "yes"]),
    ],
)
def test_the_formula_names_the_same_classes(model, labels):
    train = table(300, 0).assign(y=np.random.default_rng(0).choice(labels, 300))
    post = gp.sample(train, 0.01, target="y", model=model, reserve=100, **RUN)
    new = table(3000, 1)
    coefficients = post.draw_coefficients()
    found = scores(coefficients, new)
    assert coefficients.columns.tolist() == (labels[1:] if len(labels) == 2 else labels)
    codes = (found[:, 0] > 0).astype(int) if len(labels) == 2 else found.argmax(axis=1)
    assert (np.array(labels)[codes] == post.predict_draw(new)).all()
    assert not np.allclose(scores(coefficients, new, clip=False), found)
    assert "clipped" in repr(coefficients)


def test_a_regression_gets_its_values():
    train = table(100, 0).assign(y=np.random.default_rng(0).normal(30, 5, 100))
    post = gp.sample(train, 0.01, target="y", loss="squared", **RUN)
    new = table(50, 1)
    assert scores(post.draw_coefficients(), new)[:, 0] == pytest.approx(post.predict_draw(new))


def test_other_models_are_refused():
    X = np.random.default_rng(0).normal(size=(60, 2))
    post = gp.sample((X, X[:, 0] > 0), model=gp.Voters([lambda X: X[:, 0] > 0]))
    with pytest.raises(ValueError, match="linear in the columns"):
        post.draw_coefficients()
