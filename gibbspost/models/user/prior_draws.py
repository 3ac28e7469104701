"""Whether a prior's draws follow its density.

Annealing starts from the draws and moves by the density. If they disagree, log Z and the certificate are
wrong, and no diagnostic of the chains shows it. Nothing here looks at the kind of distribution.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from gibbspost.models.base import Shapes, unflatten

LogDensity = Callable[[np.ndarray], np.ndarray]

# The chance that a sound prior fails the test that MCMC on its density leaves its draws in place.
_FALSE_ALARM = 1e-6
# Rounding piles up or loses draws in the far tails of sound priors, such as Beta(0.2, 0.2). A fault in a
# smaller share of the draws than this is put down to that.
_MAX_ROUNDED_SHARE = 0.0025
# This many equal draws are a point mass. Chance gives a few if the prior is narrow and far from 0.
_MIN_TIES_FOR_ATOM = 12
# Enough moves to visit each site of a large model, and to cross most of a one-dimensional prior.
_MOVES = 24
# Draws that give the moves their scale and the test its thresholds. They are not tested themselves.
_REFERENCE_DRAWS = 512
_QUANTILE_LEVELS = (0.01, 0.04, 0.15, 0.3, 0.5, 0.7, 0.85, 0.96, 0.99)
_EDGE = "gave draws that are NaN or on the edge of its support"


class Misfit(Exception):
    """Its arguments are a site's name, and what is wrong with its draws."""


def draws_needed(dim: int) -> int:
    """Enough to show a fault in a few percent of the mass, and fewer where they would take over 16 MB."""
    return min(max(2**21 // dim, 2 * _REFERENCE_DRAWS), 2**14)


def check_edges(z: np.ndarray, shapes: Shapes) -> None:
    """The quick check that every batch of draws gets."""
    for name, values in unflatten(z, shapes).items():
        if len(values) > 1 and (values == values[0]).all():
            raise Misfit(name, "never varies")
        # NumPyro clips a draw that underflows, which piles up mass where the density has none.
        piled = any(((values == edge).sum(axis=0) > 1).any() for edge in (values.min(0), values.max(0)))
        if piled or not np.isfinite(values).all():
            raise Misfit(name, _EDGE)


def check_domains(strays: np.ndarray, shapes: Shapes) -> None:
    """`strays` is draws × sites. A transform's density leaves out the draws from outside its domain."""
    for name, share in zip(shapes, strays.mean(axis=0), strict=True):
        if share > _MAX_ROUNDED_SHARE:
            raise Misfit(name, f"gives a transform values outside its domain in {share:.1%} of its draws")


def check_against_density(z: np.ndarray, log_density: LogDensity, shapes: Shapes) -> None:
    """Raise `Misfit` unless the independent draws `z` could come from the density, up to a constant.

    Each draw takes some Metropolis moves under the density. If it follows that density, its start and its end
    are exchangeable, however badly the moves mix. The change D in any statistic is then symmetric about 0, so
    |sum D| > t sqrt(sum D²) has a chance of at most 2 exp(-t²/2), whatever the tails and the dimension.
    """
    for name, values in _columns(z, shapes):
        if (~np.isfinite(values)).any(axis=1).mean() > _MAX_ROUNDED_SHARE:
            raise Misfit(name, _EDGE)
        ends = int(_MAX_ROUNDED_SHARE * len(z))
        ranked = np.sort(values, axis=0)[ends:-ends]
        if (ranked[_MIN_TIES_FOR_ATOM - 1 :] == ranked[: 1 - _MIN_TIES_FOR_ATOM]).any():
            raise Misfit(name, "has a point mass: it draws one value again and again")
    z = z[np.isfinite(z).all(axis=1)]
    reference = z[:_REFERENCE_DRAWS]
    start = z[_REFERENCE_DRAWS:]
    end, before, after = _metropolis(start, reference, log_density, shapes)
    if (~np.isfinite(before)).mean() > _MAX_ROUNDED_SHARE:
        raise Misfit(
            _worst_site(reference, start, end, shapes)[0], "gave draws at which the density is 0 or NaN"
        )
    name, drift = _worst_site(reference, start, end, shapes)
    # The density itself shows a fault in how the sites depend on each other.
    densities = (np.nan_to_num(values)[:, None] for values in (log_density(reference), before, after))
    statistics = len(_QUANTILE_LEVELS) * (z.shape[1] + len(shapes) + 1)
    if max(drift, _drift(*densities)) > math.sqrt(2 * math.log(2 * statistics / _FALSE_ALARM)):
        raise Misfit(name, "gave draws that do not follow the prior's density")


def _columns(z: np.ndarray, shapes: Shapes) -> Iterator[tuple[str, np.ndarray]]:
    return ((name, part.reshape(len(z), -1)) for name, part in unflatten(z, shapes).items() if part.size)


def _metropolis(
    start: np.ndarray, reference: np.ndarray, log_density: LogDensity, shapes: Shapes
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(the points after the moves, the log density before, and after).

    A move shifts one coordinate, one site or all sites, by a multiple of the difference of two reference
    draws. That is symmetric, has the prior's own scales, and jumps between its modes.
    """
    rng = np.random.default_rng(1)
    count, dim = start.shape
    sizes = np.array([values.shape[1] for _, values in _columns(start, shapes)])
    firsts = np.cumsum(sizes) - sizes
    index = np.arange(dim)
    z = start.copy()
    before = log_density(start)
    now = before.copy()
    for _ in range(_MOVES):
        site = rng.integers(len(sizes), size=count)
        kind = rng.choice(3, count, p=[0.4, 0.4, 0.2])
        low = np.choose(kind, [firsts[site] + rng.integers(sizes[site]), firsts[site], 0])[:, None]
        width = np.choose(kind, [1, sizes[site], dim])[:, None]
        one, other = reference[rng.integers(len(reference), size=(2, count))]
        length = rng.choice([1, 1, 0.3, 0.03], (count, 1)) / np.sqrt(width)
        proposal = z + np.where((low <= index) & (index < low + width), length * (one - other), 0)
        there = log_density(proposal)
        with np.errstate(invalid="ignore"):
            accept = np.isfinite(there) & (there - now > -rng.exponential(size=count))
        z[accept] = proposal[accept]
        now[accept] = there[accept]
    return z, before, now


def _worst_site(
    reference: np.ndarray, start: np.ndarray, end: np.ndarray, shapes: Shapes
) -> tuple[str, float]:
    parts = zip(*(_columns(z, shapes) for z in (reference, start, end)), strict=True)
    return max(((r[0], _drift(r[1], s[1], e[1])) for r, s, e in parts), key=lambda pair: pair[1])


def _drift(reference: np.ndarray, start: np.ndarray, end: np.ndarray) -> float:
    """The largest t for the net flow across a quantile, in any one column or in all of them together."""
    worst = 0.0
    for level in np.quantile(reference, _QUANTILE_LEVELS, axis=0, method="nearest"):
        crossed = (end > level).astype(float) - (start > level)
        for change in (crossed, crossed.mean(axis=1, keepdims=True)):
            flow = np.abs(change.sum(axis=0))
            size = np.sqrt((change**2).sum(axis=0))
            material = flow > _MAX_ROUNDED_SHARE * len(start)
            worst = max(worst, (flow[material] / size[material]).max(initial=0))
    return worst
