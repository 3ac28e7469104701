"""What the commands write: messages, strict JSON, and CSV that is safe to open in a spreadsheet."""

import csv
import json
import math
import re
import sys
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from gibbspost._support.atomic import write_file

# Where a spreadsheet could begin a cell, whichever separator it expects, and finds a formula's first sign.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=\s*[=+\-@])|^(?=[\t\r])")
_NUMBER_OR_SIGN = re.compile(r"[+-]?(\d+(\.\d*)?)?", re.ASCII)


def say(message: str) -> None:
    """One line on stderr, with the library's keywords spelled as options."""
    message = re.sub(r"\bdrop=\[(.*?)\]", lambda found: "--drop " + found[1].replace("', '", "' '"), message)
    message = re.sub(r"(?<=[ (])(target|drop|reserve|groups|given)=(?=[ .,)]|$)", r"--\1", message)
    message = message.replace("Kernel(features=512)", "--model fourier")
    message = message.replace("gibbspost.load(path, data=...)", "--training-data")
    message = message.replace("include_rows=True", "--include-rows").replace("groups=False", "--no-groups")
    line = "".join(letter if letter.isprintable() else " " for letter in message)
    print(f"gibbspost: {line}", file=sys.stderr)


def columns_of(frame: Any) -> dict[str, list[Any]]:
    return {name: values.tolist() for name, values in frame.items()}


def as_json(value: Any) -> str:
    """Strict JSON, in which NaN and the infinities are null."""
    text = json.dumps(value, default=lambda array: array.tolist())
    return json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2, allow_nan=False)


def as_csv(columns: dict[str, list[Any]]) -> str:
    lines: list[str] = []
    rows: Iterable[Iterable[Any]] = (columns, *zip(*columns.values(), strict=True))
    # Python 3.11 quotes a carriage return in a cell only if the writer's own lines end in one.
    csv.writer(SimpleNamespace(write=lines.append)).writerows(map(_cell, row) for row in rows)
    return "".join(line.removesuffix("\r\n") + "\n" for line in lines)


def _cell(value: Any) -> Any:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    if not isinstance(value, str):
        return "" if isinstance(value, float) and math.isnan(value) else value
    return value if _NUMBER_OR_SIGN.fullmatch(value) else _FORMULA.sub("'", value)


def write_text(path: str, text: str) -> None:
    write_file(path, text.encode(errors="backslashreplace"))
