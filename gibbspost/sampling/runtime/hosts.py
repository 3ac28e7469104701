"""Several hosts under `jax.distributed`. With one process, every function here returns what it was given."""

import io
import sys
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np

from gibbspost.sampling.plan import Arrays

T = TypeVar("T")
_DIFFERENT = "the hosts hold different data or options; every host must make the same call on all rows"


def _distributed_jax() -> Any:
    """JAX, if the user has joined it to other hosts, which they cannot have done without importing it."""
    if "jax" not in sys.modules:
        return None
    import jax

    return jax if jax.distributed.is_initialized() else None


def count() -> int:
    return jax.process_count() if (jax := _distributed_jax()) else 1


def index() -> int:
    return jax.process_index() if (jax := _distributed_jax()) else 0


def gather(arrays: Arrays) -> list[Arrays]:
    """Every host's arrays, on every host. They travel as bytes, so no precision is lost."""
    if count() == 1:
        return [arrays]
    buffer = io.BytesIO()
    np.savez(buffer, **dict[str, Any](arrays))
    own = np.frombuffer(buffer.getvalue(), np.uint8)
    sizes = _all_gather(np.array([len(own)], np.int64).view(np.uint8)).view(np.int64)[:, 0]
    padded = _all_gather(np.pad(own, (0, sizes.max() - len(own))))
    return [dict(np.load(io.BytesIO(row[:size].tobytes()))) for row, size in zip(padded, sizes, strict=True)]


def _all_gather(values: np.ndarray) -> np.ndarray:
    import jax
    from jax.experimental import multihost_utils

    try:
        return np.array(multihost_utils.process_allgather(values))
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        raise RuntimeError(
            "another host has stopped, so this run has no certificate; start all hosts again, "
            "with the same checkpoint= to resume"
        ) from error


def from_first(arrays: Arrays) -> Arrays:
    return gather(arrays if index() == 0 else {})[0]


def require_same(identity: str) -> None:
    if any(host["identity"] != identity for host in gather({"identity": np.asarray(identity)})):
        raise ValueError(_DIFFERENT)


def require_close(values: np.ndarray) -> None:
    """For computed values, whose last digits may differ between machines."""
    first, *others = (host["values"] for host in gather({"values": values}))
    if not all(np.allclose(other, first, rtol=1e-5, atol=0, equal_nan=True) for other in others):
        raise ValueError(_DIFFERENT)


def first_hosts_copy(record: T) -> T:
    """A frozen dataclass with the first host's arrays, for those that are not bit-stable across machines."""
    if count() == 1:
        return record
    shared = from_first(_arrays_of(record, "."))
    return _with_arrays(record, ".", shared)


def _arrays_of(value: Any, path: str) -> Arrays:
    if isinstance(value, np.ndarray | float):
        return {path: np.asarray(value)}
    if not is_dataclass(value):
        return {}
    parts = [_arrays_of(getattr(value, f.name), f"{path}{f.name}.") for f in fields(value)]
    return {name: array for part in parts for name, array in part.items()}


def _with_arrays(value: Any, path: str, arrays: Arrays) -> Any:
    if path in arrays:
        return arrays[path] if isinstance(value, np.ndarray) else arrays[path].item()
    if is_dataclass(value) and not isinstance(value, type):
        names = (f.name for f in fields(value))
        new = {name: _with_arrays(getattr(value, name), f"{path}{name}.", arrays) for name in names}
        return replace(value, **new)
    return value
