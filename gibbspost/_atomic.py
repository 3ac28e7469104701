"""Writes that leave either the old file or the new one, never a part."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_writable(path: str | os.PathLike[str]) -> Path:
    """Find out now, before any long run, whether `path` can be written."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder")
    trial = _sibling(path)
    try:
        trial.touch()
        trial.unlink()
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from None
    return path


def _sibling(path: Path) -> Path:
    return path.resolve().with_name(f".{uuid.uuid4().hex[:12]}.part")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path to write, which replaces `path` if the block ends without an error."""
    partial = _sibling(path)
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path.resolve())
    finally:
        partial.unlink(missing_ok=True)
