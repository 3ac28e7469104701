"""What a record states, set against what was recomputed."""

from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

from gibbspost.certificates.terms import Choice

# Two machines add the same float64 numbers in different orders, and agree far better than this.
_RTOL = 1e-8
_ATOL = 1e-10
_MAX_LINES = 12
# The fields whose names would say little to an auditor.
_FIELD_LABELS = {
    "kl": "KL term",
    "counts": "counts by class",
    "sizes": "examples",
    "runs": "number of chains",
    "clipped": "number of clipped values",
}


class MismatchError(ValueError):
    """The result and the data were both read, and they do not agree."""


@dataclass
class Differences:
    """Gathers one line for each thing that differs. `within` names the part of the result in hand."""

    lines: list[str] = field(default_factory=list)
    within: str = ""

    def of(self, part: str) -> "Differences":
        return Differences(self.lines, f"{self.within}{part}: ")

    def require(self, holds: Any, fault: str) -> bool:
        if not holds:
            self.lines.append(f"{self.within}{fault}")
        return bool(holds)

    def compare(self, name: str, stated: Any, found: Any, slack: Any = 0.0) -> None:
        """Numbers, arrays, or records of them. What the result did not record, None, is skipped."""
        if stated is None:
            return
        if found is None or np.shape(stated) != np.shape(found):
            self.require(False, f"{name} does not have the shape that the data gives")
        elif is_dataclass(stated):
            for part in fields(stated):
                words = _FIELD_LABELS.get(part.name, part.name.replace("_", " "))
                self.of(name).compare(words, getattr(stated, part.name), getattr(found, part.name))
        elif (wrong := differing(stated, found, slack)).any():
            first = tuple(np.argwhere(wrong)[0].tolist())
            where = f" at {list(first)} ({wrong.sum():,} of {wrong.size:,} differ)" if first else ""
            old, new = (np.asarray(values)[first] for values in (stated, found))
            self.require(False, f"{name}{where} is stated as {old:.10g}, and recomputed as {new:.10g}")

    def check_ledger(self, choices: tuple[Choice, ...]) -> None:
        """Each choice must share out the whole of the delta that reaches it, and no more."""
        for choice in choices:
            shares = [choice.share, *choice.others.values()]
            name = f"ledger, {choice.name!r}"
            if self.require(choice.share > 0 and min(shares) >= 0, f"{name}: a share is not positive"):
                self.compare(f"{name}: the sum of the shares", sum(shares), 1.0)

    def compare_ledgers(self, stated: tuple[Choice, ...], due: tuple[Choice, ...]) -> None:
        if self.require(
            len(stated) == len(due), f"ledger: {len(stated)} choices are paid for, of {len(due)}"
        ):
            self.compare("ledger: share", [paid.share for paid in stated], [paid.share for paid in due])

    def raise_any(self) -> None:
        if self.lines:
            more = [f"and {len(self.lines) - _MAX_LINES} more"] if len(self.lines) > _MAX_LINES else []
            raise MismatchError(
                "the certificate is not verified: " + "; ".join(self.lines[:_MAX_LINES] + more)
            )


def differing(stated: Any, found: Any, slack: Any = 0.0) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        room = _ATOL + np.where(np.isfinite(slack), slack, 0)
        return ~np.isclose(stated, found, _RTOL, room, equal_nan=True)
