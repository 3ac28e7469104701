"""The pilot must see when its particles lag."""

import numpy as np

from gibbspost.sampling.kernels.nuts import NUTS
from gibbspost.sampling.pilot.moving import MAX_MOVES, Rung, Tuner
from tests.sampling.support import problem_of


def test_the_pilot_moves_on_while_its_particles_lag():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 8))
    sampler = NUTS(problem_of((X, X[:, 0] > 0)).target)
    tuner = Tuner(rng)
    z = sampler.target.draw_prior(rng, 256)
    tuning = sampler.init_tuning(z, rng)
    prior = Rung(0.0, tuning, sampler.evaluate(z, tuning))
    assert tuner.tune_and_move(sampler, prior).moves == 1
    lagging = tuner.tune_and_move(sampler, prior._replace(lam=0.1))
    assert lagging.moves > MAX_MOVES
    assert tuner.tune_and_move(sampler, lagging).moves <= MAX_MOVES
