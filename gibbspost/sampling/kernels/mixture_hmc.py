"""Moves among the parts of a mixture q: a jump to a fresh draw of q, and then HMC within one part.

On the bridge the density is q w^t, where w is the posterior over q. A point first draws a part k by the
chance that it came from it. Given k its density is q_k w^t, which HMC follows in the coordinates that q_k
whitens. So each mode, and each stretch of a funnel, has a mass of its own. As in `fitted_hmc.py`, a standard
normal's part of the motion is an exact rotation.

JAX gives only the potential and its gradient, for one shape of batch. So there is next to nothing to compile.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gibbspost.sampling import costs
from gibbspost.sampling.kernels.base import Block, Draws, Generators, Points
from gibbspost.sampling.kernels.traced import potential
from gibbspost.sampling.kernels.traced.sampler import TracedSampler
from gibbspost.sampling.kernels.traced.trajectories import DIVERGENCE
from gibbspost.sampling.mixture import Mixture
from gibbspost.sampling.plan import QUARTER_TURN, Tuning

# Each path takes one of these shares of the step. A point counts as diverging only if it could not jump and
# the shortest diverges, since the others are meant to fail where the posterior is narrow.
_STEP_SHARES = np.array([1.0, 0.8, 0.5, 0.1])
_TARGET_ACCEPTANCE = 0.75
_MAX_LEAPFROG_STEPS = 16


class Values(NamedTuple):
    energy: np.ndarray
    log_prior: np.ndarray  # with its constant
    gradient: np.ndarray  # of lam × the energy less the log prior


class _State(NamedTuple):
    """`log_ratio` is ln(q / P), and `log_weight` is ln w."""

    z: np.ndarray
    energy: np.ndarray
    log_prior: np.ndarray
    log_ratio: np.ndarray
    log_weight: np.ndarray

    def where(self, accept: np.ndarray, other: "_State") -> "_State":
        return _State(*(np.where(accept, a.T, b.T).T for a, b in zip(self, other, strict=True)))


class MixtureHMC(TracedSampler):
    """Its mixture is the one in the tuning."""

    has_step = True
    lanes = costs.BATCH
    walkers = 2 * costs.BATCH

    def fit_of(self, tuning: Tuning) -> Mixture:
        return Mixture.held_by(tuning)

    def values(self, z: np.ndarray, lam: float) -> Values:
        batches = np.resize(z, (math.ceil(len(z) / costs.BATCH), costs.BATCH, z.shape[1]))
        parts = []
        with self.settings():
            for batch in batches:
                self.placement.check()
                parts.append(np.asarray(potential.smooth_values(self.on_device, batch, np.float64(lam))))
        packed = np.concatenate(parts)[: len(z)]
        return Values(packed[:, 0], packed[:, 1], packed[:, 2:])

    def log_weights(self, fit: Mixture, z: np.ndarray, lam: float) -> np.ndarray:
        """ln of the posterior, not normalised, over the mixture."""
        return self._state(fit, z, lam).log_weight

    def evaluate(self, z: np.ndarray, tuning: Tuning) -> Points:
        return self.move(z, tuning, [], 0)

    def move(self, z: np.ndarray, tuning: Tuning, rngs: Generators, moves: int = 1) -> Points:
        return self.move_between(self.fit_of(tuning), 1.0, z, tuning, rngs, moves)[0]

    def move_between(
        self, fit: Mixture, share: float, z: np.ndarray, tuning: Tuning, rngs: Generators, moves: int
    ) -> tuple[Points, np.ndarray]:
        now = self._state(fit, z, float(tuning.lam))
        acceptance = np.ones(len(z))
        nans = (np.isnan(now.energy) & np.isfinite(now.log_prior)).astype(np.int64) * (not moves)
        for _ in range(moves):
            now, draw = self._transition(fit, share, now, tuning, rngs)
            acceptance = draw.acceptance
            nans = nans + draw.nans
        energy = np.where(np.isnan(now.energy), np.inf, now.energy)
        return Points(now.z, energy, acceptance, nans), now.log_ratio

    def draw(self, z: np.ndarray, tuning: Tuning, rngs: Generators, count: int, thinning: int) -> Block:
        fit = self.fit_of(tuning)

        def visited() -> Iterator[Draws]:
            now = self._state(fit, z, float(tuning.lam))
            for _ in range(count * thinning):
                now, draw = self._transition(fit, 1.0, now, tuning, rngs)
                yield draw

        columns = zip(*visited(), strict=True)
        draws = Draws(*(np.stack(values, axis=1) for values in columns)).thinned(thinning)
        return Block(draws.z[:, -1], draws)

    @np.errstate(all="ignore")
    def _state(self, fit: Mixture, z: np.ndarray, lam: float) -> _State:
        energy, log_prior, _ = self.values(z, lam)
        log_ratio = fit.log_density(z) - log_prior
        log_weight = -lam * energy - log_ratio
        return _State(z, energy, log_prior, log_ratio, np.where(np.isnan(log_weight), -np.inf, log_weight))

    @np.errstate(all="ignore")
    def _transition(
        self, fit: Mixture, share: float, now: _State, tuning: Tuning, rngs: Generators
    ) -> tuple[_State, Draws]:
        """The acceptance that it reports is HMC's."""
        lam = float(tuning.lam)
        count = len(now.z)
        jump_test, path_test, for_part, for_step = self.noise(rngs, count, "random", 4).T
        momentum = self.noise(rngs, count, "standard_normal", fit.dim)

        fresh = self._state(fit, np.concatenate([fit.draw(rng, count // len(rngs)) for rng in rngs]), lam)
        nans = potential.met_nan(fresh.energy, fresh.log_prior, now.log_prior, np).astype(np.int64)
        jumped = np.log(jump_test) < share * (fresh.log_weight - now.log_weight)
        now = fresh.where(jumped, now)

        def height(u: np.ndarray, state: _State) -> np.ndarray:
            own = (fit.dof + fit.dim) / 2 * np.log1p((u * u).sum(axis=1) / fit.dof)
            return own - share * state.log_weight

        parts = fit.assign(now.z, for_part)
        start = fit.whiten(now.z)[np.arange(count), parts]
        step_share = _STEP_SHARES[(for_step * len(_STEP_SHARES)).astype(int)]
        end, last = self._path(fit, share, tuning, parts, start, momentum, step_share[:, None])
        new = self._state(fit, fit.colour(end, parts), lam)
        heating = 0.5 * (last**2 - momentum**2).sum(axis=1)
        gain = height(start, now) - height(end, new) - heating
        acceptance = np.where(np.isnan(gain), 0, np.exp(np.minimum(gain, 0)))
        nans += potential.met_nan(new.energy, new.log_prior, now.log_prior, np)
        now = new.where(path_test < acceptance, now)

        diverging = ~jumped & (step_share == _STEP_SHARES[-1]) & ~(heating <= DIVERGENCE)
        kinetic = 0.5 * (np.where((path_test < acceptance)[:, None], last, momentum) ** 2).sum(axis=1)
        hamiltonian = lam * now.energy - now.log_prior + kinetic
        steps = np.full(count, int(tuning.leapfrog_steps))
        return now, Draws(now.z, now.energy, acceptance, nans, steps, diverging, hamiltonian)

    def _path(
        self,
        fit: Mixture,
        share: float,
        tuning: Tuning,
        parts: np.ndarray,
        u: np.ndarray,
        p: np.ndarray,
        step_share: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each step is half a rotation, a kick and half a rotation."""
        angle = float(tuning.step) * step_share
        cos = np.cos(angle / 2)
        sin = np.sin(angle / 2)
        for _ in range(int(tuning.leapfrog_steps)):
            u, p = cos * u + sin * p, cos * p - sin * u
            z = fit.colour(u, parts)
            gradient = self.values(z, float(tuning.lam)).gradient + fit.log_density_and_gradient(z)[1]
            of_part = u * ((fit.dof + fit.dim) / (fit.dof + (u * u).sum(axis=1, keepdims=True)))
            p = p - angle * (share * fit.pull_back(gradient, parts) + of_part - u)
            u, p = cos * u + sin * p, cos * p - sin * u
        return u, p

    def adapt(self, tuning: Tuning, z: np.ndarray, acceptance: float, rng: np.random.Generator) -> Tuning:
        """Only the step changes, with as many of them as make about a quarter turn."""
        step = min(float(tuning.step) * math.exp(2 * (acceptance - _TARGET_ACCEPTANCE)), QUARTER_TURN)
        count = min(round(QUARTER_TURN / step), _MAX_LEAPFROG_STEPS)
        return tuning._replace(step=np.asarray(step), leapfrog_steps=np.asarray(count, np.int32))

    def check_precision(self, tuning: Tuning, energy: np.ndarray) -> None:
        part = int(tuning.scale.argmax())
        spread = np.linalg.norm(tuning.factor[part], axis=1)
        own = tuning._replace(center=tuning.center[part], factor=np.zeros((0, 0)), scale=spread)
        super().check_precision(own, energy)

    def cost(self, tuning: Tuning, steps: float | None = None) -> float:
        """Besides its leapfrog steps, a move weighs two proposals."""
        return (float(tuning.leapfrog_steps) + 2) * costs.mixture_pass(self.target, len(tuning.center))
