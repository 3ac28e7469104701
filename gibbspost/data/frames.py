"""A DataFrame or file becomes feature columns and a target."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gibbspost._support.limits import require_size
from gibbspost._support.messages import LINE_INDEX, listing, locator, warn
from gibbspost.tables import names
from gibbspost.tables.cells import MISSING, Cells
from gibbspost.tables.files import read_with_notation
from gibbspost.tables.grid import Grid
from gibbspost.tables.libraries import as_pandas, without_arrow_types
from gibbspost.tables.notation import Notation
from gibbspost.tables.spellings import respell
from gibbspost.tables.typed import typed_frame

from . import labels
from .arrays import is_path

Notations = Mapping[str, Notation] | None


def as_frame(data: Any, **reading: Any) -> pd.DataFrame:
    return with_notations(data, **reading)[0]


def with_notations(data: Any, **reading: Any) -> tuple[pd.DataFrame, dict[str, Notation]]:
    """A path or any frame as a pandas frame with unique, tidy names, and how a file wrote its columns.

    `reading` is for `read_with_notation`.
    """
    frame, notations = read_with_notation(data, **reading) if is_path(data) else (as_pandas(data), {})
    require_size(*frame.shape)
    frame = without_arrow_types(frame).set_axis(names.unique_names(frame.columns), axis=1)
    if reading.get("trained") and frame.index.name != LINE_INDEX:
        _read_strings(frame, reading["trained"], reading.get("only"), reading.get("text", ()))
    return frame, {name: own for name, own in notations.items() if own != Notation()}


def _read_strings(
    frame: pd.DataFrame, trained: Mapping[str, Notation], only: Sequence[str] | None, text: Sequence[str]
) -> None:
    """Read strings as a file's are read, in the columns to which the training file gave a notation."""
    unusual = [
        name
        for name, own in trained.items()
        if (own.decimal == "," or own.thousands or own.order or own.unit)
        and (only is None or name in only)
        and name not in text
    ]
    columns = {
        name: pa.chunked_array([frame[name].fillna("").tolist()], pa.large_string())
        for name in names.match(unusual, list(frame.columns)).values()
        if len(frame) and pd.api.types.infer_dtype(frame[name]) == "string"
    }
    grid = Grid(columns, pd.RangeIndex(len(frame)), ",")
    for name, values in typed_frame(grid, dict.fromkeys(columns, "value"), trained)[0].items():
        frame[name] = values.array


def separate(frame: pd.DataFrame, target: str | None, drop: Sequence[str], strict: bool) -> tuple[Any, Any]:
    """The feature columns and the target column. Unless `strict`, columns to drop may be absent."""
    columns = list(frame.columns)
    if target is not None:
        target = names.require([target], columns, "named in target=")[target]
        copy = f"{target}.1"
        if strict and copy in columns and copy not in drop:
            raise ValueError(
                f"The target {target!r} seems to appear twice. Rename one column, or pass drop=[{copy!r}]."
            )
    dropped = names.require(drop, columns, "named in drop=") if strict else names.match(drop, columns)
    if strict and target in dropped.values():
        raise ValueError(f"Column {target!r} is the target, so it cannot also be in drop=.")
    leave_out = {target, *dropped.values()}
    features = frame[[name for name in columns if name not in leave_out]]
    return features, None if target is None else frame[target]


def target_values(series: pd.Series, regression: bool, classes: np.ndarray | None) -> np.ndarray:
    """A target column as a plain vector, with one spelling for each class."""
    locate = locator(series.index)
    cells = Cells(series)
    if regression:
        labels.refuse_unlabelled(cells.missing, locate)
        if len(stray := np.flatnonzero(np.isnan(cells.numbers))):
            raise ValueError(
                f"A regression target must be numeric, but {series.name!r} is {str(series.iloc[stray[0]])!r} "
                f"in {locate(stray[:1])}. Correct it or, for classes, use a classification loss."
            )
        return labels.as_vector(cells.numbers, locate)
    declared = isinstance(series.dtype, pd.CategoricalDtype)
    if series.dtype.kind != "O" or declared or not any(isinstance(value, str) for value in series):
        labels.refuse_unlabelled(series.isna().to_numpy(), locate)
        values = labels.as_vector(series.to_numpy(), locate)
        if classes is None or (classes.dtype.kind != "U" and values.dtype.kind != "U"):
            return values
    codes, texts = cells.texts()
    keys = _label_keys(texts)
    if classes is not None:
        labels.refuse_unlabelled(_unlabelled(keys, _label_keys(classes.tolist()))[codes], locate)
        return _as_known(texts, keys, classes)[codes]
    labels.refuse_unlabelled(_unlabelled(keys, [])[codes], locate)
    return _one_spelling(texts, keys, np.bincount(codes, minlength=len(texts)), series.name)[codes]


