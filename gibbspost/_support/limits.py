"""The sizes that are accepted, and the memory and cores that this process may use."""

import os
import sys
from pathlib import Path

MIN_ROWS = 4
MAX_ROWS = 50_000_000
MAX_COLUMNS = 100_000
MAX_CLASSES = 1000
MAX_LEVELS = 1000
MAX_UNPACKED_BYTES = 8 * 2**30
TEXT_COST = 5
"""Bytes of memory for each byte of a text file, from the text to the typed frame."""

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
# The limit, the usage, and the keys in memory.stat of the file cache, which the kernel would give up.
_CGROUP_V2 = ("memory.max", "memory.current", ("inactive_file", "active_file"))
_CGROUP_V1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_inactive_file", "total_active_file"))
_MAX_UNCHECKED_BYTES = 2**20


def require_size(rows: int, columns: int, narrower: str = "Pass fewer columns") -> None:
    """Refuse a table with too many rows or columns."""
    if rows > MAX_ROWS:
        raise ValueError(f"The data has {rows:,} rows; the limit is {MAX_ROWS:,}. Pass a random subset.")
    if columns > MAX_COLUMNS:
        raise ValueError(f"The data has {columns:,} columns; the limit is {MAX_COLUMNS:,}. {narrower}.")


def require_unpacked(nbytes: int) -> None:
    """Refuse a file that is too large once unpacked."""
    if nbytes > MAX_UNPACKED_BYTES:
        raise ValueError(
            f"its unpacked size is over the limit of {format_bytes(MAX_UNPACKED_BYTES)}. "
            "Pass a random subset of the rows."
        )


def require_memory(nbytes: float, what: str, remedy: str) -> None:
    """Raise ValueError if `what`, which needs `nbytes`, would not fit in the memory now available."""
    if nbytes <= _MAX_UNCHECKED_BYTES:
        return
    available = available_memory()
    if nbytes > available:
        raise ValueError(
            f"{what[:1].upper()}{what[1:]} needs about {format_bytes(nbytes)} of memory, but only "
            f"{format_bytes(available)} is available. {remedy[:1].upper()}{remedy[1:].rstrip('.')}."
        )


def require_features(rows: int, width: int) -> None:
    """Refuse a model whose features would not fit, before anything of their size is made."""
    # Three float64 copies of the rows, and a name for each feature.
    require_memory(
        (3 * 8 * rows + 100) * width,
        f"{rows:,} rows of {width:,} features",
        "use fewer rows, or a model with fewer features",
    )


def require_draws(chains: int, draws: int, width: int = 1) -> None:
    """Refuse draws of `width` parameters that would not fit, with their copies and their statistics."""
    require_memory(
        3 * 8 * chains * draws * (width + 1),
        f"keeping {draws:,} draws of each of {chains:,} chains",
        "use fewer draws or chains",
    )


def available_memory() -> int:
    """Bytes that this process can still use: the machine's free memory, or less in a container or ulimit."""
    import psutil

    rooms = [int(psutil.virtual_memory().available), *_cgroup_headrooms()]
    if hasattr(psutil, "RLIMIT_AS"):  # only Linux and FreeBSD enforce these
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                rooms.append(max(0, limit - taken))
    return min(rooms)


def core_count() -> int:
    """The cores that this process may use, given its affinity, a container's CPU quota and its share.

    joblib tells a worker its share in `NUMBA_NUM_THREADS`. `OMP_NUM_THREADS` is not read, since many people
    set it to 1 for the sake of BLAS alone.
    """
    import joblib

    cores = int(joblib.cpu_count())
    share = os.environ.get("NUMBA_NUM_THREADS", "")
    return min(cores, max(int(share), 1)) if share.isdecimal() else cores


def format_bytes(nbytes: float) -> str:
    nbytes = min(nbytes, sys.float_info.max)
    return f"{nbytes / 2**30:,.1f} GiB" if nbytes >= 2**30 else f"{nbytes / 2**20:,.1f} MiB"


def _cgroup_headrooms() -> list[int]:
    """What is left under the limit of this process's control group, and of each group above it."""
    try:
        memberships = [line.split(":", 2) for line in _CGROUP_MEMBERSHIP.read_text().splitlines()]
    except OSError:
        return []
    found = []
    for _, controllers, group in memberships:
        if controllers and "memory" not in controllers.split(","):
            continue
        root, files = (_CGROUP_ROOT / "memory", _CGROUP_V1) if controllers else (_CGROUP_ROOT, _CGROUP_V2)
        own = Path(group.lstrip("/"))
        found += [_headroom(root / folder, *files) for folder in (own, *own.parents)]
    return [room for room in found if room is not None]


def _headroom(folder: Path, limit_file: str, usage_file: str, cache_keys: tuple[str, ...]) -> int | None:
    try:
        room = int((folder / limit_file).read_text()) - int((folder / usage_file).read_text())
    except (OSError, ValueError):  # no such group, or the limit is "max"
        return None
    try:
        stats = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    except (OSError, ValueError):
        stats = {}
    return max(0, room + sum(int(stats.get(key, 0)) for key in cache_keys))
