"""Bounds on groups and on pairs cover at their rate, here delta = 0.5, and their misuses do not."""

import numpy as np
import pytest
from scipy.stats import binom

from tests.statistical import coverage_rows as paths
from tests.statistical.coverage import gaps


@pytest.mark.parametrize(
    ("path", "sets"),
    [
        (paths.grouped_sums, 40),
        (paths.grouped_runs, 20),
        (paths.held_out_costs, 100),
        (paths.ranked_held_out, 100),
        (paths.ranked, 20),
        (paths.cheating_on_groups, 20),
    ],
)
def test_only_the_cheats_fail_too_often(path, sets):
    for name, found in gaps(path, "coin flips", sets, 0.5).items():
        failures = np.count_nonzero(~(found >= 0))
        assert (failures > binom.ppf(0.99, sets, 0.5)) == name.startswith("CHEAT"), (name, failures)
