"""The shape of a 0-1 posterior, read from the rows. In many dimensions the particles are too few to give it.

Averaged over a normal distribution, a row's step becomes a smooth function with a Hessian in closed form. The
normal distribution closest to the posterior has the sum of those Hessians, and the prior's, as its precision
(Opper and Archambeau, 2009).
"""

import math

import numpy as np

from gibbspost.sampling.fit import Fit
from gibbspost.sampling.kernels.compiled.hyperplanes import Hyperplanes

# The sum need not be positive definite, so one step changes no variance by more than this factor.
_MAX_VARIANCE_CHANGE = 2.0
# The centre takes this share of its Newton step.
_DAMPING = 0.7
# The planes are read in parts that stay in cache.
_VALUES_PER_PART = 1 << 18


def reshaped(fit: Fit, planes: Hyperplanes, lam: float) -> Fit:
    """One damped Newton step towards that distribution."""
    factor = fit.factor.astype(np.float32)
    center = fit.center.astype(np.float32)
    precision = fit.factor.T @ fit.factor
    slope = -fit.center @ fit.factor
    if fit.on_sphere:  # In the fit's plane, the prior of directions is |z|^-dim.
        stiffness = len(center) / (fit.center @ fit.center + np.trace(precision))
        precision = stiffness * precision
        slope = stiffness * slope
    size = max(_VALUES_PER_PART // len(center), 1)
    for start in range(0, len(planes.jumps), size):
        part = slice(start, start + size)
        normals = planes.normals[part] @ factor
        spreads = np.maximum(np.sqrt(np.einsum("ij,ij->i", normals, normals)), np.float32(1e-10))
        distances = np.clip((planes.normals[part] @ center + planes.offsets[part]) / spreads, -9, 9)
        pushes = lam / math.sqrt(2 * math.pi) * planes.jumps[part] * np.exp(-0.5 * distances**2) / spreads
        slope += pushes @ normals
        precision += (normals.T * (pushes * distances / spreads)) @ normals
    values, axes = np.linalg.eigh(precision)
    root = axes / np.sqrt(np.clip(values, 1 / _MAX_VARIANCE_CHANGE, _MAX_VARIANCE_CHANGE))
    return Fit.along_axes(fit.center + _DAMPING * fit.factor @ root @ (slope @ root), fit.factor @ root)
