"""The weights of a network, trained by SciPy's L-BFGS, and how far a prior may spread around them."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize

from gibbspost._support.forks import require_unforked
from gibbspost.data import Rows
from gibbspost.models.base import unflatten
from gibbspost.models.families.network import NetworkPredictor, layer_shapes, network_scores
from gibbspost.models.priors.means.held_out import expected_risks, folds_of, leads

# The weights of the summed cross-entropy against |w|²/2. Each fit starts from the one before it.
_STRENGTHS = (1.0, 8.0, 64.0)
_STEPS = 150  # Any mean is a valid prior, so no fit needs to converge.
_FOLDS = 5  # The first fold is held out.
_SPREADS = 0.5 ** np.arange(1, 7)
# The widest prior is taken whose held-out risk is within this factor of the least, since the posterior can
# then move furthest for its KL.
_MAX_RISK_RATIO = 1.03
_DRAWS_PER_SPREAD = 32
_MAX_HELD_OUT_ROWS = 2000
_STREAM_KEY = 0x4E455457  # Keeps this random stream apart from the split's, which has the same seed.


class Trained(NamedTuple):
    mean: np.ndarray
    spread: float
    risks: tuple[float, ...]


@partial(jax.jit, static_argnums=0)
@partial(jax.value_and_grad, argnums=1)
def _objective(
    widths: tuple[int, ...], w: jax.Array, X: jax.Array, y: jax.Array, weights: jax.Array
) -> jax.Array:
    scores = network_scores(jnp, unflatten(w[None], layer_shapes(widths)), X)[0]
    if widths[-1] == 1:
        scores = jnp.hstack([jnp.zeros_like(scores), scores])
    return w @ w / 2 - weights @ jnp.take_along_axis(jax.nn.log_softmax(scores), y[:, None], 1)[:, 0]


def train_network(network: NetworkPredictor, rows: Rows, seed: int) -> Trained:
    """One fold picks the weight decay and the spread, and then the network is trained on all of `rows`."""
    require_unforked()
    rng = np.random.default_rng([_STREAM_KEY, seed])
    held = folds_of(rows, _FOLDS) == 0
    X = jnp.asarray(network.scaling.transform(rows.X), jnp.float32)
    y = jnp.asarray(rows.y, jnp.int32)
    judged = rows.take(np.flatnonzero(held)[:_MAX_HELD_OUT_ROWS])
    inputs = network.scaling.transform(judged.X)

    def fit(start: np.ndarray, weights: np.ndarray) -> np.ndarray:
        def objective(w: np.ndarray) -> tuple[float, np.ndarray]:
            value, slope = _objective(network.widths, w.astype(np.float32), X, y, weights.astype(np.float32))
            return float(value), np.asarray(slope, np.float64)

        return optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS}).x

    def risks(points: np.ndarray) -> tuple[float, ...]:
        scores = network_scores(np, unflatten(points, network.site_shapes), inputs)
        return expected_risks((leads(scores, judged.y) <= 0).mean(axis=0), judged, network.widths[-1])

    noise = rng.standard_normal((_DRAWS_PER_SPREAD, network.draw_size))
    w = rng.standard_normal(network.draw_size)
    tried: list[tuple[Trained, float]] = []
    for strength in _STRENGTHS:
        w = fit(w, strength * rows.shares * ~held)
        tried += [(Trained(w, float(spread), risks(w + spread * noise)), strength) for spread in _SPREADS]
    least = min(trained.risks[-1] for trained, _ in tried)
    good = (pair for pair in tried if pair[0].risks[-1] <= _MAX_RISK_RATIO * least)
    best, strength = max(good, key=lambda pair: pair[0].spread)
    return best._replace(mean=fit(best.mean, strength * rows.shares))
