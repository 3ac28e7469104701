"""How delimited text is written: its delimiter, and the headers of R and of NumPy."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from .header import HEAD_ROWS, NUMBER, TITLE_ROWS, Record, named


def records(text: bytes, delimiter: str, strict: bool = False) -> Iterator[Record]:
    lines: Iterator[str] = io.TextIOWrapper(io.BytesIO(text), encoding="utf-8", newline="")
    if strict:  # spaces after a closing quote are harmless, but strict parsing would stop at them
        padded = re.compile(f'(?<=[^"{re.escape(delimiter)} ]") +(?={re.escape(delimiter)}|$)')
        lines = (padded.sub("", line) for line in lines)
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))  # RFC 4180 sets no limit
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"a quoted value in line {line} is not closed properly ({error}). The file may be truncated; "
            'otherwise close the quote, and write a quote inside a value as "".'
        ) from error


def head(text: bytes, delimiter: str) -> list[Record]:
    found: list[Record] = []
    with suppress(ValueError):  # if this is the right delimiter, the full reading reports the fault
        found.extend(islice(records(text, delimiter), HEAD_ROWS))
    return found


def find_delimiter(text: bytes, expected: Sequence[str]) -> str:
    """The delimiter that reveals most of the expected names, and then splits most rows evenly.

    `csv.Sniffer` knows no names, and is misled by titles, by decimal commas and by lists within cells.
    """
    heads = {mark: [cells for _, cells in head(text, mark) if cells] for mark in "\t;,| "}
    scores = {mark: _score(rows, expected) for mark, rows in heads.items()}
    best = max("\t;,|", key=scores.__getitem__)
    # Text has spaces too, so they must split most rows, and show more than any other delimiter does.
    names, even = scores[" "]
    if even and 2 * even + bool(names) > len(heads[" "]):  # one row of R's is longer than its header
        unsplit = max(named(cells, expected) for cells in heads[best][:TITLE_ROWS] or [[]])
        numeric = any(map(NUMBER.fullmatch, heads[" "][len(heads[" "]) // 2]))
        if names > unsplit or (not unsplit and numeric and even > 2 * scores[best][1]):
            return " "
    return best if scores[best][1] else ","


def _score(rows: list[list[str]], expected: Sequence[str]) -> tuple[int, float]:
    split = [cells for cells in rows if len(cells) > 1]
    if not split:
        return 0, 0
    width, count = Counter(map(len, split)).most_common(1)[0]
    return max(named(cells, expected) for cells in split[:TITLE_ROWS]), count + (width > 2) / 2


def uncomment_header(text: bytes, delimiter: str, expected: Sequence[str]) -> bytes:
    """`numpy.savetxt` writes its header as a comment. Lines keep their numbers."""
    if found := re.match(rb"((?:#.*\n)*)(# ?)(.*)\n *([-+.\d].*)", text):
        mark = found[2].decode()
        first = found[3].decode().split(delimiter)[0]
        # A column may really be called "# of rooms", so something must speak for NumPy.
        alike = _is_one_format(found[4].decode().split(delimiter))
        by_numpy = delimiter == " " or named([first], expected) or alike
        if by_numpy and not named([mark + first], expected):
            text = b"\n" * found[1].count(b"\n") + text[found.start(3) :]
    return re.sub(rb"(?m)^# .*", b"", text) if delimiter == " " else text


def _is_one_format(cells: Sequence[str]) -> bool:
    """Whether all cells are numbers with equally many decimals, as one `fmt` writes them."""
    found = [re.fullmatch(r"\s*[-+]?\d+\.(\d+)([eE][-+]\d+)?\s*", cell) for cell in cells]
    return all(found) and len({len(number[1]) for number in found if number}) == 1


def has_row_names(text: bytes, delimiter: str, expected: Sequence[str]) -> bool:
    """Whether each row starts with a name for which the header has no cell, as R's `write.table` has it."""
    rows = [cells for _, cells in head(text, delimiter) if cells]
    if len(rows) < 2 or text.startswith(b"\n"):
        return False
    header, *body = rows
    if any(len(cells) != len(header) + 1 for cells in body) or not any(cells[-1].strip() for cells in body):
        return False
    # A title may be one cell short too. Then the header comes second.
    if not (named(header, expected) > named(body[0], expected) or any(map(NUMBER.fullmatch, body[0][1:]))):
        return False
    if named(body[0], expected) > named(header, expected):
        return False
    # Bare numbers that do not count the rows are more likely the front halves of decimal commas.
    names = [cells[0] for cells in body]
    quoted = text.startswith(b'"', text.find(b"\n") + 1)
    counting = names == [str(i + 1) for i in range(len(names))]
    return len(set(names)) == len(names) and (quoted or counting or not any(map(NUMBER.fullmatch, names)))
