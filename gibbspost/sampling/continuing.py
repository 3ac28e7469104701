"""Sampling on from a sweep, whose plan tells the user's sampler and the ladder."""

from typing import NamedTuple

import numpy as np

from gibbspost.models.target import Target
from gibbspost.sampling.anneal import Population
from gibbspost.sampling.chains import Chains
from gibbspost.sampling.options import Run
from gibbspost.sampling.pilot.driver import make_plan
from gibbspost.sampling.pilot.search import Goal
from gibbspost.sampling.plan import Plan
from gibbspost.sampling.run import anneal_and_draw, anneal_and_observe, draw_from


def draw_on(
    target: Target, lam: float, run: Run, starts: np.ndarray, log_z: np.ndarray, nans: int
) -> tuple[Plan, Chains]:
    """A pilot of their own tunes the draws as `sample` would. It has not seen the sweep's runs."""
    pilot = make_plan(target, Goal(lam, from_prior=True), run)
    return pilot.plan, draw_from(target, pilot, run, starts, log_z, nans)


def draw_afresh(target: Target, lam: float, run: Run) -> tuple[Plan, Chains]:
    pilot = make_plan(target, Goal(lam), run)
    return pilot.plan, anneal_and_draw(target, pilot, run)


class _Kept(NamedTuple):
    z: np.ndarray
    energy: np.ndarray


def replayed(target: Target, plan: Plan, run: Run, rung: int, energy: np.ndarray) -> np.ndarray:
    """The particles at a rung, which had this `energy`. Keeping those of every rung could take gigabytes."""

    def observe(reached: int, chains: tuple[int, ...], population: Population) -> _Kept:
        kept = slice(None if reached == rung else 0)
        return _Kept(population.z[:, kept].copy(), population.energy[:, kept].copy())

    seen = anneal_and_observe(target, plan, run, _Kept, observe).seen
    if not np.array_equal(seen.energy, energy, equal_nan=True):
        raise ValueError(
            "the sweep's particles cannot be rebuilt, since it was run with other hardware or versions; "
            "use posterior(lam), which has a certificate of its own"
        )
    return seen.z.astype(np.float64)
