"""Each draw's energy, counted again in float64, and how far a sampler's rounding may have moved it."""

import numpy as np

from gibbspost.data import Rows
from gibbspost.models.base import Draws, View
from gibbspost.models.scoring.ensemble import Ensemble, misranked_shares, summed_losses

# Samplers count errors in float32.
_SCORE_PRECISION = 1e-5  # As a share of the scores' range.
_FLOAT32_SUM_RTOL = 1e-4
# Other losses are sampled in float64, in coordinates from which the draws differ by some rounding.
_FLOAT64_SUM_RTOL = 1e-6


def energies(ensemble: Ensemble, data: Rows) -> tuple[np.ndarray, np.ndarray]:
    """(runs × members: the energy on these training rows; the rounding that a sampler's sum may have)."""
    loss = ensemble.loss
    weights = data.energy_weights

    def total(rows: slice, view: View, members: Draws) -> np.ndarray:
        # On the training rows a view's noise is rounding error, which the sampler leaves out.
        return summed_losses(loss, View(view.scores), members, data.y[rows], weights[rows])[0]

    found = _of_pairs(ensemble, data, 0.0) if loss.kind.ranks else ensemble.summed_over(data.X, total)
    rough = loss.kind.is_chance or loss.kind.reads_labels
    return found, (_FLOAT32_SUM_RTOL if rough else _FLOAT64_SUM_RTOL) * np.abs(found)


def at_stake_in_ties(ensemble: Ensemble, data: Rows) -> np.ndarray:
    """runs × members: the energy of the rows that rounding could move across a jump in the loss."""
    loss = ensemble.loss
    weights = data.energy_weights
    if loss.kind.ranks:
        return _of_pairs(ensemble, data, -2 * _SCORE_PRECISION) - _of_pairs(ensemble, data, _SCORE_PRECISION)
    if not loss.kind.reads_labels:
        return np.zeros(ensemble.weights.shape)

    def total(rows: slice, view: View, members: Draws) -> np.ndarray:
        scores = np.sort(_by_row(view.scores(members)), axis=2)
        lead = np.abs(scores[..., 0]) if scores.shape[2] == 1 else scores[..., -1] - scores[..., -2]
        return ((lead > 0) & (lead < _SCORE_PRECISION * _largest(scores)[..., 0])) @ weights[rows]

    return np.ptp(loss.value_range or 0) * ensemble.summed_over(data.X, total)


def _of_pairs(ensemble: Ensemble, data: Rows, lift: float) -> np.ndarray:
    """With the positive rows' scores lifted by this share of the largest score."""
    view = ensemble.predictor.at(data.X)
    weights = data.energy_weights

    def lifted(members: Draws) -> np.ndarray:
        scores = _by_row(view.scores(members))
        return scores + lift * _largest(scores) * data.y[:, None]

    sides = weights * data.y, weights * (1 - data.y)
    runs = (
        {name: own[run] for name, own in ensemble.members.items()} for run in range(len(ensemble.weights))
    )
    return weights.sum() * np.stack(
        [misranked_shares(ensemble.loss, View(lifted), run, sides) for run in runs]
    )


def _by_row(scores: np.ndarray) -> np.ndarray:
    return scores.reshape(*scores.shape[:2], -1)


def _largest(scores: np.ndarray) -> np.ndarray:
    return np.abs(scores).max(axis=(1, 2), keepdims=True)
