"""Spreads chains over this host's threads and devices. Chains are the unit of work."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from gibbspost._support.limits import core_count
from gibbspost.sampling.kernels.base import Placement
from gibbspost.sampling.runtime import hosts
from gibbspost.sampling.runtime.devices import default_device, is_accelerator, local_devices

T = TypeVar("T")
# A wait sleeps through a Ctrl-C that came just before it began, so no wait lasts longer than this.
_WAKE_SECONDS = 0.05


def batches_chains(device: Any) -> bool:
    """An accelerator takes all of its chains in one call. A CPU is faster with one chain for each thread."""
    return is_accelerator(device)


class Group(NamedTuple):
    """Chains that move together, by their global indices."""

    chains: tuple[int, ...]
    device: Any


def local_groups(chains: int) -> list[Group]:
    own = range(hosts.index(), chains, hosts.count())
    devices = local_devices()
    if batches_chains(devices[0]):
        return [Group(tuple(own[i :: len(devices)]), device) for i, device in enumerate(devices[: len(own)])]
    return [Group((chain,), devices[i % len(devices)]) for i, chain in enumerate(own)]


class _StoppedError(Exception):
    """Ends a worker once another has failed or the user has pressed Ctrl-C."""


class Workers:
    def __init__(self, pool: ThreadPoolExecutor, stop: np.ndarray, device: Any) -> None:
        self._pool = pool
        self._stop = stop
        self._device = device

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """The results in order. The first error is raised at once."""

        def placed(item: Any) -> T:
            with default_device(self._device):  # `with jax.default_device` reaches only the user's thread.
                return function(item)

        futures = [self._pool.submit(placed, item) for item in items]
        pending = set(futures)
        while pending:
            done, pending = wait(pending, _WAKE_SECONDS, FIRST_EXCEPTION)
            for future in done:
                future.result()
        return [future.result() for future in futures]

    def placement(self, device: Any = None, *, shared: bool = False) -> Placement:
        """For a sampler on one thread, or a `shared` one: driven by the caller's thread, with all workers."""
        device = device or self._device
        return Placement(
            device, batches_chains(device), self.map if shared else map, self._check, self._stop, shared
        )

    def _check(self) -> None:
        if self._stop[0]:
            raise _StoppedError


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _OneBlasThread:
    """The limit is the whole process's, so of overlapping runs the first sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._runs = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._runs:
                self._limit = _blas().limit(limits=1)
            self._runs += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._runs -= 1
            if not self._runs:
                self._limit.restore_original_limits()


_ONE_BLAS_THREAD = _OneBlasThread()


def _start_threads(pool: ThreadPoolExecutor, count: int) -> None:
    """Start them all before there is work: a pool does not wait for a thread whose start Ctrl-C cut short."""
    started = threading.Event()
    try:
        for _ in range(count):
            pool.submit(started.wait)
    finally:
        started.set()


@contextmanager
def workers(*, with_devices: bool = True) -> Iterator[Workers]:
    """Threads that stop within one compiled call when the block ends, for whatever reason.

    Meanwhile NumPy's own threads are held to one: they would spin on the cores that the chains need.
    Work in NumPy alone needs no devices, and so does not start JAX.
    """
    devices = local_devices() if with_devices else [None]
    stop = np.zeros(1, bool)
    count = max(core_count(), len(devices))
    pool = ThreadPoolExecutor(count, thread_name_prefix="gibbspost")
    try:
        _start_threads(pool, count)
        with _ONE_BLAS_THREAD:
            yield Workers(pool, stop, devices[0])
    finally:
        stop[0] = True
        pool.shutdown(wait=True, cancel_futures=True)
