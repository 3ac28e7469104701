"""A sampler is one class and one entry of the registry."""

import jax
import numpy as np

from gibbspost.models.target import Target
from gibbspost.sampling.kernels import registry
from gibbspost.sampling.kernels.base import Points, Sampler, repeated
from tests.exact import Arcs, noisy_halfplane
from tests.sampling.support import LIMIT, arc_misfit, assert_matches_arcs, thorough

DATA = noisy_halfplane()
ENERGY = jax.jit(Target.energy)


class FreshDraws(Sampler):
    """Independence Metropolis, with the prior as its proposal."""

    sharpness = 1

    def evaluate(self, z, tuning):
        energy = np.asarray(ENERGY(self.target, z))
        return Points(z, energy, np.ones(len(z)), np.zeros(len(z), int))

    def move(self, z, tuning, rngs, moves=1):
        return repeated(lambda z, _: self.once(z, tuning, rngs), z, moves)

    def once(self, z, tuning, rngs):
        each = len(z) // len(rngs)
        proposals = np.concatenate([self.target.draw_prior(rng, each) for rng in rngs])
        old = self.evaluate(z, tuning)
        new = self.evaluate(proposals, tuning)
        thresholds = np.concatenate([rng.exponential(size=each) for rng in rngs])
        accepted = self.sharpness * tuning.lam * (new.energy - old.energy) < thresholds
        z = np.where(accepted[:, None], new.z, z)
        return Points(z, np.where(accepted, new.energy, old.energy), 1.0 * accepted, old.nans)


def test_a_new_sampler_gives_the_exact_posterior(monkeypatch):
    monkeypatch.setitem(registry.SAMPLERS, "fresh", FreshDraws)
    post = thorough(DATA, 0.2, sampler="fresh", draws=30)
    assert_matches_arcs(post, Arcs(*DATA))
    assert "fresh, 24 chains" in str(post)
    monkeypatch.setattr(FreshDraws, "sharpness", 3)
    assert arc_misfit(thorough(DATA, 0.2, sampler="fresh", draws=30).draws["w"], Arcs(*DATA), 0.2) > LIMIT
