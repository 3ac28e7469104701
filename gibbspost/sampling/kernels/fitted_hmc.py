"""HMC around a fit, for the samplers on JAX. It crosses their bridges, and makes a large problem's draws.

In the coordinates that the fit whitens, a standard normal's part of the motion is a rotation, which is done
exactly. Only the rest of the potential needs steps, so a good fit needs few, in any dimension (Shahbaba, Lan,
Johnson and Neal, 2014). JAX follows the paths. Their ends are weighed and tested in NumPy float64.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gibbspost.models.target import Target
from gibbspost.models.user.functions import precision
from gibbspost.sampling import costs
from gibbspost.sampling.fit import Fit
from gibbspost.sampling.kernels.base import Block, Draws, Generators, Placement, Points
from gibbspost.sampling.kernels.traced import potential
from gibbspost.sampling.kernels.traced.sampler import TracedSampler
from gibbspost.sampling.plan import QUARTER_TURN, Tuning

# Each path's length varies by this share, so that none resonates with the posterior.
_JITTER = 0.2
# A path's leapfrog steps are capped, to bound a move's cost. The cap is lower where a step costs more.
_MIN_LEAPFROG_CAP = 4
_MAX_LEAPFROG_CAP = 24
_TARGET_ACCEPTANCE = 0.8
# Under a smoothed force the error does not vanish with the step, so the target is lower and the step's floor
# is higher.
_SMOOTHED_TARGET_ACCEPTANCE = 0.45
_MIN_STEP = 1e-3
_MIN_SMOOTHED_STEP = 0.004
# Above this lam a smoothed step is a wall, which a leapfrog step overshoots unless the wall's width grows as
# the root of lam.
_STIFF_LAM = 1.5
_MIN_BATCH_SIZE = 2
_MAX_BATCH_SIZE = 32
# A batch of points shares one pass over the rows, and does about this many multiply-adds in it.
_BATCH_WORK = 3e7


class _State(NamedTuple):
    """Points, whitened and not, with minus the log density at a place on the bridge."""

    u: np.ndarray
    z: np.ndarray
    energy: np.ndarray
    log_prior: np.ndarray
    potential: np.ndarray


class FittedHMC(TracedSampler):
    """Its fit is the one in the tuning. With no leapfrog steps, a move is a rotation that needs no force."""

    has_step = True

    def __init__(self, target: Target, placement: Placement | None = None) -> None:
        super().__init__(target, placement)
        self._placed = WeakKeyDictionary[Fit, dict[str, Array]]()

    @cached_property
    def rough(self) -> Target:
        """The target in float32 if it is a built-in classifier's, whose rows have a known scale."""
        target = self.target
        if target.dtype == np.float32 or target.is_users or target.loss.task == "regression":
            return self.on_device
        with self.settings():
            return jax.tree.map(lambda a: a.astype(np.float32) if a.dtype.kind == "f" else a, self.on_device)

    def fit_of(self, tuning: Tuning) -> Fit:
        return Fit.of(tuning)

    def evaluate(self, z: np.ndarray, tuning: Tuning) -> Points:
        return self.move(z, tuning, [], 0)

    def move(self, z: np.ndarray, tuning: Tuning, rngs: Generators, moves: int = 1) -> Points:
        return self.move_between(Fit.of(tuning), 1.0, z, tuning, rngs, moves)[0]

    def move_between(
        self, fit: Fit, share: float, z: np.ndarray, tuning: Tuning, rngs: Generators, moves: int
    ) -> tuple[Points, np.ndarray]:
        visited, last = self._walk(fit, share, z, tuning, rngs, moves)
        nans = np.sum([points.nans for points in visited[bool(moves) :]], axis=0)
        return visited[-1]._replace(nans=nans), fit.log_density(last.u) - last.log_prior

    def draw(self, z: np.ndarray, tuning: Tuning, rngs: Generators, count: int, thinning: int) -> Block:
        if tuning.jumps:
            chains = [
                self._jump(*chain, tuning, count * thinning)
                for chain in zip(z, np.repeat(np.array(rngs), len(z) // len(rngs)), strict=True)
            ]
            draws = Draws(*(np.stack(values) for values in zip(*chains, strict=True))).thinned(thinning)
            return Block(draws.z[:, -1], draws)
        return Block.of(self._walk(Fit.of(tuning), 1.0, z, tuning, rngs, count * thinning)[0][1:], thinning)

    @np.errstate(all="ignore")
    def _jump(
        self, start: np.ndarray, rng: np.random.Generator, tuning: Tuning, moves: int
    ) -> list[np.ndarray]:
        """One chain of independence Metropolis. Its proposals are the fit's draws, all weighed in advance."""
        fit = Fit.of(tuning)
        z = np.vstack([start, fit.draw(rng, moves)])
        energy, log_prior = self.values(z)
        log_weights = log_prior - float(tuning.lam) * energy - fit.log_density(fit.whiten(z)[0])
        log_weights[np.isnan(log_weights)] = -np.inf
        places = [0]
        for index, threshold in enumerate(rng.exponential(size=moves), 1):
            places.append(index if log_weights[places[-1]] - log_weights[index] < threshold else places[-1])
        acceptance = np.nan_to_num(np.exp(np.minimum(log_weights[1:] - log_weights[places[:-1]], 0)))
        nans = potential.met_nan(energy[1:], log_prior[1:], log_prior[places[:-1]], np)
        return [z[places[1:]], energy[places[1:]], acceptance, nans.astype(np.int64)]

    @np.errstate(all="ignore")
    def _walk(
        self, fit: Fit, share: float, z: np.ndarray, tuning: Tuning, rngs: Generators, moves: int
    ) -> tuple[list[Points], _State]:
        """(the points at the start and after each move, their last state)."""
        lam = float(tuning.lam)

        def state(u: np.ndarray, z: np.ndarray) -> _State:
            energy, log_prior = self.values(z)
            posterior = (lam * energy if lam else 0) - log_prior
            return _State(u, z, energy, log_prior, share * posterior - (1 - share) * fit.log_density(u))

        def points(now: _State, acceptance: np.ndarray, nans: np.ndarray) -> Points:
            energy = np.where(np.isnan(now.energy), np.inf, now.energy)
            return Points(now.z, energy, acceptance, nans.astype(np.int64))

        z = z.astype(np.float64)
        now = state(fit.whiten(z)[0], z)
        visited = [points(now, np.ones(len(z)), np.isnan(now.energy) & np.isfinite(now.log_prior))]
        for _ in range(moves):
            each = len(z) // len(rngs)
            momentum = np.concatenate([rng.standard_normal((each, fit.rank)) for rng in rngs])
            jitter, test = np.concatenate([rng.random((each, 2)) for rng in rngs]).T
            angle = float(tuning.step) * (1 + _JITTER * (2 * jitter[:, None] - 1))
            u, last = self._path(fit, tuning, share, now.u, momentum, angle)
            new = state(u, fit.colour(u))
            gain = now.potential - new.potential + 0.5 * (momentum**2 - last**2).sum(axis=1)
            acceptance = np.where(np.isnan(gain), 0, np.exp(np.minimum(gain, 0)))
            nans = potential.met_nan(new.energy, new.log_prior, now.log_prior, np)
            now = _State(*(np.where(test < acceptance, a.T, b.T).T for a, b in zip(new, now, strict=True)))
            visited.append(points(now, acceptance, nans))
        return visited, now

    def values(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(the exact energy, the log prior with its constant)."""
        energy, log_prior = self._batched(_values, self.on_device, z).T
        return energy, log_prior

    def _path(
        self, fit: Fit, tuning: Tuning, share: float, u: np.ndarray, p: np.ndarray, angle: np.ndarray
    ) -> list[np.ndarray]:
        """The points and momenta at the end. Whitened, both are near 1, so they may be as `rough` is."""
        if not tuning.leapfrog_steps:
            return [np.cos(angle) * u + np.sin(angle) * p, np.cos(angle) * p - np.sin(angle) * u]
        dtype = self.rough.dtype
        if fit not in self._placed:
            with self.settings():
                parts = {name: getattr(fit, name).astype(dtype) for name in ("center", "factor", "scale")}
                self._placed[fit] = jax.device_put(parts)
        cast = {name: getattr(tuning, name).astype(dtype) for name in ("lam", "width")}
        own = tuning._replace(step=None, **cast, **self._placed[fit])
        rung = np.array([share, fit.dof], dtype)
        return np.hsplit(self._batched(_path, self.rough, np.hstack([u, p, angle]), own, rung), 2)

    def potential(self, z: np.ndarray, lam: float) -> tuple[np.ndarray, np.ndarray]:
        """(lam × the energy less the log prior, its gradient), for an optimiser of an unsteered loss."""
        packed = self._batched(potential.smooth_values, self.on_device, z, np.asarray(lam, self.target.dtype))
        return lam * packed[:, 0] - packed[:, 1], packed[:, 2:]

    def _batched(self, kernel: Callable[..., Array], target: Target, z: np.ndarray, *rest: Any) -> np.ndarray:
        max_size = 2 ** int(math.log2(np.clip(_BATCH_WORK / self.size, _MIN_BATCH_SIZE, _MAX_BATCH_SIZE)))
        size = len(z) if self.placement.batched else min(len(z), max_size)

        def run(start: int) -> np.ndarray:
            self.placement.check()
            chosen = z[np.minimum(np.arange(start, start + size), len(z) - 1)].astype(target.dtype)
            with self.settings(), precision(target.dtype == np.float64):
                return np.asarray(kernel(target, chosen, *rest), np.float64)

        starts = range(0, len(z), size)
        spread = self.placement.spread if len(starts) > 1 else map
        return np.concatenate(list(spread(run, starts)))[: len(z)]

    def adapt(self, tuning: Tuning, z: np.ndarray, acceptance: float, rng: np.random.Generator) -> Tuning:
        """Only the step changes, with as many of them as make about a quarter turn. The fit stays."""
        smoothed = self.target.is_smoothed
        min_step = _MIN_SMOOTHED_STEP if smoothed else _MIN_STEP
        goal = _SMOOTHED_TARGET_ACCEPTANCE if smoothed else _TARGET_ACCEPTANCE
        # With no force, a shorter rotation is accepted more often but goes less far.
        goal = goal if tuning.leapfrog_steps else 0.35
        step = float(np.clip(tuning.step * math.exp(acceptance - goal), min_step, QUARTER_TURN))
        affordable = costs.MOMENT / costs.small_batch_pass(self.target)
        cap = int(np.clip(affordable, _MIN_LEAPFROG_CAP, _MAX_LEAPFROG_CAP))
        count = min(max(round(QUARTER_TURN / step), 1), cap) if tuning.leapfrog_steps else 0
        return tuning._replace(
            step=np.asarray(step, tuning.step.dtype),
            leapfrog_steps=np.asarray(count, np.int32),
            width=tuning.width * (step / float(tuning.step)) if smoothed else tuning.width,
        )

    def cost(self, tuning: Tuning, steps: float | None = None) -> float:
        """A move has its leapfrog steps and two energies, each half a step in its own precision."""
        passes = (float(tuning.leapfrog_steps) * self.rough.dtype.itemsize + self.target.dtype.itemsize) / 4
        return passes * (costs.small_batch_pass(self.target) + 0.3 * tuning.factor.size)


@jax.jit
def _path(target: Target, packed: Array, tuning: Tuning, rung: Array) -> Array:
    """Each step is half a rotation, a kick and half a rotation, so neither end needs a force."""
    u, p = jnp.split(packed[:, :-1], 2, axis=1)
    angle = packed[:, -1:]
    share, dof = rung
    cos = jnp.cos(angle / 2)
    sin = jnp.sin(angle / 2)
    width = tuning.width * jnp.sqrt(jnp.maximum(share * tuning.lam / _STIFF_LAM, 1))
    shift = potential.step_shift(share * tuning.lam)

    def log_prior(z: Array) -> Array:
        return target.log_prior(z).sum()

    def leapfrog(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        u, p = cos * state[0] + sin * state[1], cos * state[1] - sin * state[0]
        z = tuning.center + tuning.colour(jnp, u)
        force = tuning.lam * target.energy_and_force(z, width, shift)[1] - jax.grad(log_prior)(z)
        of_posterior = tuning.pull_back(jnp, jnp.nan_to_num(force, posinf=0, neginf=0))
        of_fit = u * ((dof + u.shape[1]) / (dof + (u * u).sum(axis=1, keepdims=True)))
        p = p - angle * (share * of_posterior + (1 - share) * of_fit - u)
        return cos * u + sin * p, cos * p - sin * u

    return jnp.hstack(jax.lax.fori_loop(0, tuning.leapfrog_steps, leapfrog, (u, p)))


@jax.jit
def _values(target: Target, z: Array) -> Array:
    return jnp.column_stack([target.energy(z), target.log_prior(z) + target.prior.log_constant])