def _label_keys(values: Sequence[Any]) -> list[str]:
    cells = Cells(pd.Series([str(value) for value in values], dtype="string"))
    codes, levels = cells.levels(exact=True)
    return [levels[code].casefold() for code in codes]


def _unlabelled(keys: list[str], known: list[str]) -> np.ndarray:
    """Which labels mean that there is none. "-" is a class beside "+", and "none" beside other words."""
    markers = set(MISSING) - set(known)
    if any("+" in key for key in keys):
        markers -= {"-", "--", "---"}
    words = Cells(pd.Series([key for key in keys if key not in MISSING], dtype="string"))
    if not known and np.isnan(words.numbers).any():
        markers.discard("none")
    return np.array([key in markers for key in keys], dtype=bool)


def _one_spelling(texts: list[str], keys: list[str], counts: np.ndarray, name: object) -> np.ndarray:
    """Each text replaced by the commonest of those that differ from it only in case."""
    groups: dict[str, dict[str, int]] = {}
    for text, key, count in zip(texts, keys, counts.tolist(), strict=True):
        group = groups.setdefault(key, {})
        group[text] = group.get(text, 0) + count
    if merged := next((sorted(group) for group in groups.values() if len(group) > 1), None):
        warn(
            f"In the target {name!r}, {listing(merged)} are read as one class. To keep them apart, pass "
            "(X, y), or a DataFrame in which the target has the dtype 'category'."
        )
    if "None" in groups.get("none", ()) and len(groups) > 2:
        warn(f"In the target {name!r}, 'None' is read as a class. If it means no label, remove those rows.")
    chosen = {key: max(sorted(group), key=group.__getitem__) for key, group in groups.items()}
    return np.array([chosen[key] for key in keys], dtype=str)


def _as_known(texts: list[str], keys: list[str], classes: np.ndarray) -> np.ndarray:
    """Each text replaced by the class that it spells. One that spells none stays as it is."""
    known = classes.tolist()
    known_keys = _label_keys(classes.tolist())
    by_key = {key: c for key, c in zip(known_keys, known, strict=True) if known_keys.count(key) == 1}
    by_text = {str(label): label for label in known}
    found = [by_text.get(text, by_key.get(key, text)) for text, key in zip(texts, keys, strict=True)]
    strange = [
        text for text, key in zip(texts, keys, strict=True) if text not in by_text and key not in by_key
    ]
    same = respell(strange, list(by_text), "the target")
    return np.array([by_text[same[text]] if text in same else text for text in found], dtype=object)


def contents(frame: pd.DataFrame) -> Iterator[bytes]:
    """Bytes that identify the frame's names and values, whatever its index and storage."""
    for name, series in frame.items():
        cells = Cells(series)
        if series.dtype.kind in "iuf":
            yield json.dumps([name, "numbers"]).encode()
            yield np.where(np.isnan(cells.numbers), np.nan, cells.numbers).astype("<f8").tobytes()
        else:
            codes, texts = cells.texts()
            yield json.dumps([name, isinstance(series.dtype, pd.CategoricalDtype), texts]).encode()
            yield codes.astype("<i8").tobytes()


def plain_values(series: pd.Series) -> np.ndarray:
    """The column's numbers or dates, or else its levels in order of appearance, however they are spelled."""
    cells = Cells(series)
    if not np.isnan(cells.numbers[~cells.missing]).any():
        return cells.numbers
    if not np.isnan(cells.days[~cells.missing]).any():
        return cells.days
    codes, levels = cells.levels(exact=False)
    return pd.factorize(np.array(levels, dtype=object)[codes])[0]
