"""Open a file, tell its kind from its contents, and read it as a DataFrame."""

import errno
import gzip
import io
import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gibbspost._support.limits import TEXT_COST, format_bytes, require_memory, require_size, require_unpacked

from .libraries import from_arrow
from .names import fold, match, unique_names
from .notation import Notation

if TYPE_CHECKING:
    import pandas as pd


def read_table(path: "str | os.PathLike[str]", **options: Any) -> "pd.DataFrame":
    return read_with_notation(path, **options)[0]


def read_with_notation(
    path: "str | os.PathLike[str]",
    *,
    expected: Sequence[str] = (),
    only: Sequence[str] | None = None,
    skip: Sequence[str] = (),
    text: Sequence[str] = (),
    label: str | None = None,
    group: str | None = None,
    every_row: bool = False,
    trained: Mapping[str, Notation] | None = None,
) -> tuple["pd.DataFrame", dict[str, Notation]]:
    """Read delimited text, Parquet or xlsx, gzipped or not. The index is the line number, if there is one.

    `expected` names columns that help to find the header and the sheet. Columns in `skip`, outside `only`, in
    `text` or named by `group` stay as they were written, and so do the classes in `label` unless they are
    simple numbers. For new rows, `every_row` keeps rows of holes, and `trained` is the training notation.
    """
    from .delimited import read_delimited
    from .typed import typed_frame
    from .workbooks import read_workbook

    try:
        raw = _contents(path)
        if raw.startswith(b"PAR1") and (raw.endswith(b"PAR1") or b"\0" in raw[:4096] or len(raw) < 12):
            return _read_parquet(raw, expected), {}
        reader = read_workbook if raw.startswith((b"PK\x03\x04", b"PK\x05\x06")) else read_delimited
        grid = reader(raw, expected, every_row)
        del raw
        names = list(grid.columns)
        wanted = {fold(name) for name in (names if only is None else (*only, *match(only, names).values()))}
        roles = {name: "any" if only is None else "value" for name in names if fold(name) in wanted}
        for role, chosen in (("text", text), ("label", [label]), ("group", [group])):
            roles |= dict.fromkeys(match(filter(None, chosen), names).values(), role)
        for name in match(skip, names).values():
            roles.pop(name, None)
        return typed_frame(grid, roles, trained)
    except MemoryError as error:  # Arrow reserves more address space than it uses, so estimates can miss
        raise ValueError(f"Cannot read {os.fspath(path)}: memory ran out. Pass fewer rows.") from error
    except ValueError as error:
        raise ValueError(f"Cannot read {os.fspath(path)}: {error}") from error


def _contents(path: "str | os.PathLike[str]") -> bytes:
    if "://" in os.fspath(path):
        raise ValueError("only local files are read. Download it first.")
    file = Path(os.path.expanduser(path))
    try:
        size = file.stat().st_size
        require_unpacked(size)
        require_memory(size, "reading it", "Pass fewer rows or columns")
        raw = file.read_bytes()
    except OSError as error:
        causes = {errno.ENOENT: "there is no such file", errno.EISDIR: "it is a folder. Name a file in it"}
        raise ValueError(f"{causes.get(error.errno or 0, error.strerror)}.") from error
    return _gunzip(raw) if raw.startswith(b"\x1f\x8b") else raw


def _gunzip(raw: bytes) -> bytes:
    """An archive states its size only modulo 4 GiB, so a first pass measures it and keeps nothing."""
    size = 0
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(raw)) as stream:
            while part := stream.read(2**22):
                size += len(part)
                require_unpacked(size)
                what = f"reading the first {format_bytes(size)} that it unpacks to"
                require_memory(TEXT_COST * size, what, "Pass fewer rows or columns")
            stream.seek(0)
            return stream.read(size)
    except (EOFError, OSError, zlib.error) as error:
        raise ValueError(f"the gzip archive is truncated or damaged ({error}). Copy it again.") from error


def _read_parquet(raw: bytes, expected: Sequence[str]) -> "pd.DataFrame":
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(raw))
        about = file.metadata
        require_size(about.num_rows, about.num_columns)
        stored = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        size = max(stored, 8 * about.num_rows * about.num_columns)
        require_unpacked(size)
        require_memory(2 * size, "reading it", "Pass fewer rows or columns")
        frame = from_arrow(file.read(), expected)
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"the Parquet file is truncated or damaged ({error}). Copy it again.") from error
    return frame.set_axis(unique_names(frame.columns), axis=1)
