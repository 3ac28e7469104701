"""A fit as wide as a standard normal prior. It reaches every mode, and its bridge needs few particles."""

import math

import numpy as np

from gibbspost.sampling.kernels.base import Points
from gibbspost.sampling.pilot.bridging import cross
from gibbspost.sampling.pilot.fitters.mean_field import mean_spread
from gibbspost.sampling.pilot.fitters.searching import kernel_of, searched
from gibbspost.sampling.pilot.state import Fitted, Pilot
from gibbspost.sampling.plan import Tuning, unit_tuning

# The pilot's particles lag behind the chains', so they suit a lam that is lower by about this factor.
_LAG_FACTOR = 1.5


def fit(pilot: Pilot) -> Fitted:
    target = pilot.target
    kernel = kernel_of(pilot)
    tuning = unit_tuning(target, widths=target.is_users)
    tuning = tuning._replace(factor=tuning.factor[:0, :0], scale=np.ones_like(tuning.center))
    if target.is_smoothed:
        with kernel.settings():
            spread = mean_spread(kernel.on_device, *np.split(target.draw_prior(pilot.rng, 16), 2))
        tuning = tuning._replace(width=tuning.width * np.asarray(spread))
    found = searched(pilot, lambda lam, _: tuning.at(lam), _crossed)
    lam = found.lam if pilot.goal.search is None else _LAG_FACTOR * found.lam
    return Fitted(lam, tuning.at(lam), bound=found.bound, max_squared_length=math.inf)


def _crossed(pilot: Pilot, tuning: Tuning) -> tuple[Points, float]:
    """This fit's own draws say nothing of the posterior."""
    crossing = cross(kernel_of(pilot), Fitted(float(tuning.lam), tuning), pilot.rng, pilot.report)
    return crossing.points, crossing.kl
