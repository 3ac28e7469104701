"""An ensemble's losses beside a baseline's, example by example (R1)."""

from collections.abc import Iterator

import numpy as np

from gibbspost.certificates.relative import LATTICE, law_of
from gibbspost.data import Rows
from gibbspost.models.losses.costs import cost_table
from gibbspost.models.losses.loss import Loss
from gibbspost.models.scoring.ensemble import Ensemble, expected_losses, gibbs_view

_BLOCK_EXAMPLES = 1024
_BLOCK_VALUES = 250_000  # members × rows


def difference_law(ensemble: Ensemble, loss: Loss, rows: Rows, baseline: np.ndarray) -> np.ndarray:
    """The law, over members and examples, of a member's `loss` less the `baseline`'s loss on each row.

    The bound is convex in that difference, so averaging over the members first would make it too low. Two
    cases use only each row's mean loss, and put it at the two ends of the row's range. That is exact for a
    loss of two values. And it is safe where a member leaves its scores random, as an exact kernel's does.
    """
    assert loss.value_range is not None
    low, high = loss.value_range
    predictor = ensemble.predictor
    weights = ensemble.weights.ravel() / len(ensemble.weights)
    members = {name: own.reshape(len(weights), *own.shape[2:]) for name, own in ensemble.members.items()}
    is_two_valued = loss.kind.counts_errors and not ensemble.loss.kind.score_noise and rows.groups is None
    at_ends = is_two_valued or not predictor.has_fixed_draws
    law = np.zeros(len(LATTICE))
    for positions, starts in _blocks(rows):
        some = rows.take(positions)
        view = predictor.at(some.X)
        view = view if loss.kind.score_noise else gibbs_view(ensemble.loss, view)
        mean = np.zeros(len(positions))
        step = max(_BLOCK_VALUES // len(positions), 1)
        for part in (slice(start, start + step) for start in range(0, len(weights), step)):
            block = {name: own[part] for name, own in members.items()}
            values = expected_losses(loss, view, block, some.y)[0]
            values = np.where(np.isfinite(values), values, high)  # Only a row of weight 0 can have none.
            if at_ends:
                mean += weights[part] @ values
            else:
                by_example = np.add.reduceat((values - baseline[positions]) * some.shares, starts, axis=1)
                law += law_of(by_example / (high - low), weights[part, None])
        if at_ends:
            least, most = _row_ranges(loss, some.y)
            upper = np.clip((mean - least) / np.where(most > least, most - least, 1), 0, 1)
            for end, chance in ((least, 1 - upper), (most, upper)):
                law += law_of((end - baseline[positions]) / (high - low), chance * some.shares)
    return law / rows.examples


def fixed_difference_law(differences: np.ndarray, rows: Rows) -> np.ndarray:
    """The same for one predictor, from each row's difference in units of the range."""
    if rows.groups is not None:
        differences = np.bincount(np.unique(rows.groups, return_inverse=True)[1], differences * rows.shares)
    return law_of(differences, 1 / len(differences))


def _row_ranges(loss: Loss, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if loss.kind.costs is None:
        low, high = np.multiply.outer(np.asarray(loss.value_range), np.ones(len(y)))
        return low, high
    costs = cost_table(loss.kind.costs)[y]
    return costs.min(axis=1), costs.max(axis=1)


def _blocks(rows: Rows) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(the positions of some whole examples' rows, where each example starts among them)."""
    examples = np.arange(len(rows.y)) if rows.groups is None else rows.groups
    order = np.argsort(examples, kind="stable")
    edges = np.append(np.unique(examples[order], return_index=True)[1], len(order))
    for first in range(0, len(edges) - 1, _BLOCK_EXAMPLES):
        own = edges[first : first + _BLOCK_EXAMPLES + 1]
        yield order[own[0] : own[-1]], own[:-1] - own[0]
