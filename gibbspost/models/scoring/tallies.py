"""Which classes a block of scores names. Signs are counted as bytes, which is far cheaper than the scores."""

import numpy as np
from scipy import special


def standardized(values: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return values / noise


def weight_of(chosen: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The sum of the `weights` where the mask `chosen` holds, along its first axis."""
    if (weights != weights[0]).any():
        return np.tensordot(weights, chosen, 1)
    return weights[0] * np.add.reduce(chosen.view(np.uint8), axis=0, dtype=np.min_scalar_type(len(weights)))


def class_masses(
    scores: np.ndarray, noise: np.ndarray | float | None, weights: np.ndarray, *, split_ties: bool = False
) -> np.ndarray:
    """rows × (classes + 1): the weight of the members that name each class, and last of those that name none.

    Args:
        scores: members × rows, or members × rows × classes.
        noise: The deviation of the Gaussian noise that is added to each score.
        split_ties: Share a tie among the classes that are tied, and leave the last column at 0.
    """
    if scores.ndim == 3:
        return _among_many(scores, weights, split_ties)
    masses = np.zeros((scores.shape[1], 3))
    if noise is None:
        first = scores < 0
        second = scores > 0
        masses[:, 0] = weight_of(first, weights)
        masses[:, 1] = weight_of(second, weights)
        if np.count_nonzero(first) + np.count_nonzero(second) < scores.size:
            masses[:, 2] = weight_of(first == second, weights)
    else:
        chances = special.ndtr(standardized(scores, noise))
        masses[:, 2] = weight_of(np.isnan(chances), weights)
        masses[:, 1] = weights @ np.nan_to_num(chances, copy=False)
        masses[:, 0] = np.maximum(weights.sum() - masses[:, 1] - masses[:, 2], 0)
    if split_ties:
        masses[:, :2] += masses[:, 2:] / 2
        masses[:, 2] = 0
    return masses


def _among_many(scores: np.ndarray, weights: np.ndarray, split_ties: bool) -> np.ndarray:
    best = ~(scores < scores.max(axis=2, keepdims=True))  # A NaN ties with every class.
    nowhere = np.zeros(scores.shape[1])
    if np.count_nonzero(best) == best.size // best.shape[2]:
        return np.column_stack([weight_of(best, weights), nowhere])
    count = best.sum(axis=2, keepdims=True)
    if split_ties:
        return np.column_stack([np.tensordot(weights, best / count, 1), nowhere])
    return np.column_stack([weight_of(best & (count == 1), weights), weight_of(count[..., 0] > 1, weights)])


def wrong_answers(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """members × rows: where the scores do not name the true class alone."""
    if scores.ndim == 2:
        second = codes > 0
        return ~((scores > 0) & second | (scores < 0) & ~second)
    own = np.take_along_axis(scores, codes[None, :, None], axis=2)
    return (scores < own).sum(axis=2, dtype=np.uint16) < scores.shape[2] - 1
