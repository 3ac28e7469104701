"""Rows that are sorted by label keep delta under the default `split_seed`. A split by place does not."""

import numpy as np
import pytest
from scipy import stats

import gibbspost as gp
from gibbspost.api.baselines import HeldOutSVM
from gibbspost.api.problem import split_for
from gibbspost.data import read

SETS = 30
DELTA = 0.05
LEAST_RISK = 0.3
LIMIT = stats.binom.ppf(0.999, SETS, DELTA)


def held_out(data):
    dataset = read(data)
    halves = split_for(gp.LearnedPrior(gp.Linear()), dataset, None, 0)
    return HeldOutSVM.train(gp.Linear(), dataset, halves).certificate(DELTA)


def certified(data):
    return gp.certify(data, delta=DELTA, chains=2, draws=4, particles=16, progress=False).certificate()


def failures(issue):
    """The features are noise, so no classifier's risk is below the share of the smaller class."""
    rngs = map(np.random.default_rng, range(SETS))
    found = [issue((rng.integers(2, size=(560, 1)), np.sort(rng.random(560) < LEAST_RISK))) for rng in rngs]
    assert all(each.guaranteed for each in found)
    return sum(each.bound < LEAST_RISK for each in found)


@pytest.mark.parametrize("issue", [held_out, certified])
def test_sorted_rows_are_covered(issue):
    assert failures(issue) <= LIMIT


def test_a_split_by_place_is_not(monkeypatch):
    monkeypatch.setattr("gibbspost.data.dataset.split_key", lambda contents, split_seed: split_seed)
    assert failures(held_out) > LIMIT
