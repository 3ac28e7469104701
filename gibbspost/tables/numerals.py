"""Numbers as files spell them: decimal commas, digit groups, currency signs and percentages."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import matches

_GAP = " '’\u00a0\u202f\u2009"
_CURRENCY = "(?:[$€£¥₹]|R\\$|US\\$|USD|EUR|GBP|CHF)"
_SIGNS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£"}
_SPACE = "[ \u00a0\u202f]*"
_DIGITS = rf"[.,]?\d(?:[\d.,{_GAP}]*\d)?[.,]?(?:[eE][+-]?\d+)?"
WRITTEN_NUMBER = rf"^\(?[+−–-]?{_SPACE}{_CURRENCY}?{_SPACE}[(+−–-]?{_DIGITS}{_SPACE}(?:%|{_CURRENCY})?[)-]?$"
"""Anything that may be a number in some notation."""

EXACT_SUFFIX = "e0"
"""Ends a number that a workbook stored as one, and that so says nothing about how its text is written."""


def _pattern(decimal: str, group: str) -> str:
    groups = rf"[1-9]\d{{0,2}}(?:[{group}{_GAP}]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    ungrouped = rf"(?:\d+(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"
    return rf"^-?(?:{ungrouped}|(?:{groups})(?:[{decimal}]\d*)?)$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


@dataclass(frozen=True)
class Numerals:
    """Distinct texts, stripped of signs and units, and whether each is a number under each decimal mark."""

    texts: pa.Array
    bare: pa.Array
    valid: dict[str, np.ndarray]

    @classmethod
    def of(cls, texts: pa.Array) -> "Numerals":
        bare = pc.if_else(matches(texts, WRITTEN_NUMBER), texts, "")
        for pattern, replacement in (
            (rf"{_SPACE}(?:%|{_CURRENCY}){_SPACE}", ""),
            ("^[−–]", "-"),
            (r"^\+", ""),
            (r"^\((.*)\)$", r"-\1"),
            (r"^([^-]*[.,]\d+)-$", r"-\1"),
        ):
            bare = pc.replace_substring_regex(bare, pattern, replacement)
        return cls(texts, bare, {mark: matches(bare, pattern) for mark, pattern in _PATTERNS.items()})

    @property
    def numeric(self) -> np.ndarray:
        return self.valid["."] | self.valid[","]

    def shown(self, mark: str) -> np.ndarray:
        """Texts that are numbers only if `mark` is the decimal mark. "either" gives those such as 1,234."""
        if mark == "either":
            return self.valid["."] & self.valid[","] & matches(self.bare, "[.,]")
        return self.valid[mark] & ~self.valid[".,".strip(mark)] & ~matches(self.texts, f"{EXACT_SUFFIX}$")

    def units(self) -> np.ndarray:
        """The currency or percent sign of each text, or "" where it has none."""
        found = pc.struct_field(pc.extract_regex(self.texts, f"(?P<unit>%|{_CURRENCY})"), "unit")
        return np.array([_SIGNS.get(unit, unit or "") for unit in found.to_pylist()])

    def plain(self, mark: str) -> pa.Array:
        """The texts, with every number rewritten as Python would write it."""
        plain = pc.replace_substring_regex(self.bare, f"[{',' if mark == '.' else '.'}{_GAP}]", "")
        plain = pc.replace_substring(plain, ",", ".")
        plain = pc.if_else(
            matches(self.texts, "%"), pc.replace_substring_regex(plain, "(.+)", r"\1e-2"), plain
        )
        return pc.if_else(self.valid[mark], plain, self.texts)
