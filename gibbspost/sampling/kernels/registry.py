"""The samplers by the names that users give and that files store. Each is imported when it is first used."""

from pkgutil import resolve_name
from typing import Protocol, runtime_checkable

import numpy as np

from gibbspost.models.target import Target
from gibbspost.sampling.kernels.base import Placement, Sampler
from gibbspost.sampling.plan import Plan

AUTO = "auto"
# Before a sampler's name, among the entrants of a race.
TEMPERED = "tempered "
SAMPLERS: dict[str, str | type[Sampler]] = {
    "nuts": "gibbspost.sampling.kernels.nuts:NUTS",
    "hmc": "gibbspost.sampling.kernels.hmc:HMC",
    "slice": "gibbspost.sampling.kernels.slice:Slice",
    "exact_hmc": "gibbspost.sampling.kernels.exact_hmc:ExactHMC",
}
# Only the table of routes picks these.
_PILOTS_OWN = {
    "fitted_hmc": "gibbspost.sampling.kernels.fitted_hmc:FittedHMC",
    "mixture_hmc": "gibbspost.sampling.kernels.mixture_hmc:MixtureHMC",
    "smoothed_walk": "gibbspost.sampling.kernels.lockstep:SmoothedWalk",
    "flying_walk": "gibbspost.sampling.kernels.lockstep:FlyingWalk",
    "elliptical": "gibbspost.sampling.kernels.elliptical:Elliptical",
    "exact_hmc_near": "gibbspost.sampling.kernels.exact_hmc:NearHMC",
}


def names() -> tuple[str, ...]:
    """What `sampler=` takes."""
    return (AUTO, *SAMPLERS)


def find(name: str) -> type[Sampler]:
    entry = (SAMPLERS | _PILOTS_OWN)[name]
    return resolve_name(entry) if isinstance(entry, str) else entry


@runtime_checkable
class Temperable(Protocol):
    """A sampler whose transitions can visit warmer levels and return.

    Attributes:
        levels: Rows of lam and a guess at log Z, from the coldest.
        visits: For each call, its flights at each level, and the sums of their energies.
    """

    levels: np.ndarray
    visits: list[np.ndarray]

    def tempered(self, levels: np.ndarray) -> Sampler: ...


class Samplers(dict[str, Sampler]):
    """The samplers of one target by name, each made when it is first asked for."""

    def __init__(self, target: Target, placement: Placement | None = None) -> None:
        self.target = target
        self.placement = placement or Placement()

    def __missing__(self, name: str) -> Sampler:
        return self.setdefault(name, find(name)(self.target, self.placement))

    def drawing(self, plan: Plan) -> Sampler:
        """The one that makes the plan's draws."""
        sampler = self[plan.sampler]
        if plan.levels is None:
            return sampler
        assert isinstance(sampler, Temperable)
        return sampler.tempered(plan.levels)
