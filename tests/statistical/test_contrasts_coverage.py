"""Bounds on a gain and on the rest of a collection cover at delta = 0.5, and their misuses do not."""

import numpy as np
import pytest
from scipy.stats import binom

from tests.statistical import coverage_contrasts as paths
from tests.statistical.coverage import gaps


@pytest.mark.parametrize(
    ("path", "sets"),
    [
        (paths.gains_of_sums, 30),
        (paths.gains_of_runs, 20),
        (paths.gains_held_out, 100),
        (paths.cheating_on_baselines, 30),
        (paths.rest_of_sums, 30),
        (paths.rest_of_runs, 20),
    ],
)
def test_only_the_cheats_fail_too_often(path, sets):
    for name, found in gaps(path, "coin flips", sets, 0.5).items():
        failures = np.count_nonzero(~(found >= 0))
        assert (failures > binom.ppf(0.99, sets, 0.5)) == name.startswith("CHEAT"), (name, failures)
