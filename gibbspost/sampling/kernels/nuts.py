"""Steered NUTS. Its particles anneal as those of HMC do, since NUTS trees are slow in a batch."""

import numpy as np

from gibbspost.sampling.kernels.base import Block, Generators
from gibbspost.sampling.kernels.hmc import HMC
from gibbspost.sampling.kernels.traced import adaptation, trajectories
from gibbspost.sampling.plan import Tuning


class NUTS(HMC):
    transition = staticmethod(trajectories.nuts_transition)

    def draw(self, z: np.ndarray, tuning: Tuning, rngs: Generators, count: int, thinning: int) -> Block:
        return super().draw(z, adaptation.for_nuts(self.target, tuning), rngs, count, thinning)
