"""Columns that name things. One that names the rows is no feature; one that repeats ties rows together."""

import re

import numpy as np
import pandas as pd

from gibbspost.tables.cells import Cells

from .counters import are_whole, counter_fault, is_counter

# What pandas calls an index that was saved without a name, or was moved into the columns.
_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|index|level_\d|__index_level_\d__")
_ID = re.compile(r"(?i:(^|[\W_])(id|idx|uid|uuid|guid)$|^id[\W_])|[a-z]I[dD]$")
_NUMBERING = re.compile(r"(?i)(^|[\W_])(key|row|no|nr|num|number|serial)\.?$|^(#|rownames?|Unnamed: \d+)$")
# What is often measured several times. Only the bare word counts, since "patient_age" is a feature.
_SUFFIX = r"[\W_]?(id|no|nr|num|number|code|key|name)?$"
_INDIVIDUAL = re.compile(
    r"(?i)^(patient|subject|participant|person|individual|respondent|user|customer|client|student|speaker"
    r"|animal|mrn|[ps]id)" + _SUFFIX
)
_CLUSTER = re.compile(
    r"(?i)^(account|household|family|school|hospital|site|device|session|cluster|group)" + _SUFFIX
)
_CODE = re.compile(r"([^\W\d]*[\W_]?)\d+")
# Fewer values than these are more likely a category, unless they number individuals.
_MIN_NUMBERED_INDIVIDUALS = 3
_MIN_NAMED = 10
_MIN_UNNAMED = 30
# A named column of numbers with this share of distinct values numbers the rows.
_NEARLY_ALL = 0.9


def review(
    table: pd.DataFrame, groups: np.ndarray | None, *, independent: bool, regression: bool
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """(the columns that name the examples, which are left out; faults for the counters that must stay).

    A counter under an ordinary name stays if it is a regression's, where it may be a trend, or if it is all
    that there is.
    """
    named = []
    counters = []
    for name, series in table.items():
        if _is_index(name, series):
            named.append(name)
        elif _is_identifier(name):
            named += [name] * _names_examples(_once_a_group(series, groups))
        if name in named or independent or series.dtype.kind not in "iuf":
            continue
        if is_counter(Cells(_once_a_group(series, groups)).numbers, regression=regression):
            counters.append(name)
    if not regression and len(named) + len(counters) < table.shape[1]:
        return (*named, *counters), ()
    return tuple(named), tuple(
        counter_fault(f"Column {name!r}", f"Pass drop=[{name!r}]") for name in counters
    )


def repeat_faults(frame: pd.DataFrame) -> tuple[str, ...]:
    """A fault for each identifier that repeats, among the columns and the named levels of the index."""
    levels = [(name, frame.index.get_level_values(place)) for place, name in enumerate(frame.index.names)]
    columns = [(name, series, repr(name)) for name, series in frame.items()]
    columns += [(name, level.to_series(), "its values") for name, level in levels if isinstance(name, str)]
    return tuple(
        f"{name!r} looks like a repeated identifier: {series.nunique():,} values name {series.count():,} "
        f"rows. Rows of one person or thing are not independent. Pass groups={given} if they belong "
        "together, or groups=False if they are independent."
        for name, series, given in columns
        if _repeats(name, series)
    )


def _is_identifier(name: str) -> bool:
    return any(pattern.search(name) for pattern in (_ID, _NUMBERING, _INDIVIDUAL, _CLUSTER))


def _is_index(name: str, series: pd.Series) -> bool:
    """An index repeats after a concatenation or a resampling, so its name must show it."""
    if not _INDEX.fullmatch(name):
        return False
    if name.startswith(("Unnamed", "__")):
        return True
    values = Cells(series).numbers
    return (
        are_whole(values) and values.min() >= 0 and len(np.unique(values)) > max(len(values) / 5, _MIN_NAMED)
    )


def _once_a_group(series: pd.Series, groups: np.ndarray | None) -> pd.Series:
    if groups is None:
        return series
    return series[~pd.DataFrame({"value": Cells(series).texts()[0], "group": groups}).duplicated().to_numpy()]


def _distinct_labels(series: pd.Series) -> tuple[list[str], int]:
    """(the distinct values as text, the rows that have one). Fractions are measurements, and give none."""
    cells = Cells(series)
    if series.dtype.kind not in "iufO" or (
        series.dtype.kind == "f" and not are_whole(series.dropna().to_numpy(float))
    ):
        return [], 0
    present = series[~cells.missing]
    values = present.astype(str).str.strip() if series.dtype.kind == "O" else present
    return [str(value).removesuffix(".0") for value in values.unique()], len(present)


def _names_examples(series: pd.Series) -> bool:
    labels, count = _distinct_labels(series)
    return len(labels) >= max(_NEARLY_ALL * count, _MIN_NAMED)


def _repeats(name: str, series: pd.Series) -> bool:
    """Values that repeat, under the name of an identifier or written as one ("P0017")."""
    individual = bool(_INDIVIDUAL.search(name))
    if isinstance(series.dtype, pd.CategoricalDtype) and not individual:
        return False
    named = individual or _ID.search(name) or _CLUSTER.search(name) or _is_index(name, series)
    if not named and series.dtype.kind != "O":
        return False
    labels, count = _distinct_labels(series)
    if len(labels) == count:
        return False
    stems = {match and match[1] for match in map(_CODE.fullmatch, labels[:100])}
    numbered = len(stems) == 1 and None not in stems
    if named:
        return len(labels) >= (_MIN_NUMBERED_INDIVIDUALS if individual and numbered else _MIN_NAMED)
    return numbered and len(labels) >= _MIN_UNNAMED and any(map(str.isalpha, labels[0]))
