"""One pass of an ensemble over the certified rows, in float64, gives all that any certificate needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gibbspost.certificates.counts import Counts
from gibbspost.certificates.evidence import Evidence, joint_errors, measure
from gibbspost.data import Rows
from gibbspost.models.scoring.ensemble import Ensemble
from gibbspost.sampling.runtime.workers import workers

# Starting threads takes about a millisecond, and this many scores take some tens of them.
_MIN_SCORES_FOR_THREADS = 2e7


@contextmanager
def on_all_cores(ensemble: Ensemble, rows: int) -> Iterator[Ensemble]:
    """The ensemble, with its blocks of rows shared out if that pays. Users' code stays on their thread."""
    users = ensemble.predictor.users_code is not None or callable(ensemble.loss.fn)
    if users or ensemble.weights.size * rows < _MIN_SCORES_FOR_THREADS:
        yield ensemble
    else:
        with workers(with_devices=False) as team:
            yield replace(ensemble, spread=team.map)


class _Known(NamedTuple):
    losses: np.ndarray
    clipped: int

    def run_losses(self, rows: Rows) -> tuple[np.ndarray, int]:
        return self.losses, self.clipped


def measure_ensemble(
    ensemble: Ensemble, rows: Rows, classes: np.ndarray | None, *, kl: float, exact: bool, nans: int = 0
) -> Evidence:
    """As `measure`, with a classifier's `counts`."""
    with on_all_cores(ensemble, len(rows.y)) as shared:
        if classes is None or ensemble.loss.kind.ranks:
            return measure(shared, rows, kl=kl, exact=exact, nans=nans)
        sizes, shares = _class_shares(rows, len(classes))
        found = shared.tally(rows, len(classes), shares)

    def means(values: np.ndarray) -> np.ndarray:
        return np.append(np.bincount(rows.y, shares[1] * values, len(classes)), shares[0] @ values)

    joint = np.full(len(sizes), np.nan) if found.errors is None else means(joint_errors(found.errors, exact))
    counts = Counts(sizes, means(found.losses.mean(axis=0)), joint, found.confusion)
    evidence = measure(_Known(found.losses, found.clipped), rows, kl=kl, exact=exact, nans=nans)
    return replace(evidence, counts=counts)


def _class_shares(rows: Rows, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """(the examples of each class and of all; each row's weight in the whole risk and in its class's)."""
    within = rows if rows.groups is None else rows._replace(groups=_pairs(rows.groups, rows.y, classes))
    sizes = np.rint(np.bincount(rows.y, within.shares, classes)).astype(np.int64)
    return np.append(sizes, rows.examples), np.stack(
        [rows.shares / rows.examples, within.shares / sizes[rows.y]]
    )


def _pairs(groups: np.ndarray, codes: np.ndarray, classes: int) -> np.ndarray:
    """A number for each (group, class) that occurs."""
    return np.unique(groups.astype(np.int64) * classes + codes, return_inverse=True)[1]
