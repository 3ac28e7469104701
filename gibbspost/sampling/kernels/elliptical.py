"""Elliptical moves on a Student-t fit, for the 0-1 loss where rows far outnumber parameters.

The energy is then a staircase of many small steps around a smooth bowl. Exact HMC would stop at each step,
while this move reads each near row once and skips the far ones.
"""

import numpy as np

from gibbspost.sampling import costs
from gibbspost.sampling.fit import Fit
from gibbspost.sampling.kernels.compiled import elliptical_moves
from gibbspost.sampling.kernels.compiled.fitted import FittedSampler
from gibbspost.sampling.kernels.compiled.frames import BLOCK, Frame, frame_of
from gibbspost.sampling.kernels.compiled.history import History
from gibbspost.sampling.kernels.compiled.margins import aligned_zeros
from gibbspost.sampling.kernels.compiled.sampler import Runner
from gibbspost.sampling.plan import Tuning

# The window spans half of the ellipse. Shorter and longer arcs both mixed more slowly.
_ANGLE_STEP = np.pi / elliptical_moves.WINDOW


class Elliptical(FittedSampler[Frame]):
    def prepare(self, fit: Fit, tuning: Tuning) -> Frame:
        return frame_of(self.planes, fit)

    def runner(self, tuning: Tuning, share: float = 1.0) -> Runner:
        fit, frame = self.prepared(tuning)
        density = frame, fit.dof, float(tuning.lam), share

        def loop(u: np.ndarray, thinning: int, rng: np.random.Generator, history: History) -> None:
            scratch = aligned_zeros(2, BLOCK)
            elliptical_moves.run_chains(
                *density, _ANGLE_STEP, u, thinning, rng, history, scratch, self.placement.stop
            )

        return self.on_fit(fit, loop)

    def cost(self, tuning: Tuning, steps: float | None = None) -> float:
        """A step reads one block. Under the prior a move reads all."""
        return costs.elliptical_move(
            self.target.dim, len(self.planes.jumps) if steps is None else BLOCK * steps
        )
