"""The one search for lam, on a posterior whose risk and KL are known exactly."""

import numpy as np
import pytest

from gibbspost.bounds import seeger
from gibbspost.sampling.pilot.search import Estimate, Search, best_estimate
from tests.exact import Arcs, noisy_halfplane
from tests.sampling.support import problem_of

DATA = noisy_halfplane(m=400)
ARCS = Arcs(*DATA)


def estimate(lam):
    lam = max(lam, 0.01)
    return Estimate(lam, ARCS.risk(lam), ARCS.kl(lam), seeger(ARCS.risk(lam), ARCS.kl(lam), 400, 0.05), None)


@pytest.mark.parametrize("surrogate", [False, True])
@pytest.mark.parametrize("first", [0, 0.1, 5])
def test_it_finds_the_best_bound_from_above_or_below(first, surrogate):
    least = min(estimate(lam).bound for lam in np.geomspace(0.01, 10, 200))
    found = best_estimate(
        Search(None, 400, 0.05, surrogate=surrogate), problem_of(DATA).target, estimate, first
    )
    assert found.bound <= 1.011 * least < estimate(found.lam / 1.5).bound
