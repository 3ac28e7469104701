"""The quadratic programs over quasi-uniform posteriors. `margins` is y h(x), rows × voters.

Means and sums over the rows take the rows' `weights`.
"""

import warnings
from itertools import product

import numpy as np
import piqp
from sklearn.exceptions import ConvergenceWarning

from gibbspost.data import require_memory

MAX_ITERATIONS = 80
_DEFAULT_SHARE = 0.2  # of the largest feasible margin
# A tiny margin over nearly equal voters makes the optimum depend on curvature as small as rounding error.
# These shares of the trace are added to the diagonal in turn, until the program can be solved.
_RIDGES = (0.0, 1e-12, 1e-9)
# piqp weighs an equality by up to 1e10. At a small margin that drowns the curvatures that matter, so the
# equality is then shrunk by this much, with the solver's own scaling off so that it stays shrunk.
_EQUALITY_SCALE = 1e-2


def least_variance(margins: np.ndarray, mu: float | None, weights: np.ndarray | None = None) -> np.ndarray:
    """MinCq's weights: the least mean squared margin, with the mean margin `mu` and every |w| <= 1/n."""
    means = np.average(margins, axis=0, weights=weights)
    largest = float(np.abs(means).mean())
    if not largest:
        raise ValueError("every mu is infeasible: on these rows no voter is correlated with the labels")
    mu = _DEFAULT_SHARE * largest if mu is None else mu
    if mu > largest * (1 + 1e-12):
        raise ValueError(
            f"mu={mu:g} is infeasible: on these rows the feasible range is 0 < mu <= {largest:.6g}"
        )
    return _solve(margins, mu, weights, constrained=True)


def least_squares(margins: np.ndarray, target: float, weights: np.ndarray | None = None) -> np.ndarray:
    """The weights with the least Σ (target - margin)², with every |w| <= 1/n."""
    return _solve(margins, target, weights, constrained=False)


def _solve(
    margins: np.ndarray, target: float, weights: np.ndarray | None, *, constrained: bool
) -> np.ndarray:
    m, n = margins.shape
    require_memory(4 * 8 * n * n, f"a quadratic program over {n:,} voters", "use fewer voters")
    # The unknown is w / unit, and margins are in units of `target`, so that the solver's tolerances mean the
    # same at every scale.
    unit = min(1 / n, target)
    factor = unit / target
    rooted = margins if weights is None else margins * np.sqrt(weights / weights.mean())[:, None]
    curvature = (rooted.T @ rooted).T
    curvature *= factor**2 / m
    means = factor * np.average(margins, axis=0, weights=weights)
    box = np.full(n, 1 / (n * unit))
    diagonal = curvature.diagonal().copy()

    small = np.abs(means) @ box > 20  # The margin is below a twentieth of the largest feasible one.
    for ridge, shrunk in product(_RIDGES, (small, not small) if constrained else (False,)):
        np.fill_diagonal(curvature, diagonal + ridge * diagonal.sum())
        solver = piqp.DenseSolver()
        solver.settings.max_iter = MAX_ITERATIONS
        solver.settings.eps_duality_gap_abs = solver.settings.eps_duality_gap_rel = 1e-8 if ridge else 1e-9
        if constrained:
            size = np.full(1, _EQUALITY_SCALE if shrunk else 1.0)
            if shrunk:
                solver.settings.preconditioner_iter = 0
            solver.setup(
                curvature, np.zeros(n), np.asfortranarray(size * means[None]), size, x_l=-box, x_u=box
            )
        else:
            solver.setup(curvature, -means, x_l=-box, x_u=box)
        status = solver.solve()
        if status == piqp.PIQP_SOLVED:
            break
    else:
        cause = "did not converge" if status == piqp.PIQP_MAX_ITER_REACHED else "met numerical trouble"
        raise RuntimeError(
            f"The quadratic program over {n:,} voters {cause} at the margin {target:g}, so there is no vote. "
            "Try another margin, a narrower kernel or fewer voters."
        )
    if ridge > _RIDGES[1]:
        warnings.warn(
            f"The margin {target:g} is too small for voters this alike, so the program was solved with a "
            "slight ridge. The certificate holds for the vote as it stands.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return np.clip(unit * solver.result.x, -1 / n, 1 / n)
