"""Whatever the user passes as data becomes one checked `Dataset`. Nothing is fitted here."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gibbspost.tables.libraries import is_pandas
from gibbspost.tables.notation import Notation

from . import labels, row_values
from .arrays import as_matrix
from .counters import array_faults
from .schema import Schema, Target
from .sources import Unencoded, read_unencoded
from .sparse import dense_blocks, dense_columns
from .splits import in_order_of_appearance, split_key


class Resumed(NamedTuple):
    """A split's key, its default reserve, and the faults that it has if it sets any rows aside."""

    key: int
    reserve: int
    faults: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features as a `Matrix` or a DataFrame, and targets as class codes or real numbers.

    Attributes:
        weights, groups: As in `Rows`.
        columns: The names of the columns that held those two, by their keywords.
        independent: The user says that the rows are independent, whatever a column looks like.
        identifiers: The columns of `table` that name the examples, and so are no features.
        faults: What the columns show against the examples' independence.
        ignored: Which rows set no scale, if any: those of weight 0.
        certifiable: Whether the default reserve must keep rows apart for a certificate.
        resumed: The split, if a checkpoint has fixed it.
        notations: As in `Schema`.
    """

    table: Any
    y: np.ndarray
    classes: np.ndarray | None
    target: Target = None
    drop: tuple[str, ...] = ()
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    columns: dict[str, str] = field(default_factory=dict)
    independent: bool = False
    identifiers: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    ignored: np.ndarray | None = None
    certifiable: bool = True
    resumed: Resumed | None = None
    notations: dict[str, Notation] | None = None

    @property
    def m(self) -> int:
        return len(self.y)

    @cached_property
    def examples(self) -> int:
        """The number of groups, or of rows if there are no groups."""
        return self.m if self.groups is None else len(np.unique(self.groups))

    @cached_property
    def fingerprint(self) -> str:
        """The SHA-256 of the features, the targets, the classes, and any weights and groups."""
        classes = None if self.classes is None else [str(label) for label in self.classes.tolist()]
        digest = hashlib.sha256(json.dumps([self.table.shape, classes]).encode())
        digest.update(self.y.astype("<f8").tobytes())
        if is_pandas(self.table):
            from .frames import contents

            for part in contents(self.table):
                digest.update(part)
        else:
            for block in dense_blocks(self.table):
                digest.update(block.reshape(-1).data)
        for name, values in (("weights", self.weights), ("groups", self.groups)):
            if values is not None:
                digest.update(name.encode() + values.astype("<f8").tobytes())
        return digest.hexdigest()

    @cached_property
    def contents(self) -> bytes:
        """A hash of the values alone: not of their notation, the columns' names and order, or identifiers."""
        targets = self.y if self.classes is None else in_order_of_appearance(self.y)
        digests = sorted(map(_digest, self.feature_columns()))
        return hashlib.sha256(b"".join([_digest(targets), *digests])).digest()

    def feature_columns(self) -> Iterator[np.ndarray]:
        """Each column that is no identifier, as numbers."""
        if not is_pandas(self.table):
            return dense_columns(self.table)
        from .frames import plain_values

        return (plain_values(own) for name, own in self.table.items() if name not in self.identifiers)

    def split_key(self, split_seed: int) -> int:
        return split_key(self.contents, split_seed) if self.resumed is None else self.resumed.key

    def take(self, rows: Any) -> "Dataset":
        """The given rows (positions or a mask), with the same classes."""
        rows = np.arange(self.m)[rows]
        table = self.table.iloc[rows] if is_pandas(self.table) else self.table[rows]
        by_row = {name: getattr(self, name) for name in ("y", "weights", "groups", "ignored")}
        return replace(self, table=table, **{name: v[rows] for name, v in by_row.items() if v is not None})

    def features_of(self, rows: np.ndarray) -> "Dataset":
        """As `take`, without the identifiers."""
        taken = self.take(rows)
        return (
            replace(taken, table=taken.table.drop(columns=list(self.identifiers)))
            if self.identifiers
            else taken
        )

    def counted(self, rows: np.ndarray) -> np.ndarray:
        """Those of the positions `rows` that may set a scale."""
        return rows if self.ignored is None else rows[~self.ignored[rows]]


def _digest(values: np.ndarray) -> bytes:
    numbers = np.where(np.isnan(values), np.nan, values + 0.0)  # One NaN and one zero.
    return hashlib.sha256(np.ascontiguousarray(numbers, "<f8").tobytes()).digest()


def read(
    data: Any,
    *,
    target: Any = None,
    drop: Any = (),
    task: str = "classification",
    like: Schema | None = None,
    groups: Any = None,
    sample_weight: Any = None,
) -> Dataset:
    """Check `data`: a pair (X, y), or a DataFrame or a path with `target` naming the label's column.

    With `like`, the data is for evaluation: it takes that schema's task, classes, target and dropped
    columns, and may have a single class.
    """
    if isinstance(data, Dataset):
        return data
    rows = read_unencoded(
        data, target=target, drop=drop, task=task, like=like, groups=groups, sample_weight=sample_weight
    )
    if not len(rows.y):
        raise ValueError("Too few rows: the data has none.")
    table = rows.table if is_pandas(rows.table) else _from_array(rows, like)
    if task != "classification" if like is None else like.classes is None:
        classes = None
        y = labels.real_targets(rows.y, rows.locate)
    elif like is not None:
        classes = np.asarray(like.classes)
        y = labels.match_classes(rows.y, classes, rows.locate)
    else:
        classes, y = labels.find_classes(rows.y)
        if rows.weights is not None and len(np.unique(y[rows.weights > 0])) < 2:
            raise ValueError("sample_weight leaves only one class with any weight; classification needs two.")
    dataset = Dataset(table, y, classes, rows.target, rows.drop, rows.weights, rows.groups, rows.columns)
    return dataset if like is not None else _for_training(dataset, rows)


def _for_training(dataset: Dataset, rows: Unencoded) -> Dataset:
    """With what the columns show of identifiers, and the weights of rows that count for nothing."""
    row_values.require_groups(rows.groups)
    regression = dataset.classes is None
    identifiers: tuple[str, ...] = ()
    if is_pandas(dataset.table):
        from .identifiers import review

        identifiers, faults = review(
            dataset.table, rows.groups, independent=rows.independent, regression=regression
        )
    else:
        faults = () if rows.independent else array_faults(dataset.table, regression=regression)
    return replace(
        dataset,
        notations=rows.notations,
        independent=rows.independent,
        identifiers=identifiers,
        faults=(*rows.repeat_faults, *faults),
        ignored=None if rows.weights is None else rows.weights == 0,
    )


def _from_array(rows: Unencoded, like: Schema | None) -> Any:
    if rows.given is None:
        return rows.table
    if like is not None and any(column.kind != "number" for column in like.columns):
        from .encoding import name_rows

        return name_rows(rows.table, like.columns)
    return as_matrix(rows.table, None if like is None else len(like.names))
