"""Rows that were copied, and hold-out rows that were trained on."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import gibbspost as gp
from gibbspost.data import Rows
from gibbspost.data.repeats import find_copies, remember, row_hashes

RNG = np.random.default_rng(0)
X, FRESH = RNG.standard_normal((2, 300, 5))
Y = RNG.integers(2, size=300)
VOTERS = gp.Voters([lambda rows: (rows[:, 0] > 0).astype(int)])
DISCRETE = {
    "flags": lambda rng, n: rng.integers(2, size=(n, 8)),
    "ages": lambda rng, n: np.c_[rng.integers(30, 80, n), rng.integers(58, 70, n), rng.geometric(0.4, n)],
    "one column": lambda rng, n: rng.integers(1000, size=(n, 1)),
    "rounded": lambda rng, n: rng.standard_normal((n, 1)).round(2),
    "log counts": lambda rng, n: np.log1p(np.floor(rng.lognormal(3, 2, (n, 1)))),
    "powers": lambda rng, n: rng.integers(60, size=(n, 1)) ** np.arange(1, 6),
    "an atom": lambda rng, n: np.maximum(rng.standard_normal((n, 1)) + 0.3 * rng.standard_normal((n, 4)), 0),
}


def certificate(rows, labels):
    return gp.sample((rows, labels), 1.0, model=VOTERS).certificate()


def test_the_hash_is_pinned_since_files_store_it():
    assert row_hashes(np.array([[1.5, -0.0], [1.5, 0.0]])).tolist() == [7452920767229789621] * 2


@pytest.mark.parametrize(
    "columns", [X, X[:, :1], np.hstack([X, FRESH]).round(1)], ids=["wide", "one", "rounded"]
)
@pytest.mark.parametrize(
    "rows",
    [np.arange(900) % 300, RNG.integers(300, size=300), np.arange(350) % 300],
    ids=["thrice", "bootstrap", "some"],
)
def test_copied_rows_are_kept_and_void_the_guarantee(columns, rows):
    for found in (
        certificate(columns[rows], Y[rows]),
        gp.holdout(VOTERS.classifiers[0], (columns[rows], Y[rows])),
    ):
        assert (found.guaranteed, found.m) == (False, len(rows))
        assert "repeat another row" in found.assumptions[0]


def test_a_few_copies_are_counted_and_printed():
    rows = np.arange(303) % 300
    post = gp.sample((X[rows], Y[rows]), 1.0, model=VOTERS)
    assert post.certificate().guaranteed
    assert "(3 of 303)" in str(post)
    assert any("preprocessing upstream" in line for line in post.certificate().assumptions)


@pytest.mark.parametrize("n", [300, 3000])
@pytest.mark.parametrize("kind", DISCRETE)
def test_repeats_by_chance_raise_no_alarm(kind, n):
    rng = np.random.default_rng(1)
    rows, fresh = (DISCRETE[kind](rng, count).astype(float) for count in (n, 3 * n))
    assert len(np.unique(rows, axis=0)) < n
    assert certificate(rows, np.arange(n) % 2).guaranteed
    seen = remember(rows, find_copies(Rows(rows, np.zeros(n)), regression=False)[1])
    assert not seen.include_some_of(fresh)
    assert seen.include_some_of(rows[::-1])


@pytest.mark.parametrize(
    "kind", ["learner", "method", "posterior", "file", "selection", "pipeline", "search"]
)
def test_holdout_knows_our_own_training_rows_in_any_order_or_subset(kind, tmp_path):
    def reloaded():
        gp.sample((X, Y), 1.0, model=VOTERS).save(tmp_path / "post.nc")
        return gp.load(tmp_path / "post.nc", model=VOTERS, data=(X, Y))

    fitted = {
        "learner": lambda: gp.PBGD().fit(X, Y),
        "method": lambda: gp.PBGD().fit(X, Y).predict_gibbs,
        "posterior": lambda: gp.sample((X, Y), 1.0, model=VOTERS),
        "file": reloaded,
        "selection": lambda: gp.select((X, Y), [VOTERS, VOTERS]),
        "pipeline": lambda: make_pipeline(FunctionTransformer(np.negative), gp.PBGD()).fit(X, Y),
        "search": lambda: GridSearchCV(gp.PBGD(variant=3), {"C": [1.0]}, cv=2).fit(X, Y),
    }[kind]()
    for rows in (X[::-1], X[40:60], np.vstack([X[:100], FRESH[:200]])):
        assert "fitted on these very rows" in gp.holdout(fitted, (rows, Y[: len(rows)])).assumptions[0]
    assert gp.holdout(fitted, (FRESH, Y)).guaranteed


def test_holdout_knows_a_tables_rows_through_its_encoding():
    table = pd.DataFrame(X, columns=list("abcde")).assign(kind=np.where(FRESH[:, 0] > 0, "x", "y"))
    fitted = gp.PBGD().fit(table[:200], Y[:200])
    assert not gp.holdout(fitted, (table[190:], Y[190:])).guaranteed
    assert gp.holdout(fitted, (table[200:], Y[200:])).guaranteed
