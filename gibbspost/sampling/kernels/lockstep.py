"""Walkers in lock-step around a fit, for the 0-1 loss on linear scores."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from gibbspost.sampling import costs
from gibbspost.sampling.fit import Fit
from gibbspost.sampling.kernels.base import Points
from gibbspost.sampling.kernels.compiled import walks
from gibbspost.sampling.kernels.compiled.fitted import FittedSampler
from gibbspost.sampling.kernels.compiled.flights import Field, blank_flight, field_of
from gibbspost.sampling.kernels.compiled.history import History, blank_history
from gibbspost.sampling.kernels.compiled.hyperplanes import of_shared_rows, of_two_classes
from gibbspost.sampling.kernels.compiled.lanes import LANES
from gibbspost.sampling.kernels.compiled.layout import BLOCK, Layout, layout_of, room_for
from gibbspost.sampling.kernels.compiled.margins import aligned_zeros
from gibbspost.sampling.kernels.compiled.sampler import Runner
from gibbspost.sampling.leads import Leads, leads_of
from gibbspost.sampling.plan import Tuning, unit_tuning

# In the fit's standard deviations.
_MAX_STEP = 1 / 3
_MAX_LEAPFROG_STEPS = 80
# Above this many nats for an error, a smoothed step is too unlike the real one, and flights do better.
MAX_SMOOTHED_HEIGHT = 0.9
# A flight feels the nearest planes, until a draw of the fit is beyond this many of the others on average.
_UNFELT_CROSSINGS = 0.1
# The Gram matrix of this many planes holds 144 MiB.
MAX_NEAR_PLANES = 6144


class Prepared(NamedTuple):
    layout: Layout
    field: Field | None = None


class SmoothedWalk(FittedSampler[Prepared]):
    """Windowed HMC under the force of smoothed steps. With no leapfrog steps it jumps to draws of the fit."""

    lanes = LANES
    has_step = True
    target_acceptance = 0.55
    path_length = 3.5  # In the fit's standard deviations. The windows take a third of it.

    @property
    def leads(self) -> Leads:
        return self.kept("leads", lambda: leads_of(self.target))

    @property
    def stakes(self) -> np.ndarray:
        return self.leads.stakes

    def prepare(self, fit: Fit, tuning: Tuning) -> Prepared:
        return Prepared(layout_of(self.leads, fit))

    def runner(self, tuning: Tuning, share: float = 1.0) -> Runner:
        fit, (layout, field) = self.prepared(tuning)
        density = walks.Density(
            (fit.factor**2).sum(axis=0),
            fit.center @ fit.factor,
            float(fit.center @ fit.center),
            float(len(fit.center) if fit.on_sphere else 0),
            fit.dof,
            share,
            share * float(tuning.lam),
        )
        field = field if tuning.leapfrog_steps else None
        move = density, float(tuning.step), int(tuning.leapfrog_steps)

        def loop(u: np.ndarray, thinning: int, rng: np.random.Generator, history: History) -> None:
            rows = layout, room_for(layout), field, field and blank_flight(field)
            for first in range(0, len(u), LANES):
                count = min(len(u) - first, LANES)
                points = aligned_zeros(fit.rank, LANES)  # Lanes that are left over start from the centre.
                points[:, :count] = u[first : first + count].T
                seen = blank_history(LANES, *history.z.shape[1:])
                walks.walk(*rows, *move, points, thinning, rng, seen, self.placement.stop)
                for whole, part in zip(history, seen, strict=True):
                    whole[first : first + count] = part[:count]

        return self.on_fit(fit, loop)

    def energies(self, z: np.ndarray) -> np.ndarray:
        return self.leads.energies(z)

    def evaluate(self, z: np.ndarray, tuning: Tuning) -> Points:
        return self.move(z, tuning, [np.random.default_rng(0)], 0)._replace(z=z)

    def init_tuning(self, z: np.ndarray, rng: np.random.Generator) -> Tuning:
        """With the prior as its fit."""
        tuning = unit_tuning(self.target, widths=False)
        unit = tuning._replace(
            factor=np.eye(self.target.dim, dtype=tuning.factor.dtype), scale=tuning.scale[:0]
        )
        return self._with_step(unit, 0.2)

    def adapt(self, tuning: Tuning, z: np.ndarray, acceptance: float, rng: np.random.Generator) -> Tuning:
        """The fit stays, and so do jumps."""
        step = float(tuning.step) * math.exp(acceptance - self.target_acceptance)
        return self._with_step(tuning, step) if tuning.leapfrog_steps else tuning

    def _with_step(self, tuning: Tuning, step: float) -> Tuning:
        step = float(np.clip(step, self.path_length / _MAX_LEAPFROG_STEPS, _MAX_STEP))
        count = np.asarray(round(self.path_length / step), np.int32)
        return tuning._replace(step=np.asarray(step, tuning.step.dtype), leapfrog_steps=count)

    def cost(self, tuning: Tuning, steps: float | None = None) -> float:
        layout, field = self.prepared(tuning)[1]
        count, classes = layout.scales.shape
        entries = len(layout.values) / count if len(layout.values) else None
        row = classes * costs.lockstep_score(len(layout.base) // classes, entries)
        table = costs.lockstep_score(layout.table.size, None)
        near = min(layout.near * BLOCK, count)
        reached = BLOCK * float(np.searchsorted(layout.nearest, math.sqrt(self.target.dim) + 2))
        leapfrog_steps = int(tuning.leapfrog_steps)
        tested = max(min(reached, count) - near * bool(leapfrog_steps and field is None), 0)
        test = table + row * tested + 12 * self.target.dim
        if field is None or not leapfrog_steps:
            return test + 2 * (leapfrog_steps + bool(leapfrog_steps)) * (table + row * near)
        planes, rank = field.normals.shape
        events = near / 2 if steps is None else steps
        flown = costs.flights(rank, planes, 0, events + 2 * leapfrog_steps, curved=False)
        return test + flown + (leapfrog_steps + 2) * planes * costs.lockstep_score(rank, None)


class FlyingWalk(SmoothedWalk):
    """Exact flights among the nearest leads' planes. They serve where the steps are too high to smooth."""

    target_acceptance = 0.65
    path_length = 2.0

    def prepare(self, fit: Fit, tuning: Tuning) -> Prepared:
        leads = self.leads
        means, order = nearest_leads(leads, fit.center, fit.factor)
        rows, rivals = np.divmod(np.sort(order[:MAX_NEAR_PLANES]), means.shape[1])
        normals = leads.gradients(rows, rivals) @ fit.factor.astype(np.float32)
        chosen = normals.any(axis=1)
        normals = normals[chosen]
        offsets = means[rows, rivals][chosen]
        rows = rows[chosen]
        if means.shape[1] == 1:
            planes = of_two_classes(normals, offsets, leads.stakes[rows])
        else:
            distinct, places = np.unique(rows, return_inverse=True)
            planes = of_shared_rows(normals, offsets, places, leads.stakes[distinct])
        return super().prepare(fit, tuning)._replace(field=field_of(planes))


def nearest_leads(leads: Leads, center: np.ndarray, factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(the leads' means; the flat positions of those that a flight should feel, from the nearest on)."""
    means, variances = leads.all_moments(center, factor)
    distances = means / np.sqrt(variances)
    # A lead matters only where no other has lost the row already.
    distances = np.maximum(np.abs(distances), -distances.min(axis=1, keepdims=True)).ravel()
    order = np.argsort(distances)
    unfelt = np.cumsum(special.ndtr(-distances[order[::-1]]))
    return means, order[: max(np.count_nonzero(unfelt > _UNFELT_CROSSINGS), 1)]


def walk_for(leads: Leads, lam: float, center: np.ndarray, factor: np.ndarray) -> str | None:
    """The name of the walk that suits the posterior around this normal fit. None if both would be slow."""
    if lam * float(leads.stakes.mean()) <= MAX_SMOOTHED_HEIGHT:
        return "smoothed_walk"
    return "flying_walk" if len(nearest_leads(leads, center, factor)[1]) <= 2 * MAX_NEAR_PLANES else None
