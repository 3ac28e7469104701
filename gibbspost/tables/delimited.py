"""Split delimited text into a grid: with Arrow when every line is one even row, and otherwise with `csv`."""

import re
from collections.abc import Sequence
from itertools import islice

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gibbspost._support.limits import TEXT_COST, require_memory, require_size
from gibbspost._support.messages import warn

from . import dialects, grid
from .grid import Grid
from .header import Record, find_header

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# With more code pages than these, detection takes too many Western tables for others.
_CODE_PAGES = ("ascii", "cp1252", "cp1251", "cp932", "cp949", "gb18030")
_NO_TABLE = rb'(?i)\s*(<[?!]|<html|<table|\[\s*[\[{]|\{\s*"|(%.*\n\s*)*@relation|[-+.\d]+( \w+:\S+){2})'
_PYTHON_COST = 25  # bytes of memory for each byte of the file, when its rows become Python lists


def read_delimited(raw: bytes, expected: Sequence[str], every_row: bool) -> Grid:
    require_memory(TEXT_COST * len(raw), "reading it", "Pass fewer rows or columns, or a Parquet file")
    text = _to_utf8(raw).removesuffix(b"\x1a")  # the end-of-file mark of DOS
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if re.match(_NO_TABLE, text):
        raise ValueError("it holds HTML, XML, JSON, ARFF or LIBSVM. Save the table as CSV, Parquet or xlsx.")
    if fenced := re.fullmatch(rb"(?s)\s*?```\w*(\n.*\n)```\s*", text):  # copied from Markdown
        text = fenced[1]
    hint = re.match(rb'"?sep=([ -~\t])"?[,;\t]*(?=\n)', text)  # Excel's way to name the delimiter
    delimiter = hint[1].decode() if hint else dialects.find_delimiter(text, expected)
    text = dialects.uncomment_header(text[hint.end() :] if hint else text, delimiter, expected)
    if row_names := dialects.has_row_names(text, delimiter, expected):
        text = b'""' + delimiter.encode() + text
    head = dialects.head(text, delimiter)
    if not any("".join(cells).strip() for _, cells in head):  # empty, or stopped by a quote left open
        head = list(dialects.records(text, delimiter, strict=True))
    header = find_header(head, expected)
    if (table := _read_even(text, header, delimiter, every_row)) is None:
        require_memory(_PYTHON_COST * len(text), "reading its uneven rows", "Save it again as plain CSV")
        table = grid.from_records(list(dialects.records(text, delimiter, True)), header, delimiter, every_row)
    if row_names:
        table.columns.pop(next(iter(table.columns)))
    if not text.endswith(b"\n"):
        _refuse_cut_word(table)
    return table


def _to_utf8(raw: bytes) -> bytes:
    sample = 2**16 if raw.isascii() else len(raw)  # The only accent may be in the last line.
    found = chardet.detect(raw, include_encodings=_UNICODE + _CODE_PAGES, max_bytes=sample)
    if (encoding := found["encoding"]) is None:
        raise ValueError(f"it is not a text table, Parquet or xlsx ({found['mime_type']}). Save it as one.")
    try:
        text = raw if encoding == "ascii" else raw.decode(encoding).encode()
    except UnicodeDecodeError as error:
        raise ValueError(f"it is truncated, or is not text ({error}). Save it again as UTF-8.") from error
    if b"\0" in text:
        raise ValueError("it has NUL bytes, so it is damaged or is not text. Copy it again.")
    if encoding.lower() not in _UNICODE and not raw.isascii():
        warn(f"The file is not in UTF-8 and was read as {encoding}. If names look wrong, save it as UTF-8.")
    return text


def _read_even(text: bytes, header: Record, delimiter: str, every_row: bool) -> Grid | None:
    """The grid, or None if the rows are uneven, span lines or have doubtful quotes."""
    line, titles = header
    start = next(islice(re.finditer(rb"\n|\Z", text), line - 1, None)).end()
    end = len(text)
    while end > start and text[end - 1] == ord("\n"):
        end -= 1
    rows = text.count(b"\n", start, end) + 1
    require_size(rows, len(titles))
    quotes = text.count(b'"', start)
    doubtful = quotes and (quotes % 2 or delimiter.encode() + b' "' in text)
    gaps = every_row and text.find(b"\n\n", start - 1, end) >= 0  # Arrow would make rows of them
    if doubtful or gaps or "\n" in "".join(titles):
        return None
    types = {str(j): pa.large_string() for j in range(len(titles))}
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(text)[start:end]),
            pyarrow.csv.ReadOptions(column_names=list(types), block_size=max(2**22, 2048 * len(types))),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != rows or grid.is_sentence([cells[-1].as_py() for cells in table.columns]):
        return None
    return grid.assemble(titles, table.columns, np.arange(rows) + line + 1, delimiter, every_row)


def _refuse_cut_word(table: Grid) -> None:
    """With no final newline, a last cell that only begins one of a few repeated words was cut off."""
    cells = list(table.columns.values())[-1]
    last = cells[-1].as_py().strip()
    others = pc.utf8_trim_whitespace(pc.unique(cells[:-1]))
    if not any(letter.isalpha() for letter in last) or len(others) > len(cells) / 4:
        return
    longer = [word for word in others.to_pylist() if word.casefold().startswith(last.casefold())]
    if longer and all(len(word) > len(last) for word in longer):
        raise ValueError(
            f"it ends with {last!r} in line {table.index[-1]}, which looks like {longer[0]!r} truncated. "
            "Copy the file again or, if that value is right, end the file with a newline."
        )
