"""The empirical quantities that the bounds on a vote start from."""

from dataclasses import dataclass

import numpy as np

from gibbspost.data import Rows
from gibbspost.data.splits import folds


@dataclass(frozen=True)
class Moments:
    """A posterior's losses on the certified rows. A voter h in [-1, 1] loses (1 - y h)/2 on a row.

    With groups, each mean is over the groups, and `m` and `pair_m` count them.

    Attributes:
        risk: The mean loss of one voter, on `m` rows.
        joint_error: The chance that two independent voters both err, on `pair_m` rows.
        disagreement: The chance that they disagree, on `pair_m` rows.
        short_risk: The mean loss of one voter, on `pair_m` rows.
    """

    risk: float
    joint_error: float
    disagreement: float
    short_risk: float
    m: int
    pair_m: int

    @property
    def first(self) -> float:
        """The mean margin."""
        return 1 - 2 * self.short_risk

    @property
    def second(self) -> float:
        """The mean squared margin."""
        return 1 - 2 * self.disagreement


def fixed_moments(erring: np.ndarray, rows: Rows) -> Moments:
    """For voters that do not depend on the rows. `erring` is the posterior mass that errs on each row."""
    erring = np.clip(erring, 0, 1)
    risk, joint, disagreement = (float(rows.mean(v)) for v in (erring, erring**2, 2 * erring * (1 - erring)))
    return Moments(risk, joint, disagreement, risk, rows.examples, rows.examples)


def compressed_moments(
    margins: np.ndarray, own_rows: np.ndarray, weights: np.ndarray, mass: np.ndarray, rows: Rows
) -> Moments:
    """For voters that are each built from at most one of the rows, and are never scored on it.

    A voter is scored on exactly m - 1 rows, and a pair on exactly m - 2, as the sample-compression bounds
    need. A voter with no row of its own gives up row 0. Where a term must give up two rows and its voters
    name only one, it also gives up that row's partner: row 0, or row 1 for row 0 itself. With groups, what
    is given up is a whole group.

    Args:
        margins: y h(x), rows × voters.
        own_rows: The row that each voter is built from, or -1.
        weights: Q(h) - Q(-h) for each voter.
        mass: Q(h) + Q(-h) for each voter.
    """
    m = rows.examples
    shares = rows.shares
    every = np.arange(len(margins))
    example = folds(len(margins), rows.groups, m)  # With a fold for each, this numbers the examples.
    given_up = example[np.maximum(own_rows, 0)]
    # erring[p, i] is the mass that gives up example p and errs on row i; `correct` is the rest of that mass.
    erring = np.zeros((m, len(margins)))
    for voter, own in enumerate(given_up):
        erring[own] += (mass[voter] - weights[voter] * margins[:, voter]) / 2
    correct = np.bincount(given_up, mass, m)[:, None] - erring
    erring[example, every] = correct[example, every] = 0
    wrong = erring.sum(axis=0)
    right = correct.sum(axis=0)
    owners, spare = np.nonzero(example == (np.arange(m) == 0)[:, None])
    spare_wrong = erring[owners, spare]
    spare_right = correct[owners, spare]
    errors = shares * wrong
    spare_errors = shares[spare] * spare_wrong
    means = (
        errors.sum() / (m - 1),
        (errors @ wrong - spare_errors @ spare_wrong) / (m - 2),
        2 * (errors @ right - spare_errors @ spare_right) / (m - 2),
        (errors.sum() - spare_errors.sum()) / (m - 2),
    )
    risk, joint_error, disagreement, short_risk = np.clip(means, 0, 1).tolist()
    return Moments(risk, joint_error, disagreement, short_risk, m - 1, m - 2)
