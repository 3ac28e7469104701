"""Whether the draws reach everywhere that the annealed particles lie.

The particles carry the weight of each mode down from the prior, but a chain starts from only one of them. If
every chain starts in the same mode, the chains agree with each other, and only the particles can tell.
"""

import numpy as np

from gibbspost.sampling.kernels.base import Draws

# Up to this dimension distances use the draws' whole covariance, and beyond it only their variances.
_MAX_DENSE_DIM = 128
# The draws' range is widened by this many interquartile ranges, so that a thin tail is not taken for a mode.
_MARGIN = 0.25
_MIN_DRAWS = 8
# Enough to give the quartiles for that margin.
_DRAWS_FOR_QUARTILES = 500


def missed_by_draws(
    draws: Draws, z: np.ndarray, energy: np.ndarray | None, weights: np.ndarray, *, scale_free: bool
) -> float:
    """`missed_share` of the particles at `z`, in their coordinates and, if it is given, their energy."""

    def columns(z: np.ndarray, own: np.ndarray | None) -> np.ndarray:
        z = z / np.linalg.norm(z, axis=2, keepdims=True) if scale_free else z
        return z if energy is None or own is None else np.concatenate([z, own[..., None]], axis=2)

    return missed_share(columns(draws.z, draws.energy), columns(z, energy), weights)


def missed_share(draws: np.ndarray, particles: np.ndarray, weights: np.ndarray) -> float:
    """The weight of the particles that lie beyond all of the draws, in the view where it is largest.

    The views are each column, the distance from the draws' centre, and the line from there to the particles'
    centre. The weight is the median over the chains, since one run's particles can be copies of a stray one.

    Args:
        draws: chains × draws × columns.
        particles: chains × particles × columns.
        weights: chains × particles. Each chain's sum to 1.
    """
    if draws.shape[1] < _MIN_DRAWS or not np.isfinite(draws).all():
        return 0.0
    # Half of the draws fit the views. The other half then lie as far out in them as fresh points do.
    fitted = draws[:, : draws.shape[1] // 2].reshape(-1, draws.shape[2]).astype(np.float64)
    center = fitted.mean(axis=0)
    scale = fitted.std(axis=0)
    scale = np.where(scale > 0, scale, 1)
    seen = (draws.reshape(-1, len(center)) - center) / scale
    held = np.where(weights[..., None] > 0, (particles - center) / scale, 0)
    shares = [_beyond(seen, held, weights)]
    if len(center) <= _MAX_DENSE_DIM:
        unit = (fitted - center) / scale
        variances, axes = np.linalg.eigh(unit.T @ unit / len(unit))
        whitening = axes / np.sqrt(np.maximum(variances, 1e-12))
        seen = seen @ whitening
        held = held @ whitening
    seen_radii, held_radii = (np.linalg.norm(x, axis=-1, keepdims=True) for x in (seen, held))
    shares.append(_beyond(seen_radii, held_radii, weights))
    # Each chain is viewed along the other chains' line, which its own noise has not bent towards it.
    centers = np.einsum("cp,cpd->cd", weights, held)
    lines = centers.sum(axis=0) - centers
    along = np.einsum("cpd,cd->pc", held, lines)
    shares.append((weights.T * _outside(seen @ lines.T, along)).sum(axis=0)[:, None])
    return float(np.median(np.concatenate(shares, axis=1), axis=0).max())


def _outside(seen: np.ndarray, values: np.ndarray) -> np.ndarray:
    some = np.sort(seen[:: len(seen) // _DRAWS_FOR_QUARTILES + 1], axis=0)
    margin = _MARGIN * (some[-1 - len(some) // 4] - some[len(some) // 4])
    return (values < seen.min(axis=0) - margin) | (values > seen.max(axis=0) + margin)


def _beyond(seen: np.ndarray, held: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """chains × views."""
    return np.einsum("cp,cpv->cv", weights, _outside(seen, held))
