"""The bounds on one draw, another loss and one class fail no more often than delta, even on starved runs."""

import numpy as np
import pytest
from scipy import stats

from tests.statistical import coverage_paths
from tests.statistical.coverage import gaps

SETS = 20
DELTA = 0.5
LIMIT = stats.binom.ppf(0.99, SETS, DELTA)


@pytest.mark.parametrize("setting", ["sorted", "coin flips"])
def test_each_question_is_covered(setting):
    found = gaps(coverage_paths.asked, setting, SETS, DELTA)
    assert len(found) == 10
    for name, gap in found.items():
        assert np.count_nonzero(~(gap >= 0)) <= LIMIT, name


def test_the_best_of_many_draws_is_not_covered_and_the_picked_one_is():
    honest, cheating = gaps(coverage_paths.best_of_many, "coin flips", SETS, DELTA).values()
    assert (honest < 0).sum() <= LIMIT < (cheating < 0).sum()


def test_runs_and_sweeps_from_a_fit_are_covered():
    found = gaps(coverage_paths.propagated, "coin flips", SETS, DELTA)
    assert len(found) == 5
    for name, gap in found.items():
        assert np.count_nonzero(~(gap >= 0)) <= LIMIT, name
