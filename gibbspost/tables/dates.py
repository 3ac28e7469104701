"""Dates as files spell them, rewritten in ISO 8601."""

import re
from datetime import datetime
from functools import lru_cache

import pandas as pd

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = r"(?:(?:T|,? )\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:Z|UTC|GMT|[+-]\d\d:?\d\d))?)?"
_YEAR_LAST = r"\d\d?[/.-] ?\d\d?[/.-] ?\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
_YEAR_FIRST = r"\d{4}[/.-]\d\d?[/.-]\d\d?"
_NAMED = rf"{_WEEKDAY}(?:{_DAY}[ /-]?{_MONTH},?[ /-]?|{_MONTH}[ /-]{_DAY},?[ /-])(?:\d\d)?\d\d"
WRITTEN_DATE = rf"(?i)^(?:{_YEAR_LAST}|{_YEAR_FIRST}|{_NAMED}){_TIME}$"
"""Anything that may be a date in some notation."""

_NUMBERED = re.compile(r"(\d\d?)([/.-]) ?(\d\d?)[/.-]")
_BEFORE_TIME = re.compile(r"(?=(?:T|,? )\d\d?:)|$")


def shown_order(text: str) -> str:
    """What comes first: "day", "month", "either" if the text cannot tell, or "" if it does not matter."""
    parts = _NUMBERED.match(text)
    if parts is None or min(numbers := (int(parts[1]), int(parts[3]))) > 12 or numbers[0] == numbers[1]:
        return ""
    return "month" if numbers[1] > 12 else "day" if numbers[0] > 12 or parts[2] == "." else "either"


def has_short_year(text: str) -> bool:
    return re.search(r"\d{4}", _BEFORE_TIME.split(text)[0]) is None


def to_iso(text: str, day_first: bool) -> str:
    """The date in ISO 8601, or the text unchanged if there is no such date."""
    day, time = _BEFORE_TIME.split(text, maxsplit=1)
    try:
        return pd.Timestamp(_iso_day(day, day_first) + time).isoformat()
    except (ValueError, OverflowError):
        return text


@lru_cache(maxsize=2**16)
def _iso_day(text: str, day_first: bool) -> str:
    """The formats are strict, since dateutil would swap a day and a month that do not fit."""
    if has_short_year(text):  # by the POSIX rule, which unlike dateutil's does not depend on today's date
        text = f"{text[:-2]}{datetime.strptime(text[-2:], '%y').year}"
    if any(map(str.isalpha, text)):
        return pd.Timestamp(text).date().isoformat()
    layout = "%Y/%m/%d" if text[:4].isdigit() else "%d/%m/%Y" if day_first else "%m/%d/%Y"
    return datetime.strptime(re.sub(r"\D+", "/", text), layout).date().isoformat()
