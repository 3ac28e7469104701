"""The fit that the pilot's sampler has made to its particles, at the end of a climb from the prior."""

from gibbspost.sampling.pilot.state import FitRefusedError, Fitted, Pilot
from gibbspost.sampling.pilot.statistics import has_modes

# With slower moves, the energy is too rough for the particles to give a fit.
_MAX_AUTOCORRELATION_TIME = 10.0


def fit(pilot: Pilot) -> Fitted:
    rungs, bound, saw_modes = pilot.climb
    scale_free = pilot.target.scale_free
    if saw_modes or any(has_modes(rung.points.z, scale_free=scale_free) for rung in rungs if rung.share == 1):
        raise FitRefusedError("the pilot saw several modes")
    if rungs[-1].time > _MAX_AUTOCORRELATION_TIME:
        raise FitRefusedError("the posterior is too cold for one")
    sampler = pilot.samplers[pilot.sampler]
    tuning = rungs[-1].tuning if sampler.follows_force else rungs[-1].tuning.without_leapfrog()
    return Fitted(
        rungs[-1].lam, tuning, "fitted_hmc" if sampler.on_jax else pilot.sampler, bound, rungs=rungs
    )
