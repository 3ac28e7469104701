"""The quadratic programs over quasi-uniform posteriors. `margins` is y h(x), rows × voters."""

import numpy as np
import piqp

from gibbspost.data import require_memory

MAX_ITERATIONS = 250


def least_variance(margins: np.ndarray, mu: float) -> np.ndarray:
    """MinCq's weights: the least mean squared margin, with the mean margin `mu` and every |w| <= 1/n."""
    means = margins.mean(axis=0)
    largest = float(np.abs(means).mean())
    if mu > largest * (1 + 1e-12):
        raise ValueError(
            f"mu={mu:g} is infeasible: with these voters and rows the feasible range is 0 < mu <= {largest:.6g}"
            + ("" if largest else ", as no voter is correlated with the labels")
        )
    return _solve(margins, mu, constrained=True)


def least_squares(margins: np.ndarray, target: float) -> np.ndarray:
    """The weights with the least Σ (target - margin)², with every |w| <= 1/n."""
    return _solve(margins, target, constrained=False)


def _solve(margins: np.ndarray, target: float, *, constrained: bool) -> np.ndarray:
    m, n = margins.shape
    require_memory(4 * 8 * n * n, f"a quadratic program over {n:,} voters", "use fewer voters")
    # The unknown is w / unit, and margins are in units of `target`, so that the solver's tolerances mean the
    # same at every scale.
    unit = min(1 / n, target)
    factor = unit / target
    curvature = (margins.T @ margins).T
    curvature *= factor**2 / m
    means, box = factor * margins.mean(axis=0), np.full(n, 1 / (n * unit))

    solver = piqp.DenseSolver()
    solver.settings.max_iter = MAX_ITERATIONS
    if constrained:
        solver.setup(curvature, np.zeros(n), np.asfortranarray(means[None]), np.ones(1), x_l=-box, x_u=box)
    else:
        solver.setup(curvature, -means, x_l=-box, x_u=box)
    status = solver.solve()
    if status != piqp.PIQP_SOLVED:
        cause = "did not converge" if status == piqp.PIQP_MAX_ITER_REACHED else "met numerical trouble"
        raise RuntimeError(
            f"The quadratic program over {n:,} voters {cause}, so there is no vote. Try a margin further from "
            f"{target:g}, or fewer voters."
        )
    return np.clip(unit * solver.result.x, -1 / n, 1 / n)
