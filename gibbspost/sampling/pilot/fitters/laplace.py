"""The Laplace approximation: the mode of a posterior, and a mass from the curvature around it."""

import math
from collections.abc import Callable

import numpy as np
from scipy import linalg, optimize, special

from gibbspost.models.target import BLOCK_ROWS, Target
from gibbspost.sampling import costs
from gibbspost.sampling.fit import Fit
from gibbspost.sampling.kernels.fitted_hmc import FittedHMC
from gibbspost.sampling.pilot.bridging import ROUGHLY_NORMAL, is_cheap
from gibbspost.sampling.pilot.fitters import mean_field
from gibbspost.sampling.pilot.fitters.searching import kernel_of, searched
from gibbspost.sampling.pilot.state import FitRefusedError, Fitted, Pilot
from gibbspost.sampling.plan import DENSE, Tuning, unit_tuning

# The mass is dense on at most this many leading coordinates, which takes 75 MB, and diagonal on the rest. A
# linear model's coordinates fall in importance, so little is lost.
_MAX_DENSE_DIM = 3072
# The search for the mode is restarted this many times under a better mass.
ROUNDS = 3
# L-BFGS ends where no whitened slope is above a hundredth, about as far in deviations from the mode.
_OPTIONS = {"maxiter": 40, "maxfun": 80, "gtol": 0.01, "ftol": 0}
# With several classes the dense mass leaves out the rows of least curvature, which have this share of it.
_LEFT_OUT_CURVATURE = 0.01


def fit(pilot: Pilot) -> Fitted:
    """For linear scores under a built-in convex loss. The potential has one mode, and no funnel."""
    kernel = kernel_of(pilot)
    if pilot.target.size < costs.HUGE:
        fitted = searched(pilot, lambda lam, _: of_linear_scores(kernel, lam))
        # On a small problem only jumps are quicker than NUTS, whose whole chain is one compiled loop.
        is_small = is_cheap(kernel, fitted.tuning)
        return fitted._replace(max_spread=ROUGHLY_NORMAL) if is_small else fitted
    # Here one Laplace fit takes as long as a whole search among mean-field ones.
    rough = None if pilot.goal.lam else mean_field.first_fit(pilot)
    lam = rough.lam if rough else pilot.goal.lam or 0.0
    longest = math.inf if pilot.target.dim > DENSE else None
    bound = rough.bound if rough else math.nan
    return Fitted(lam, of_linear_scores(kernel, lam), bound=bound, max_squared_length=longest)


def descend(sampler: FittedHMC, tuning: Tuning, z: np.ndarray) -> tuple[np.ndarray, float]:
    """(the nearest mode to the point `z`, the potential there), sought in whitened coordinates."""
    around = Fit.of(tuning._replace(center=z))

    def potential(u: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = sampler.potential(around.colour(u[None]), float(tuning.lam))
        return (float(value[0]) if np.isfinite(value[0]) else math.inf), tuning.pull_back(np, gradient)[0]

    found = optimize.minimize(potential, np.zeros(len(z)), jac=True, method="L-BFGS-B", options=_OPTIONS)
    return around.colour(found.x[None])[0], float(found.fun)


def of_linear_scores(sampler: FittedHMC, lam: float) -> Tuning:
    """The fit for linear scores under a built-in convex loss, from each row's own curvature."""
    target = sampler.target
    tuning = unit_tuning(target).at(lam)._replace(factor=np.zeros((0, 0)), scale=np.ones(target.dim))
    for _ in range(ROUNDS):
        tuning = tuning._replace(scale=_diagonal(target, tuning) ** -0.5)
        tuning = tuning._replace(center=descend(sampler, tuning, tuning.center)[0])
    dense = min(target.dim, _MAX_DENSE_DIM // target.outputs * target.outputs)
    factor = root_of_inverse(_leading_block(target, tuning, dense, sampler.placement.check))
    tuning = tuning._replace(factor=factor, scale=_diagonal(target, tuning)[dense:] ** -0.5)
    return tuning._replace(center=descend(sampler, tuning, tuning.center)[0])


def root_of_inverse(precision: np.ndarray, times: float = 1.0) -> np.ndarray:
    """The lower triangular L for which L Lᵀ is `times` the inverse."""
    try:
        root = linalg.cholesky(precision[::-1, ::-1], lower=True)
    except ValueError:
        raise FitRefusedError("the potential is no bowl at its mode") from None
    inverse, _ = linalg.lapack.dtrtri(root, lower=1)
    return math.sqrt(times) * np.ascontiguousarray(inverse.T[::-1, ::-1])


def _curvatures(target: Target, tuning: Tuning, block: int) -> tuple[np.ndarray, np.ndarray]:
    """(c, p), each outputs × rows. A row's second derivative in its scores is diag(c) - p pᵀ.

    The tuning's mass must be diagonal. With one score a row, c is a difference over that score's spread,
    which gives a hinge a curvature too. With more, the loss is the logistic.
    """
    rows = {name: values[block] for name, values in target.rows.items()}
    weights = target.weights[block]
    scores = tuning.center.reshape(-1, target.outputs).T @ rows["X"] + rows.get("offset", 0)
    if target.outputs > 1:
        chances = special.softmax(scores, axis=0)
        return tuning.lam * weights * chances, np.sqrt(tuning.lam * weights) * chances
    spread = np.sqrt(tuning.scale**2 @ rows["X"] ** 2)
    around = scores + np.array([[-1.0], [0.0], [1.0]]) * spread
    with np.errstate(all="ignore"):
        bend = np.diff(target.loss.kind.formula(np, special, around, rows["y"]), 2, axis=0) / spread**2
    return np.where(np.isfinite(bend), tuning.lam * weights * np.maximum(bend, 0), 0), 0 * scores


def _diagonal(target: Target, tuning: Tuning) -> np.ndarray:
    total = np.ones(target.dim)
    for block, X in enumerate(target.rows["X"]):
        c, p = _curvatures(target, tuning, block)
        total += (X**2 @ np.maximum(c - p**2, 0).T).ravel()
    return total


def _leading_block(target: Target, tuning: Tuning, dense: int, check: Callable[[], None]) -> np.ndarray:
    parts = [_curvatures(target, tuning, block) for block in range(len(target.weights))]
    c, p = (np.hstack(values).T for values in zip(*parts, strict=True))
    sizes = np.maximum(c - p**2, 0).sum(axis=1)
    outputs = target.outputs
    order = np.argsort(sizes)
    kept = np.sort(order[np.cumsum(sizes[order]) > _LEFT_OUT_CURVATURE * sizes.sum() * (outputs > 1)])
    precision = np.eye(dense)
    for start in range(0, len(kept), BLOCK_ROWS):
        check()
        chosen = kept[start : start + BLOCK_ROWS]
        blocks, places = np.divmod(chosen, target.weights.shape[1])
        X = target.rows["X"][blocks, : dense // outputs, places]
        for output in range(outputs):
            precision[output::outputs, output::outputs] += (X.T * c[chosen, output]) @ X
        if outputs > 1:
            products = (X[:, :, None] * p[chosen, None]).reshape(len(X), -1)
            precision -= products.T @ products
    return precision
