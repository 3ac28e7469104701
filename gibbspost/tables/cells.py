"""What one cell of a table means: a number, a date, a piece of text or nothing.

The meaning depends on the cell alone, never on its column's dtype, which pandas infers from all the rows.
That is what lets an encoding depend on the reserve rows only.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .names import fold, tidy

MISSING = (
    *("", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "nat", "<na>", "null", "(null)", "\\n", "none", "nil"),
    *("?", ".", "-", "--", "---", "–", "—", "missing", "(blank)"),
    *("#n/a", "#na", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#nv"),
)
TRUTH = {"true": 1.0, "false": 0.0}
NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[+-]\d\d(:?\d\d)?)?)?$"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def trimmed(texts: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(texts.fill_null(""))


def is_missing(texts: pa.Array) -> np.ndarray:
    return mask(pc.is_in(pc.utf8_lower(texts), pa.array(MISSING)))


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return mask(pc.match_substring_regex(texts, pattern))


def mask(flags: pa.Array) -> np.ndarray:
    return np.asarray(flags.fill_null(False), dtype=bool)


def parse_numbers(texts: pa.Array) -> np.ndarray:
    """The nearest float64 to each plainly written number, and NaN for any other text."""
    numeric = matches(texts, NUMBER)
    numbers = np.full(len(texts), np.nan)
    numbers[numeric] = np.asarray(pc.cast(texts.filter(numeric), pa.float64()))
    return numbers


def spell(number: float) -> str:
    """One spelling for each number, whatever type held it."""
    return str(int(number)) if number.is_integer() and abs(number) < 1e16 else repr(number)


@dataclass(frozen=True)
class Cells:
    """A column, with each of its readings computed once for each distinct value."""

    series: pd.Series

    @cached_property
    def _numeric(self) -> bool:
        return self.series.dtype.kind in "iuf"

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, pa.Array]:
        """Each row's position among the distinct texts, and those texts."""
        source = pd.Series(self.numbers) if self.series.dtype.kind == "f" else self.series
        if source.dtype.kind == "O" and not isinstance(source.dtype, pd.StringDtype):
            source = source.astype("string")  # True, 1 and 1.0 are equal as objects; lists have no hash
        codes, values = pd.factorize(source, use_na_sentinel=False)
        texts = pa.array(values.astype("string"), pa.large_string(), from_pandas=True)
        return codes, trimmed(texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts)

    @cached_property
    def missing(self) -> np.ndarray:
        if self._numeric:
            return np.isnan(self.numbers)
        if self.series.dtype.kind in "mM":
            return self.series.isna().to_numpy()
        codes, texts = self._distinct
        return is_missing(texts)[codes]

    @cached_property
    def numbers(self) -> np.ndarray:
        """NaN where a cell is not a number. True and false are 1 and 0, and durations are in days."""
        if self._numeric:
            return self.series.to_numpy(dtype=np.float64, na_value=np.nan)
        if self.series.dtype.kind == "m":
            return (self.series / pd.Timedelta(days=1)).to_numpy(dtype=np.float64, na_value=np.nan)
        codes, texts = self._distinct
        numbers = parse_numbers(texts)
        lower = pc.utf8_lower(texts)
        for word, value in TRUTH.items():
            numbers[mask(pc.equal(lower, word))] = value
        return numbers[codes]

    @cached_property
    def days(self) -> np.ndarray:
        """Days since 1970 in UTC, and NaN where a cell is not a date."""
        if self.series.dtype.kind == "M":
            stamps = pd.to_datetime(self.series, utc=True).to_numpy("datetime64[us]")
            return (stamps - np.datetime64(0, "us")) / np.timedelta64(1, "D")
        if self._numeric:
            return np.full(len(self.series), np.nan)
        codes, texts = self._distinct
        days = np.full(len(texts), np.nan)
        dated = matches(texts, ISO_DATE)
        days[dated] = [_day(text) for text in texts.filter(dated).to_pylist()]
        return days[codes]

    def matching(self, pattern: str) -> np.ndarray:
        codes, texts = self._distinct
        return matches(texts, pattern)[codes]

    def texts(self) -> tuple[np.ndarray, list[str]]:
        """Each row's position in a list of tidy texts."""
        codes, texts = self._distinct
        return codes, [tidy(text) for text in texts.to_pylist()]

    def levels(self, exact: bool) -> tuple[np.ndarray, list[str]]:
        """Each row's position in a list of category levels, which may repeat. "" is the missing level.

        Unless `exact`, letter case is ignored and the usual spellings of a missing value are one level.
        A number stays as written, so 250.1 and 250.10 are two levels, unless it is spelled as a float would
        be: 1.0 is the level 1, since pandas turns integers into floats when another row has a hole.
        """
        codes, texts = self._distinct
        absent = mask(pc.equal(texts, "")) if exact else is_missing(texts)
        readings = zip(texts.to_pylist(), parse_numbers(texts).tolist(), absent.tolist(), strict=True)
        word = tidy if exact else fold
        return codes, ["" if gone else spell(x) if _is_float(t, x) else word(t) for t, x, gone in readings]


def _is_float(text: str, number: float) -> bool:
    """Whether Python wrote this number, or one of the readers did (a workbook's cell, a percentage)."""
    return number == number and (text == repr(number) or text.endswith(("e0", "e-2")))


def _day(text: str) -> float:
    """A time with no offset is in UTC. pandas 2 would give it the offset of the row above."""
    try:
        moment = datetime.fromisoformat(text[:11] + text[11:].replace(" ", ""))
    except ValueError:
        return np.nan
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(days=1)
