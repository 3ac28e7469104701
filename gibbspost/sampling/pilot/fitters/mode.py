"""The Laplace fit of any smooth energy with few parameters, unless there is a sign of a second mode.

The pilot climbs to the posterior of a few rows. That is wide, and should reach every mode of all rows.
"""

import math

import numpy as np

from gibbspost.sampling import costs
from gibbspost.sampling.kernels.fitted_hmc import FittedHMC
from gibbspost.sampling.kernels.registry import Samplers
from gibbspost.sampling.pilot.climb import MIN_ROWS_PER_PARAMETER, MIN_SUBSAMPLE, Climber
from gibbspost.sampling.pilot.fitters.laplace import ROUNDS, descend, root_of_inverse
from gibbspost.sampling.pilot.fitters.searching import kernel_of
from gibbspost.sampling.pilot.search import Goal
from gibbspost.sampling.pilot.state import FitRefusedError, Fitted, Pilot
from gibbspost.sampling.pilot.statistics import has_modes
from gibbspost.sampling.plan import Tuning

# From the climb's particles, on all rows. All must end within one deviation of the fit's centre.
_DESCENTS = 12


def fit(pilot: Pilot) -> Fitted:
    target = pilot.target
    kernel = kernel_of(pilot)
    lam = pilot.goal.lam
    assert lam is not None
    rows = min(max(MIN_SUBSAMPLE // 2, MIN_ROWS_PER_PARAMETER * target.dim), target.count // 4)
    few = Samplers(target.subsampled(np.sort(pilot.rng.permutation(target.count)[:rows])), kernel.placement)
    warm = Goal(min(lam, max(lam, 1) * rows / target.count))
    climber = Climber(few, pilot.sampler, pilot.rng, costs.BATCH, pilot.run.settings)
    last = climber.climb(warm, pilot.report).rungs[-1]
    z = last.points.z.astype(np.float64)
    if has_modes(z, scale_free=False):
        raise FitRefusedError("the pilot saw several modes")
    narrowed = math.sqrt(last.lam / lam) * last.tuning.factor
    tuning = _from_gradients(kernel, last.tuning.at(lam)._replace(factor=narrowed, center=z[0]))

    def distances(z: np.ndarray) -> np.ndarray:
        return np.linalg.norm(tuning.whiten(np, z - tuning.center), axis=-1)

    outermost = z[np.argsort(-distances(z))[: _DESCENTS // 2]]
    for start in (*outermost, *z[:: 2 * len(z) // _DESCENTS]):
        if not distances(descend(kernel, tuning, start)[0]) < 1:
            raise FitRefusedError("the pilot saw several modes")
    # Moves that rest on a poor fit could miss a funnel and not know it.
    return Fitted(lam, tuning, max_squared_length=1 + target.dim / 10)


def _from_gradients(kernel: FittedHMC, tuning: Tuning) -> Tuning:
    """The curvature is the change of the gradient over a standard deviation, which smooths a loss's kinks."""
    for _ in range(ROUNDS):
        center = descend(kernel, tuning, tuning.center)[0]
        axes = tuning.factor.T
        gradients = kernel.potential(center + np.vstack([axes, -axes]), float(tuning.lam))[1] @ tuning.factor
        change = (gradients[: len(axes)] - gradients[len(axes) :]) / 2
        tuning = tuning._replace(center=center, factor=tuning.factor @ root_of_inverse(change + change.T, 2))
    return tuning
