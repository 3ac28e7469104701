"""The tuning of one rung, and the frozen plan that holds every rung's."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gibbspost.models.target import Target

Arrays = dict[str, np.ndarray]
# HMC does well with any step from its longest stable one down to about this share of it.
_STEP_RATIO = 0.4
# The mass is dense up to this dimension. Beyond it, only the leading half as many coordinates are.
DENSE = 128
# It takes a standard normal to an independent point.
QUARTER_TURN = np.pi / 2
_NESTED = ("tunings", "bridge")


def times(xp: Any, rows: Any, dense: Any, diagonal: Any) -> Any:
    """The rows times a matrix that is `dense` on the leading coordinates and `diagonal` on the rest."""
    if not diagonal.size:
        return rows @ dense
    return xp.concatenate([rows[..., : len(dense)] @ dense, rows[..., len(dense) :] * diagonal], axis=-1)


class Tuning(NamedTuple):
    """What a move needs besides the target. Every field is an array, so changing one compiles nothing.

    The inverse mass is L Lᵀ. L is `factor` on the leading coordinates and the diagonal `scale` on the rest.
    """

    lam: Any
    step: Any
    leapfrog_steps: Any  # in one move
    factor: Any
    scale: Any
    center: Any
    width: Any  # of the smoothed step, one a row

    def colour(self, xp: Any, white: Any) -> Any:
        """L v for each row v."""
        return times(xp, white, self.factor.T, self.scale)

    def pull_back(self, xp: Any, gradient: Any) -> Any:
        """Lᵀ g for each row g."""
        return times(xp, gradient, self.factor, self.scale)

    def whiten(self, xp: Any, offset: Any) -> Any:
        """L⁻¹ x for each row x."""
        return times(xp, offset, xp.linalg.inv(self.factor).T, 1 / self.scale)

    @property
    def jumps(self) -> bool:
        """Whether a move around a fit is a whole quarter turn with no force, which forgets its start."""
        return not self.leapfrog_steps and bool(np.isclose(self.step, QUARTER_TURN))

    def at(self, lam: float) -> "Tuning":
        return self._replace(lam=np.asarray(lam, self.step.dtype))

    def with_steps_of(self, other: "Tuning") -> "Tuning":
        return self._replace(step=other.step, leapfrog_steps=other.leapfrog_steps, width=other.width)

    def without_leapfrog(self) -> "Tuning":
        return self._replace(leapfrog_steps=np.zeros_like(self.leapfrog_steps))

    def without_fit(self) -> "Tuning":
        return self._replace(factor=self.factor[:0, :0], scale=self.scale[:0], center=self.center[:0])

    def shortened(self, times: int) -> "Tuning":
        """The same number of shorter steps, for a part of the posterior that is narrower than the rest."""
        return self._replace(step=np.asarray(self.step * _STEP_RATIO**times, self.step.dtype))


def unit_tuning(target: Target, *, widths: bool = True) -> Tuning:
    """The unit mass, in the shapes and types that every later tuning has.

    Each row has a width only if the target is smoothed and the sampler has `widths`.
    """
    dense = target.dim if target.dim <= DENSE else DENSE // 2
    dtype = target.dtype
    return Tuning(
        lam=np.zeros((), dtype),
        step=np.asarray(0.5, dtype),
        leapfrog_steps=np.asarray(4, np.int32),
        factor=np.eye(dense, dtype=dtype),
        scale=np.ones(target.dim - dense, dtype),
        center=np.zeros(target.dim, dtype),
        width=np.ones(
            target.weights.shape if widths and target.is_smoothed else (len(target.weights), 1), dtype
        ),
    )


@dataclass(frozen=True)
class Plan:
    """All that the pilot decides. Nothing in it changes once the chains have started.

    Attributes:
        lams: The ladder. It starts from 0, or from where the `bridge` ends. Its last lam may stand twice, for
            the draws' own sampler and tuning.
        samplers: For each rung, its sampler's name in the registry. The last one makes the draws.
        moves: For each rung, the moves made after reweighting.
        tunings: Each field of `Tuning`, with the rungs on the first axis.
        work: For each rung, the counted work of one move.
        particle_count: How many particles each chain has, unless the run's options say it.
        thinning: The number of transitions between two draws.
        walkers: How many of its particles each chain resamples to make its draws, at most.
        mixing_lam: The highest rung up to which the pilot's particles moved freely.
        resample_below: A run resamples when its particles' relative ESS falls below this.
        step_sizes: A rung's moves take turns among this many ever shorter steps.
        levels: The (lam, log Z) through which the draws are tempered, from their own to the warmest.
        bridge: The plan that anneals from a fit, which the first rung's tuning holds, to that rung.
        restarts: The rungs at which a run begins afresh, from the fit in that rung's tuning.
        log_z_variance: What the pilot expects of a chain's log Zhat, where its particles are too few to tell.
        option: The user's `sampler=`.
        route: One sentence on how the chains start and move, and why.
        doubt: Why the pilot expects log Z to be wrong. It is empty if there is no sign of that.
    """

    lams: np.ndarray
    samplers: np.ndarray
    moves: np.ndarray
    tunings: Arrays
    work: np.ndarray
    particle_count: int = 1
    thinning: int = 1
    walkers: int = 1
    mixing_lam: float = 0.0
    resample_below: float = 0.9
    step_sizes: int = 1
    levels: np.ndarray | None = None
    bridge: "Plan | None" = None
    restarts: np.ndarray | None = None
    log_z_variance: float = 0.0
    option: str = ""
    route: str = ""
    doubt: str = ""

    @classmethod
    def of(cls, sampler: str, lams: Any, tunings: list[Tuning], moves: Any, work: Any, **rest: Any) -> "Plan":
        """A ladder for one sampler. `moves` and `work` are one number, or one for each rung."""
        count = len(tunings)
        ladder = np.asarray(lams, float), np.full(count, sampler), np.full(count, moves)
        return cls(*ladder, stacked(tunings), np.full(count, work, float), **rest)

    @property
    def sampler(self) -> str:
        return str(self.samplers[-1])

    @property
    def rung_work(self) -> np.ndarray:
        """For each rung, the work of one particle."""
        return np.append(0, (self.moves * self.work)[1:] + 1)

    @property
    def annealing_work(self) -> float:
        return float(self.rung_work.sum()) + (self.bridge.annealing_work if self.bridge else 0)

    @property
    def draw_work(self) -> float:
        return float(self.thinning * self.work[-1])

    def walkers_for(self, draws: int) -> int:
        """Each makes the same number of draws, but the last may be cut short."""
        return math.ceil(draws / math.ceil(draws / self.walkers))

    def tuning(self, rung: int) -> Tuning:
        return Tuning(**{name: np.asarray(values[rung]) for name, values in self.tunings.items()})

    def drawing_with(self, sampler: str, tuning: Tuning, work: float) -> "Plan":
        """The plan with one more rung at the same lam, which holds the draws' sampler and tuning."""
        return replace(
            self,
            lams=np.append(self.lams, self.lams[-1]),
            samplers=np.append(self.samplers, sampler),
            moves=np.append(self.moves, 0),
            tunings=stacked([*map(self.tuning, range(len(self.lams))), tuning]),
            work=np.append(self.work, work),
        )

    def to_arrays(self) -> Arrays:
        own = {k: np.asarray(v) for k, v in vars(self).items() if v is not None and k not in _NESTED}
        own |= {f"bridge.{k}": v for k, v in (self.bridge.to_arrays() if self.bridge else {}).items()}
        return own | {f"tuning.{name}": values for name, values in self.tunings.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Plan":
        own: dict[str, Any] = {k: v if v.ndim else v.item() for k, v in arrays.items() if "." not in k}
        bridge = {k.removeprefix("bridge."): v for k, v in arrays.items() if k.startswith("bridge.")}
        tunings = {name: arrays[f"tuning.{name}"] for name in Tuning._fields}
        return cls(**own, tunings=tunings, bridge=cls.from_arrays(bridge) if bridge else None)


def stacked(tunings: list[Tuning]) -> Arrays:
    """Where samplers share a plan, the rungs of those without widths get ones."""
    return {
        name: np.stack(np.broadcast_arrays(*(getattr(t, name) for t in tunings))) for name in Tuning._fields
    }


class PilotResult(NamedTuple):
    plan: Plan
    particles: np.ndarray  # at the last rung
    bound: float  # the estimated certificate there, scaled to [0, 1]; NaN without a search
