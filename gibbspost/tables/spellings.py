"""Levels and labels stay as written, so one number or date may come back in another spelling."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from gibbspost._support.messages import warn

from .cells import matches, parse_numbers, spell
from .dates import WRITTEN_DATE, to_iso
from .names import fold
from .numerals import Numerals


def by_value(texts: Sequence[str]) -> list[str]:
    """Each plain number in the one spelling of its value, and any other text as it is."""
    numbers = parse_numbers(pa.array(texts, pa.large_string())).tolist()
    return [text if x != x else spell(x) for text, x in zip(texts, numbers, strict=True)]


def respell(texts: Sequence[str], known: Sequence[str], where: str) -> dict[str, str]:
    """For texts that are not `known`, the only known one with the same value, as "07" is for 7."""
    texts = [text for text in texts if not re.match(r"[+-]?\d{16}", text)]  # a float cannot tell these apart
    if not texts:
        return {}
    plain: dict[str, set[str]] = {}
    possible: dict[str, set[str]] = {}
    for text, value, readings in zip(known, by_value(known), _readings(known), strict=True):
        plain.setdefault(fold(value), set()).add(text)
        for reading in readings:
            possible.setdefault(reading, set()).add(text)
    found = {}
    for text, value, readings in zip(texts, by_value(texts), _readings(texts), strict=True):
        options = possible.get(fold(value), set()).union(*(plain.get(reading, ()) for reading in readings))
        if len(options) == 1:
            found[text] = options.pop()
    if found:
        text, level = next(iter(found.items()))
        others = f", and {len(found) - 1:,} more likewise" * (len(found) > 1)
        warn(f"In {where}, {text!r} is read as {level!r}, which has the same value{others}.")
    return found


def _readings(texts: Sequence[str]) -> list[set[str]]:
    """The plain spelling of each number or date that a text stands for in some notation."""
    array = pa.array([unicodedata.normalize("NFKC", text) for text in texts], pa.large_string())
    numerals = Numerals.of(array)
    numbers = np.column_stack([parse_numbers(numerals.plain(mark)) for mark in ".,"])
    readings = [{spell(x) for x in pair if x == x} for pair in numbers.tolist()]
    for j in np.flatnonzero(matches(array, WRITTEN_DATE)).tolist():
        readings[j] |= {fold(to_iso(texts[j].upper(), day_first)) for day_first in (True, False)}
    return readings
