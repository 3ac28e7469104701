"""What the parts of one pilot share, and what they hand to each other."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gibbspost.sampling import costs
from gibbspost.sampling.kernels.base import Points
from gibbspost.sampling.kernels.registry import Samplers
from gibbspost.sampling.options import Run
from gibbspost.sampling.pilot.climb import Climb, Climber
from gibbspost.sampling.pilot.moving import Rung
from gibbspost.sampling.pilot.search import Goal
from gibbspost.sampling.plan import Plan, Tuning
from gibbspost.sampling.seeds import Stage


class Pilot:
    """`sampler` names the move that climbs from the prior. All of the `samplers` may use every thread.

    `doubts` gathers a sentence for each sign that log Z will be wrong, whichever way the chains then start.
    """

    def __init__(
        self, samplers: Samplers, sampler: str, goal: Goal, run: Run, can_fall_back: bool = False
    ) -> None:
        self.samplers = samplers
        self.target = samplers.target
        self.sampler = sampler
        self.goal = goal
        self.run = run
        self.can_fall_back = can_fall_back
        self.doubts: list[str] = []
        self.rng = run.seed.rng(Stage.PILOT)

    def report(self, lam: float) -> None:
        self.run.progress.advance(note=f"lam = {lam:.3g}")

    @cached_property
    def climb(self) -> Climb:
        """Made at most once, so that it still serves if a fit to its particles is refused."""
        particles = self.samplers[self.sampler].pilot_particles
        if self.run.particles is not None and self.run.particles <= costs.BATCH:
            particles = costs.BATCH  # The pilot and the chains then share their compiled code.
        climber = Climber(self.samplers, self.sampler, self.rng, particles, self.run.settings)
        return climber.climb(self.goal, self.report)


class FitRefusedError(Exception):
    """Its message tells the user why. The pilot then climbs from the prior."""


class Fitted(NamedTuple):
    """What a fitter returns. Any fit keeps Zhat unbiased, so a poor one costs only tightness.

    Attributes:
        tuning: At that lam, with the fit as its centre and mass.
        kernel: The name of the sampler that crosses the bridge.
        bound: The certificate that a search for lam expects.
        max_squared_length: A longer bridge refuses the fit. None stands for that of the way from the prior.
        max_spread: So does a larger standard deviation of the log weights of its draws.
        other_points: Sets of points that were found without the fit. The draws must reach them.
        rungs: The climb that led to the fit, if any. Its sampler then makes the draws.
        ess: The relative ESS of its weighted draws, if the fitter has measured that.
        points: Points of the posterior that the fitter has then reached.
    """

    lam: float
    tuning: Tuning
    kernel: str = "fitted_hmc"
    bound: float = np.nan
    max_squared_length: float | None = None
    max_spread: float = np.inf
    other_points: Sequence[np.ndarray] = ()
    rungs: Sequence[Rung] = ()
    ess: float = 0.0
    points: Points | None = None


class Path(NamedTuple):
    """How the chains reach the posterior, with the pilot's `points` there. The rest is as in `Fitted`."""

    plan: Plan
    points: Points
    bound: float
    rungs: Sequence[Rung]
    other_points: Sequence[np.ndarray] = ()
