"""A sampled sweep's certificates must use each chain's own run, at the lam that they name."""

import numpy as np
import pytest

import gibbspost as gp
from tests.exact import Arcs, noisy_halfplane
from tests.sampling.support import LIMIT, PLAIN, chain_misfit

DATA = noisy_halfplane()
LAMS = [0.0, 0.1, 1.0]
ARCS = Arcs(*DATA)


@pytest.fixture(scope="module")
def swept():
    return gp.sweep(DATA, LAMS, model=PLAIN, chains=24, particles=128, progress=False)


def test_khat_is_the_mean_over_the_chains(swept):
    best = int(np.argmin(swept.bound))
    chain_log_z = swept.posterior(draws=1).chain_log_z
    assert np.ptp(chain_log_z) > 0.01
    expected = -chain_log_z.mean() - LAMS[best] * ARCS.m * swept.risk[best]
    assert swept.certificate().kl == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("lam", LAMS[:2])
def test_a_chain_continues_from_a_particle_of_its_own_lam(swept, lam):
    """With one draw a chain cannot forget where it started."""
    errors = ARCS.errors_of(swept.posterior(lam, draws=1).draws["w"])
    assert chain_misfit(errors, ARCS.m * ARCS.risk(lam)) < LIMIT
