"""A voter is called once for each row, and what a run remembers of it goes no further."""

import pickle

import numpy as np
import pytest

import gibbspost as gp
from gibbspost.results.base import record_of

X = np.random.default_rng(0).normal(size=(3000, 2))
y = (X.sum(axis=1) > 0).astype(int)
CALLS = []
SIGN = [1]


def voter(rows):
    CALLS.append(len(rows))
    return (SIGN[0] * rows[:, 0] > 0).astype(int)


def test_each_row_is_asked_once_and_256_twice():
    CALLS.clear()
    post = gp.sweep((X, y), [0.1, 1], model=gp.Voters([voter])).posterior(1)
    post.certificate(against=lambda rows: np.ones(len(rows)), data=(X, y))
    assert sum(CALLS) == len(X) + 256
    CALLS.clear()
    assert post.evaluate((-X, y)).draw_risk == pytest.approx(np.mean((X[:, 0] < 0) != y))
    assert sum(CALLS) == len(X)


def test_neither_verify_nor_a_pickle_trusts_the_remembered_votes(monkeypatch):
    post = gp.sample((X, y), 1.0, model=gp.Voters([voter]))
    assert record_of(pickle.loads(pickle.dumps(post))).setup.predictor.known is None
    assert gp.verify(post, (X, y)).bound == post.certificate().bound
    monkeypatch.setitem(globals(), "SIGN", [-1])
    with pytest.raises(ValueError, match="not verified"):
        gp.verify(post, (X, y))
