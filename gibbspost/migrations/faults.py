"""What runs before format 3 got wrong, as far as their data can show it."""

from collections.abc import Iterator, Sequence

import numpy as np

from gibbspost._support.messages import listing
from gibbspost.data import Dataset
from gibbspost.data.repeats import MATERIAL_SHARE, row_hashes
from gibbspost.records.posterior import PosteriorRecord
from gibbspost.records.setup import Setup
from gibbspost.records.sweep import SweepRecord

_SORTED = (
    "The rows are not in random order, and this run split them by their places, so the certified rows are no "
    "random sample. Run it again."
)
_NEARLY_EQUAL = (
    "Many rows are nearly equal, and among such rows this run's sampler may not have been invariant. "
    "Run it again."
)
_FALSE_ALARM = 1e-4
_MIN_SIDE_SIZE = 5
_CLOSE_BITS = 16  # Rows that agree in this many bits of each value differ only in float32's last digits.


def was_split_by_place(setup: Setup) -> bool:
    return bool(setup.terms.provenance["split_key"] == setup.terms.provenance["split_seed"])


def identifier_faults(dataset: Dataset, features: Sequence[str]) -> tuple[str, ...]:
    """`features` are the columns that the run used."""
    used = [name for name in dataset.identifiers if name in features]
    return (f"This run took {listing(used)} for a feature, though it names the rows. Run it again.",) * bool(
        used
    )


def split_faults(dataset: Dataset) -> tuple[str, ...]:
    """Of a split by place."""
    return (_SORTED,) * _is_sorted(dataset)


def faults_of_older_result(
    record: PosteriorRecord | SweepRecord, dataset: Dataset, X: np.ndarray
) -> tuple[str, ...]:
    """`X` holds the encoded rows."""
    setup = record.setup
    is_split = setup.set_aside > 0 or (setup.loss.kind.ranks and dataset.groups is not None)
    faults = identifier_faults(dataset, setup.schema.source_columns) + (
        split_faults(dataset) if is_split else ()
    )
    sampled = setup.predictor.is_linear and setup.loss.kind.reads_labels
    return faults + (_NEARLY_EQUAL,) * (sampled and X.shape[1] > 1 and _has_nearly_equal_rows(X))


def _has_nearly_equal_rows(X: np.ndarray) -> bool:
    fraction, exponent = np.frexp(X)
    rounded = np.ldexp(np.round(np.ldexp(fraction, _CLOSE_BITS)), exponent)
    merged = len(np.unique(row_hashes(X))) - len(np.unique(row_hashes(rounded)))
    return merged >= MATERIAL_SHARE * len(X)


def _is_sorted(dataset: Dataset) -> bool:
    """Wald and Wolfowitz's test of runs, on each class and on each column, over the examples."""
    from scipy.special import ndtri

    first = slice(None) if dataset.groups is None else np.unique(dataset.groups, return_index=True)[1]
    scores = [_runs_score(side[first]) for side in _sides(dataset)]
    return bool(scores and max(map(abs, scores)) > -ndtri(_FALSE_ALARM / (2 * len(scores))))


def _sides(dataset: Dataset) -> Iterator[np.ndarray]:
    """Masks that part the rows in two."""
    columns = list(dataset.feature_columns())
    if dataset.classes is None:
        columns += list(dataset.y.reshape(dataset.m, -1).T)
    else:
        yield from (dataset.y == code for code in range(len(dataset.classes) == 2, len(dataset.classes)))
    for values in map(np.nan_to_num, columns):
        middle = np.median(values)
        yield values > middle if middle < values.max() else values == middle


def _runs_score(side: np.ndarray) -> float:
    count = len(side)
    ones = int(side.sum())
    if min(ones, count - ones) < _MIN_SIDE_SIZE:
        return 0.0
    expected = 2 * ones * (count - ones) / count
    # A rare side's count of changes is skewed, so the variance is kept from falling below a few changes'.
    variance = max(expected * (expected - 1) / (count - 1), 2.0)
    return (np.count_nonzero(side[1:] != side[:-1]) - expected) / np.sqrt(variance)
