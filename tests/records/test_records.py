"""A result is a thin class over its record, and older pickles of results hold the record's fields."""

import pickle

import numpy as np
import pytest

import gibbspost as gp
from gibbspost.results.base import record_of
from gibbspost.storage.format import as_stored

RNG = np.random.default_rng(0)
X = RNG.random((300, 2))
DATA = (X, (X[:, 0] > 0.5) ^ (RNG.random(300) < 0.1))


def low(X):
    return X[:, 0] > 0.3


def middle(X):
    return X[:, 0] > 0.5


VOTERS = gp.Voters([low, middle])
VERBS = {
    "sample": lambda data: gp.sample(data, 0.5, model=VOTERS, draws=2),
    "sweep": lambda data: gp.sweep(data, [0.1, 0.5], model=VOTERS),
    "select": lambda data: gp.select(data, [VOTERS, VOTERS], weights=[1, 0], draws=2),
}


@pytest.mark.parametrize("verb", VERBS)
def test_a_pickle_of_either_layout_opens(verb):
    result = VERBS[verb](DATA)
    state = as_stored(record_of(result))[1] | {"diagnostics": "a cached value"}
    if verb == "select":
        state["posteriors"] = result.posteriors
    older = object.__new__(type(result))
    older.__setstate__(state)
    for opened in (older, pickle.loads(pickle.dumps(result))):
        assert repr(opened) == repr(result)
        assert opened.certificate() == result.certificate()
        assert opened.certificate().guaranteed


def test_a_result_cannot_be_edited():
    with pytest.raises(AttributeError):
        VERBS["sample"](DATA).lam = 2.0


@pytest.mark.parametrize("verb", VERBS)
def test_a_caution_is_printed_before_and_after_saving(verb, tmp_path):
    rows = np.append(np.arange(300), 0)
    result = VERBS[verb]((X[rows], DATA[1][rows]))
    result.save(tmp_path / "result.nc")
    for shown in (result, gp.load(tmp_path / "result.nc")):
        assert "A few rows repeat" in repr(shown)
        assert "independent draws from the distribution" not in repr(shown)


def test_a_local_bound_does_not_pay_for_the_reported_lams():
    one, three = (gp.sweep(DATA, lams, model=VOTERS) for lams in ([0.5], [0.1, 0.3, 0.5]))
    assert three.local_bound().ledger == one.local_bound().ledger
    of_one, of_three = (swept.posterior(0.5).certificate(of="draw") for swept in (one, three))
    assert of_three.penalty == pytest.approx(of_one.penalty + np.log(3))
