"""How the pilot tunes the mass, the step and the smoothing widths of JAX's samplers."""

import math

import numpy as np

from gibbspost.models.target import Target
from gibbspost.sampling.plan import Tuning

# A row's step is smoothed over this many leapfrog steps, so that the integrator can feel it.
_WIDTH_IN_STEPS = 3.0
_NUTS_WIDTH_IN_STEPS = 2.5
# A little over a quarter turn of a standard normal.
_PATH_LENGTH = 1.8
# It bounds a move's cost.
_MAX_LEAPFROG_STEPS = 23
# For the mass, a particle is clipped to this many robust standard deviations.
_OUTLIER_DEVIATIONS = 4.0
# With a longer step, the smoothed loss is too unlike the exact one.
_MAX_STEERED_STEP = 0.5


def with_mass(tuning: Tuning, z: np.ndarray, *, trust: bool = False) -> Tuning:
    """Move the inverse mass towards the covariance of the equally weighted particles `z`.

    Scales are cheap to estimate, so they follow at once, though by no more than a factor of 2 unless `trust`.
    Correlations are noisy, so they are blended in slowly. Outliers are pulled in, for heavy tails' sake.
    """
    count = len(z)
    dense = len(tuning.factor)
    z = z.astype(np.float64)
    old = tuning.factor.astype(np.float64)
    old_scale = np.concatenate([np.linalg.norm(old, axis=1), tuning.scale])
    low, middle, high = np.sort(z, axis=0)[[count // 10, count // 2, -1 - count // 10]]
    reach = _OUTLIER_DEVIATIONS * (high - low) / 2.56
    z = np.clip(z, middle - reach, middle + reach)
    center = z.mean(axis=0)
    spread = z.std(axis=0)
    spread = np.where(spread > 0, spread, old_scale)
    scale = spread if trust else np.clip(spread**0.7 * old_scale**0.3, old_scale / 2, old_scale * 2)
    unit = (z - center)[:, :dense] / spread[:dense]
    old_unit = old / old_scale[:dense, None]
    blend = count / (count + 8 * dense)
    correlation = blend * unit.T @ unit / count + (1 - blend) * old_unit @ old_unit.T
    factor = scale[:dense, None] * np.linalg.cholesky(correlation + 1e-10 * np.eye(dense))
    dtype = tuning.factor.dtype
    return tuning._replace(
        factor=factor.astype(dtype), scale=scale[dense:].astype(dtype), center=center.astype(dtype)
    )


def with_whitened_mass(tuning: Tuning, z: np.ndarray) -> Tuning:
    """`with_mass` in the coordinates that the present mass whitens, where every direction is about as wide.

    Along the axes, clipping a particle or damping a scale tilts a narrow ridge, and the step must then shrink
    to the ridge's width. Here neither does, so collinear parameters cost nothing.
    """
    unit = tuning._replace(factor=np.eye(len(tuning.factor)), scale=np.ones(len(tuning.scale)))
    change = with_mass(unit, tuning.whiten(np, z.astype(np.float64) - tuning.center))
    dtype = tuning.factor.dtype
    return tuning._replace(
        factor=(tuning.factor @ change.factor).astype(dtype),
        scale=(tuning.scale * change.scale).astype(dtype),
        center=(tuning.center + tuning.colour(np, change.center)).astype(dtype),
    )


def with_step(tuning: Tuning, acceptance: float, *, smoothed: bool) -> Tuning:
    """Nudge the step towards its goal.

    Under a smoothed force the energy error does not vanish with the step, so the goal is lower and the step
    has a floor. Dual averaging would drive it to zero.
    """
    goal = 0.7 if smoothed else 0.8
    min_step = 0.03 if smoothed else 1e-3
    max_step = _MAX_STEERED_STEP if smoothed else 0.9
    step = float(np.clip(tuning.step * math.exp(acceptance - goal), min_step, max_step))
    leapfrog_steps = min(math.ceil(_PATH_LENGTH / step), _MAX_LEAPFROG_STEPS)
    return tuning._replace(
        step=np.asarray(step, tuning.step.dtype), leapfrog_steps=np.asarray(leapfrog_steps, np.int32)
    )


def for_nuts(target: Target, tuning: Tuning) -> Tuning:
    """The particles' tuning, as the chains of NUTS should have it.

    NUTS picks among all the points of a trajectory, so under a steered force it gains from a longer step than
    HMC, which must accept its last window: 1.4 times where steps are long, and 2.4 times at their floor.
    """
    if not target.is_smoothed:
        return tuning
    step = float(tuning.step)
    factor = min(step**0.75, _MAX_STEERED_STEP) / step
    width = tuning.width * (factor * _NUTS_WIDTH_IN_STEPS / _WIDTH_IN_STEPS)
    return tuning._replace(step=np.asarray(tuning.step * factor), width=width)


def with_width(tuning: Tuning, spread: np.ndarray) -> Tuning:
    """`spread` is how fast each row's margin changes, at the velocities that the mass gives."""
    width = _WIDTH_IN_STEPS * tuning.step * spread
    return tuning._replace(width=np.where(np.isfinite(width) & (width > 1e-20), width, 1).astype(width.dtype))
