"""The user's `data` becomes rows and labels. This is the one place that knows the forms it may take."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gibbspost._support.messages import Locate, listing, locate_rows, locator
from gibbspost.tables.libraries import is_any_frame, is_pandas, keep_columns
from gibbspost.tables.names import match, require, tidy
from gibbspost.tables.notation import Notation

from . import labels, row_values
from .arrays import is_table, require_same_order
from .schema import Schema, Target

TASKS = ("classification", "regression", "columns")


@dataclass(frozen=True, eq=False)
class Unencoded:
    """Rows whose values nobody has checked or encoded, and their labels as a plain vector.

    For a frame or a file, `table` is a pandas frame with tidy names, without the target and the dropped
    columns. For anything else it is the user's own `X`. `columns` names those that held the groups and the
    weights, by their keywords; they are not in `table` either. `dropped` is a frame of the dropped columns.
    `independent` stands for `groups=False`.
    """

    given: Any
    table: Any
    y: np.ndarray
    target: Target
    drop: tuple[str, ...]
    locate: Locate = locate_rows
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None
    columns: dict[str, str] = field(default_factory=dict)
    dropped: Any = None
    independent: bool = False
    notations: dict[str, Notation] | None = None

    @property
    def repeat_faults(self) -> tuple[str, ...]:
        """Signs that rows belong together, unless the user has said whether they do."""
        if self.dropped is None or self.groups is not None or self.independent:
            return ()
        from .identifiers import repeat_faults

        return tuple(dict.fromkeys(repeat_faults(self.table) + repeat_faults(self.dropped)))

    @property
    def X(self) -> Any:
        """The rows for the user's own code: a frame keeps its library and its columns' names."""
        return keep_columns(self.given, set(self.table.columns)) if is_any_frame(self.given) else self.table


def read_unencoded(
    data: Any,
    *,
    target: Any = None,
    drop: Any = (),
    task: str = "classification",
    classes: np.ndarray | None = None,
    like: Schema | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    fitted: Schema | None = None,
) -> Unencoded:
    """Separate `data`, a pair (X, y) or a frame or path with `target`, into as many rows as labels.

    A table's labels are spelled like `classes`, where they name one. `like` gives the task, the classes, the
    target and the columns of a fitted model. `fitted` gives less, and `like` implies it: the training file's
    notation, and its column of groups, which serves if the table has it.
    """
    if task not in TASKS:
        raise ValueError(f"Unknown task {task!r}. The valid tasks are {listing(TASKS)}.")
    target = _target_names(target)
    drop = _column_names(drop)
    regression = task != "classification"
    several = task == "columns"
    if like is not None:
        several = like.target_columns > 1
        regression = like.classes is None
        classes = like.classes
        drop = tuple(dict.fromkeys((*like.drop, *drop)))
    if groups is True:
        raise ValueError(
            "groups takes a column's name, one label a row, or False if the rows are independent."
        )
    fitted = like or fitted
    usual_groups = None if fitted is None else fitted.groups
    groups = False if groups is None and usual_groups is False else groups
    given = {"groups": None if groups is False else groups, "sample_weight": sample_weight}
    rows_and_labels = {"X": data[0], "y": data[1]} if _is_pair(data) else {"the table": data}
    require_same_order(rows_and_labels | given)
    named = {keyword: tidy(value) for keyword, value in given.items() if isinstance(value, str)}
    inherited = [usual_groups] if groups is None and isinstance(usual_groups, str) else []
    kept = (*named.values(), *inherited)
    drop = tuple(name for name in drop if not match(kept, [name]))
    reading = {
        "trained": None if fitted is None else fitted.notations,
        "group": named.get("groups", next(iter(inherited), None)),
    }
    if is_table(data):
        target = like.target if target is None and like is not None else target
        if isinstance(target, tuple) and not several:
            raise ValueError(f"target= names {len(target)} columns. {labels.SEVERAL_COLUMNS}")
        rows = _from_table(data, target, drop, regression, classes, like, kept, reading)
    elif not _is_pair(data):
        raise ValueError(
            f"data must be a pair (X, y), a DataFrame or the path of a file; got {type(data).__name__}."
        )
    elif target is not None and like is None:
        raise ValueError("target= names a column of a DataFrame or file. With (X, y), leave it out.")
    else:
        y = labels.as_columns(data[1]) if several else labels.as_vector(data[1], real=regression)
        rows = _from_pair(data[0], y, target, drop, like, kept, reading)
    if like is not None and (width := labels.width(rows.y)) != like.target_columns:
        raise ValueError(f"The model was fitted on a target of {like.target_columns} columns; got {width}.")
    if inherited and is_pandas(rows.table) and match(inherited, list(rows.table.columns)):
        named["groups"] = inherited[0]
    return _with_row_values(replace(rows, independent=groups is False), given, named)


def _is_pair(data: Any) -> bool:
    return isinstance(data, tuple | list) and len(data) == 2


def _with_row_values(rows: Unencoded, given: dict[str, Any], named: dict[str, str]) -> Unencoded:
    """With the groups and the weights checked, and the columns `named` for them taken out of the table."""
    table = rows.table
    columns = {}
    for keyword, name in named.items():
        if not is_pandas(table):
            raise ValueError(
                f"{keyword}={name!r} names a column of a DataFrame or file. With arrays, pass its values."
            )
        if match([name], list(_column_names(rows.target))):
            raise ValueError(f"Column {name!r} is the target, so it cannot also be {keyword}=.")
        columns[keyword] = require([name], list(table.columns), f"named in {keyword}=")[name]
    if columns:
        given = given | {keyword: table[name] for keyword, name in columns.items()}
        table = table.drop(columns=list(columns.values()))
    groups = given["groups"]
    weights = given["sample_weight"]
    count = len(rows.y)
    return replace(
        rows,
        table=table,
        groups=None if groups is None else row_values.group_codes(groups, count, rows.locate),
        weights=None if weights is None else row_values.row_weights(weights, count, rows.locate),
        columns=columns,
    )


def _column_names(given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(dict.fromkeys(tidy(name) for name in (given if several else [given])))


def _target_names(given: Any) -> Target:
    if not isinstance(given, list | tuple):
        return None if given is None else tidy(given)
    names = _column_names(given)
    return names if len(names) > 1 else next(iter(names), None)


def _text_columns(like: Schema | None) -> list[str] | None:
    return None if like is None else [column.name for column in like.columns if column.holds_text]


def _from_table(
    data: Any,
    target: Target,
    drop: tuple[str, ...],
    regression: bool,
    classes: np.ndarray | None,
    like: Schema | None,
    kept: tuple[str, ...],
    reading: dict[str, Any],
) -> Unencoded:
    from . import frames

    if target is None:
        if like is not None:
            raise ValueError(
                "The model was fitted on (X, y) and knows no target column. Pass (X, y) here too."
            )
        columns = list(frames.as_frame(data, only=()).columns)
        raise ValueError(
            f"Say which column holds the label, with target=. The columns are {listing(columns, 20)}."
        )
    targets = _column_names(target)
    only = [*targets, *dict.fromkeys(like.source_columns)] if like is not None and like.from_table else None
    text = _text_columns(like)
    if classes is not None and classes.dtype.kind == "U":
        text = [*targets, *(text or ())]
    frame, notations = frames.with_notations(
        data,
        expected=only or [*targets, *drop],
        only=only and [*only, *kept],
        skip=() if only else drop,
        text=text or (),
        label=targets[0] if classes is None and not regression else None,
        **reading,
    )
    table = frame
    columns = []
    for name in targets:
        table, column = frames.separate(table, name, drop if name == targets[-1] else (), strict=like is None)
        columns.append(frames.target_values(column, regression, classes))
    y = columns[0] if len(columns) == 1 else np.column_stack(columns)
    dropped = frame[list(match(drop, list(frame.columns)).values())]
    return Unencoded(data, table, y, target, drop, locator(table.index), dropped=dropped, notations=notations)


def _from_pair(
    X: Any,
    values: np.ndarray,
    target: Target,
    drop: tuple[str, ...],
    like: Schema | None,
    kept: tuple[str, ...],
    reading: dict[str, Any],
) -> Unencoded:
    table = X
    dropped = None
    notations = None
    if is_table(X):
        from . import frames

        only = [*like.source_columns, *kept] if like is not None and like.from_table else None
        text = _text_columns(like) or ()
        frame, notations = frames.with_notations(X, only=only, skip=drop, text=text, **reading)
        table, _ = frames.separate(frame, None, drop, strict=like is None)
        dropped = frame.drop(columns=table.columns)
    elif drop and like is None:
        raise ValueError("drop= names columns of a DataFrame or file. Remove an array's columns by slicing.")
    elif X is None:
        table = np.empty((len(values), 0))
    shape = getattr(table, "shape", None)
    if shape is None:
        shape = (len(table),) if hasattr(table, "__len__") else np.shape(table)
    if not shape:
        raise ValueError(f"X must hold one row for each label; got {type(X).__name__}.")
    if shape[0] != len(values):
        raise ValueError(f"X has {shape[0]} rows but y has {len(values)}: their lengths must match.")
    return Unencoded(X, table, values, target, drop, dropped=dropped, notations=notations)
