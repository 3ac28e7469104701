"""Writes that leave either the old file or the new one, never a part."""

import functools
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def check_writable(path: str | os.PathLike[str]) -> Path:
    """Find out now, before any long run, whether `path` can be written."""
    path = Path(path).expanduser()
    if os.path.isdir(path):
        raise ValueError(f"cannot write {path}: it is a folder")
    if os.path.exists(path) and not (path.is_file() and os.access(path, os.W_OK)):
        # Renaming over it would succeed, and would destroy a device, a pipe or a protected file.
        raise ValueError(f"cannot write {path}: it is read-only, or not a regular file")
    trial = _sibling(path)
    try:
        trial.touch()
        trial.unlink()
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from None
    return path


def _sibling(path: Path) -> Path:
    return path.resolve().with_name(f".{uuid.uuid4().hex[:12]}.part")


def write_file(path: str | os.PathLike[str], contents: bytes | memoryview) -> None:
    """Replace the file at `path`. Other libraries write to memory first: HDF5 crashes on a full disk."""
    with replacing(check_writable(path)) as file:
        file.write(contents)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which replaces `path`, with its permissions, if the block ends without an error."""
    partial = _sibling(path)
    older = path.exists()
    try:
        # Until it has the older file's permissions, nobody else may open it.
        with open(partial, "xb", opener=functools.partial(os.open, mode=0o600 if older else 0o666)) as file:
            if older:
                _copy_permissions(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path.resolve())
    except OSError as error:  # It names the temporary file, or none.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def _copy_permissions(source: Path, copy: Path) -> None:
    """Only root can give a file away, and some file systems keep no permissions at all."""
    if hasattr(os, "chown"):
        for owner, group in ((-1, source.stat().st_gid), (source.stat().st_uid, -1)):
            with suppress(OSError):
                os.chown(copy, owner, group)
    with suppress(OSError):
        shutil.copystat(source, copy)  # Unlike copymode, it takes an access control list too.
