"""How the loops are compiled: without the GIL, free to vectorise, and cached where a cache can be written."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import caching, serialize

F = TypeVar("F", bound=Callable[..., Any])
# Sums may be reordered and divisions go unchecked, as vector instructions need. Infinities keep their
# meaning.
_FAST = {"contract", "reassoc", "nsz"}
_njit: Any = partial(numba.njit, nogil=True, fastmath=_FAST, error_model="numpy", no_cfunc_wrapper=True)


def inner(function: F) -> F:
    """For a function that only compiled code calls. It is cached as a part of its callers."""
    return _njit(no_cpython_wrapper=True)(function)


def compiled(function: F) -> F:
    """For a function that Python calls. What it calls in turn must lie in the same folder.

    Numba's cache notices a change in the function's own file alone, and outlives an upgrade. So the name
    under which the function is cached holds a digest of the whole folder.
    """
    sources = [Path(__file__), *sorted(Path(function.__code__.co_filename).parent.glob("*.py"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources if path.is_file()))
    function.__qualname__ += f"_{digest.hexdigest()[:12]}"
    dispatcher = _njit()(function)
    with suppress(RuntimeError, OSError):  # Numba found no folder that it may write to.
        dispatcher._cache = _OptionalCache(function)  # noqa: SLF001 (as `cache=True` sets Numba's own)
    return dispatcher


class _OptionalCache(caching.FunctionCache):
    """A cache that is full, unwritable or damaged costs a compilation, and nothing more."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


class _CheckedFiles(caching.IndexDataCacheFile):
    """Machine code is stored with its key and its digest, since damaged code could crash or miscalculate.

    The key matters because Numba writes the index first, which may then point at another signature's file.
    """

    def save(self, key: Any, data: Any) -> None:
        code = serialize.dumps(data)
        super().save(key, (key, hashlib.sha256(code).digest(), code))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # A miss gives None, and a damaged pickle may raise anything.
            stored_key, digest, code = super().load(key)
            if stored_key == key and digest == hashlib.sha256(code).digest():
                return pickle.loads(code)
        return None

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):
            return dict(super()._load_index())
        return {}
