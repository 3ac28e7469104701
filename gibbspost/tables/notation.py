"""How a column writes its numbers and dates, and what decides it where the column's own values cannot."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Notation:
    """What a column of a file showed, or "" where it did not. A result reads new rows by this."""

    decimal: str = ""
    thousands: str = ""
    order: str = ""  # "day" or "month", whichever comes first
    unit: str | None = None  # "%" or a currency; "" for bare numbers, and None where it did not show


class Convention:
    """A choice that a file makes for its columns: the decimal mark, or the order of day and month.

    `shown` has the options that each column's own values show, and `trained` those of the training file. Only
    `witnesses` may decide for another column. The rest can cast doubt, and no more.
    """

    def __init__(self, shown: Mapping[str, Any], trained: Mapping[str, str], witnesses: Iterable[str]):
        own = {name: set(options) - {"either"} for name, options in shown.items()}
        self._trained = {name: option for name, option in trained.items() if option}
        self._changed = any(own.get(name, set()) - {option} for name, option in self._trained.items())
        self._usual = set() if self._changed else set(self._trained.values())
        self._witnessed = {option for name in witnesses for option in own.get(name, ())}
        self._shown = set[str]().union(*own.values())

    def decide(self, name: str, as_trained: bool = True, default: str = "") -> str | None:
        """The option for a column whose values allow both, or None if there is any doubt.

        `as_trained` says that the training file could have written those values.
        """
        own = self._trained.get(name)
        if own and as_trained and not self._changed:
            return own
        option = min(self._witnessed, default=default)
        expected = {own} if own and (as_trained or not self._changed) else self._usual or {option}
        return option if option and self._shown <= {option} and option in expected else None
