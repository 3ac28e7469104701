from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare

from gibbspost.data import permutation, prepare, read

pytestmark = pytest.mark.usefixtures("split_by_place")


def dataset(m, edit=lambda X: X):
    return read((edit(np.random.default_rng(1).normal(size=(m, 2))), np.arange(m) % 2))


def test_permutation_is_uniform_and_apart_from_the_users_stream():
    counts = Counter(tuple(permutation(4, seed)) for seed in range(2400))
    assert len(counts) == 24
    assert chisquare(list(counts.values())).pvalue > 0.001
    assert (permutation(50, 0) != np.random.default_rng(0).permutation(50)).any()


@pytest.mark.parametrize(("m", "size"), [(4, 2), (10, 5), (50, 10), (569, 24), (50_000, 200)])
def test_default_reserve_is_a_prefix_and_the_rest_is_certified(m, size):
    split = prepare(dataset(m), split_seed=3).split
    np.testing.assert_array_equal(split.fit_rows, permutation(m, 3)[:size])
    assert sorted([*split.fit_rows, *split.certified_rows]) == list(range(m))
    assert not split.leaks


def test_reserve_is_extended_on_the_evidence_of_its_own_rows():
    first = permutation(2000, 0)[:45]
    in_reserve = np.isin(np.arange(2000), first)[:, None]
    assert len(prepare(dataset(2000, lambda X: X * ~in_reserve)).split.fit_rows) == 100
    assert len(prepare(dataset(2000, lambda X: X * in_reserve)).split.fit_rows) == 45
    text = dataset(2000, lambda X: pd.DataFrame(np.where(X > 0, "up", "down")))
    assert len(prepare(text).split.fit_rows) == 100
    assert len(prepare(text, reserve=30).split.fit_rows) == 30


@pytest.mark.parametrize(
    ("edit", "options", "fitted", "certified", "leaks"),
    [
        (np.asarray, {"fits": False}, 0, 100, False),
        (np.asarray, {"fits": False, "reserve": 0}, 0, 100, False),
        (np.asarray, {"reserve": 0}, 100, 100, True),
        (pd.DataFrame, {"fits": False}, 10, 90, False),
        (pd.DataFrame, {"fits": False, "reserve": 0}, 100, 100, True),
        (np.asarray, {"prior_fraction": 0.5}, 50, 50, False),
        (np.asarray, {"prior_fraction": 0.5, "reserve": 0}, 50, 50, False),
        (np.asarray, {"prior_fraction": 0.2, "reserve": 30}, 30, 70, False),
        (np.asarray, {"prior_fraction": 0.001, "fits": False}, 1, 99, False),
    ],
)
def test_fitted_rows_are_certified_only_with_a_leak(edit, options, fitted, certified, leaks):
    split = prepare(dataset(100, edit), **options).split
    assert (len(split.fit_rows), len(split.certified_rows), split.leaks) == (fitted, certified, leaks)
    assert bool(set(split.fit_rows) & set(split.certified_rows)) == leaks


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reserve": 20}, "leaves none"),
        ({"reserve": -1}, "whole number"),
        ({"reserve": 0.2}, "number of rows"),
        ({"split_seed": None}, "split_seed"),
        ({"prior_fraction": 0.99}, "leaves none"),
        ({"prior_fraction": float("nan")}, "must be in"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        prepare(dataset(20), **options)
