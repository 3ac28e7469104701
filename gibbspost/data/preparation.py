"""Split the rows, fit the encoding on the rows set aside, and apply it to all of them."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from gibbspost._support.limits import MIN_ROWS
from gibbspost._support.messages import listing, locator
from gibbspost.tables.libraries import is_pandas
from gibbspost.tables.names import unique_names

from .arrays import require_room_when_dense
from .columns import Column
from .dataset import Dataset
from .labels import width
from .reserve import grown_reserve
from .rows import Rows
from .schema import Schema
from .sparse import Matrix, SparseRows, held
from .splits import Split, shuffled_examples, whole_number


@dataclass(frozen=True, eq=False)
class Prepared:
    """Encoded, unscaled features and their targets, in the user's row order. `faults` are the `Dataset`'s."""

    X: Matrix
    y: np.ndarray
    schema: Schema
    split: Split
    fingerprint: str
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    faults: tuple[str, ...] = ()

    def made_dense(self) -> "Prepared":
        if not self.schema.sparse:
            return self
        require_room_when_dense(self.X.shape, fitted=False)
        return replace(self, X=np.asarray(self.X), schema=replace(self.schema, sparse=False))

    @property
    def rows(self) -> Rows:
        return Rows(self.X, self.y, self.weights, self.groups)

    @property
    def prior_rows(self) -> Rows:
        """The only rows that the prior may depend on. They are dense."""
        rows = self.rows.take(self.split.fit_rows)
        return rows._replace(X=np.asarray(rows.X))

    @property
    def certified_rows(self) -> Rows:
        return self.rows.take(self.split.certified_rows)

    @property
    def certified_examples(self) -> int:
        certified = self.split.certified_rows
        return len(certified if self.groups is None else np.unique(self.groups[certified]))


def prepare(
    dataset: Dataset,
    *,
    reserve: int | None = None,
    split_seed: int = 0,
    fits: bool = True,
    prior_fraction: float = 0.0,
    as_given: bool = False,
    sparse: bool = False,
) -> Prepared:
    """Choose the rows that the prior may depend on, and encode the data from those rows alone.

    `fits` says whether the model fits anything on the reserve. A table's encoding does too, unless the
    table is too short to have a reserve: then it must hold numbers only, which are taken as they are.
    `reserve=0` fits on every row and certifies every row, which `Split.leaks` records. A positive
    `prior_fraction` sets aside at least that share of the rows, whatever `reserve` is. With groups, both
    count groups. `as_given` is for a model that reads the table itself, so that no encoding is fitted.
    `sparse` is for one that reads `SparseRows`.
    """
    if isinstance(dataset.table, SparseRows) and not sparse:
        require_room_when_dense(dataset.table.shape, fitted=False)
    is_array = not is_pandas(dataset.table)
    encodes = not is_array and dataset.m >= MIN_ROWS
    split = _split(dataset, reserve, split_seed, fits or (encodes and not as_given), prior_fraction)
    if as_given:
        X, schema = _mark_table(dataset)
    elif encodes:
        X, schema = _encode_table(dataset, split.fit_rows, sparse)
    else:
        table = dataset.features_of(np.arange(dataset.m)).table if dataset.identifiers else dataset.table
        X = held(table, sparse=sparse) if is_array else _short_table(table)
        names = tuple(f"x{j}" for j in range(X.shape[1])) if is_array else tuple(table.columns)
        schema = Schema(names, names, False, dataset.classes, dataset.target, dataset.drop)
    left_out = f"Left out, as a row number, saved index or identifier: {listing(dataset.identifiers)}."
    schema = replace(
        schema,
        groups=False if dataset.independent else dataset.columns.get("groups", dataset.groups),
        sample_weight=dataset.columns.get("sample_weight", dataset.weights),
        target_columns=width(dataset.y),
        notations=dataset.notations,
        sparse=isinstance(X, SparseRows),
        notes=(left_out,) * bool(dataset.identifiers) + schema.notes,
    )
    is_split = len(split.certified_rows) < dataset.m
    faults = dataset.faults + (dataset.resumed.faults if dataset.resumed and is_split else ())
    return Prepared(X, dataset.y, schema, split, dataset.fingerprint, dataset.weights, dataset.groups, faults)


def _short_table(table: Any) -> np.ndarray:
    from .encoding import numbers_only

    return numbers_only(table, f"a table of under {MIN_ROWS} rows has none to fit an encoding on")


def _mark_table(dataset: Dataset) -> tuple[np.ndarray, Schema]:
    from .encoding import encode_frame

    columns = tuple(
        Column(name, "dropped" if name in dataset.identifiers else "given", exact=series.dtype.kind == "O")
        for name, series in dataset.table.items()
    )
    names = tuple(name for column in columns for name in column.features)
    schema = Schema(names, names, True, dataset.classes, dataset.target, dataset.drop, columns=columns)
    return encode_frame(dataset.table, columns)[0], schema


def _encode_table(dataset: Dataset, fit_rows: np.ndarray, sparse: bool) -> tuple[Matrix, Schema]:
    from .encoding import encode_frame
    from .fitting import fit_columns

    locate = locator(dataset.table.index)
    columns, fit_notes = fit_columns(
        dataset.table.iloc[fit_rows], lambda rows: locate(fit_rows[rows]), dataset.identifiers
    )
    if columns and all(column.kind == "dropped" for column in columns):
        named = [f"{name!r} names the rows." for name in dataset.identifiers]
        raise ValueError(f"No column is left to use as a feature. {' '.join([*named, *fit_notes])}")
    X, row_notes, columns = encode_frame(dataset.table, columns, sparse=sparse)
    asked = [f"Dropped, as asked: {listing(dataset.drop)}."] if dataset.drop else []
    return X, Schema(
        names=tuple(unique_names(name for column in columns for name in column.features)),
        source_columns=tuple(column.name for column in columns for _ in column.features),
        from_table=True,
        classes=dataset.classes,
        target=dataset.target,
        drop=dataset.drop,
        notes=(*asked, *fit_notes, *row_notes),
        columns=columns,
    )


def _split(dataset: Dataset, reserve: int | None, seed: int, fitted: bool, fraction: float) -> Split:
    m = dataset.examples
    unit = "rows" if dataset.groups is None else "groups"
    if not isinstance(fraction, Real) or not 0 <= float(fraction) < 1:
        raise ValueError(f"The prior's fraction of the rows must be in [0, 1); got {fraction!r}.")
    if (fitted or fraction > 0) and dataset.m < MIN_ROWS:
        raise ValueError(
            f"Too few rows: the data has {dataset.m}, and this model needs at least {MIN_ROWS}, since it "
            "sets some aside to fit its prior. A Model of your own takes any number."
        )
    key = dataset.split_key(whole_number(seed, "split_seed"))
    order, ends = shuffled_examples(dataset.m, dataset.groups, key)
    if reserve is not None:
        size = whole_number(reserve, f"reserve, a number of {unit},")
        if size >= m:
            raise ValueError(
                f"reserve={size} leaves none of the {m} {unit} to certify. Pass a smaller reserve."
            )
    elif dataset.resumed is not None:
        size = dataset.resumed.reserve
    elif not (fitted and dataset.certifiable):
        size = 0
    else:
        size = grown_reserve(m, lambda count: dataset.features_of(dataset.counted(order[: ends[count]])))
    if not fitted:
        size = 0
    if fraction > 0:
        size = max(size, round(fraction * m), 1)
        if size >= m:
            raise ValueError(
                f"A prior fitted on a fraction {fraction} of {m} {unit} leaves none to certify. Lower it."
            )
    leaks = bool(fitted and size == 0)
    set_aside = order if leaks else order[: ends[size]]
    fit_rows = dataset.counted(set_aside)
    if len(set_aside) and not len(fit_rows):
        raise ValueError(
            f"sample_weight is zero in all of the {size} {unit} that are set aside to fit the prior. Remove "
            "the rows of weight 0, or pass a larger reserve."
        )
    return Split(order, fit_rows, order[ends[size] :], int(seed), key, leaks)
