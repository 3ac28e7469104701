"""Fixtures that any test may use."""

import os
import signal
from importlib import import_module
from importlib.metadata import version

import pytest


def quick_compilation():
    """XLA's flags for less polished code. The tests' runs are tiny, so compiling takes most of their time.

    XLA ends the process at a flag that it does not know, so a version that is not known here gets none.
    """
    jaxlib = tuple(map(int, version("jaxlib").split(".")[:2]))
    flags = (
        "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true "
        "--xla_cpu_parallel_codegen_split_count=1"
    )
    if jaxlib <= (0, 10):
        return f"{flags} --xla_cpu_use_fusion_emitters=false"
    return f"{flags} --xla_cpu_opt_preset=FAST_COMPILE" if jaxlib <= (0, 12) else ""


os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("XLA_FLAGS", quick_compilation())


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """ArviZ writes a stamp on its first import of a day, and workers that did so together would collide."""
    import_module("arviz")


@pytest.fixture(scope="session")
def watchers():
    """Lists that are told of compilations. An older JAX cannot remove a listener, so one serves all."""
    import jax.monitoring

    lists = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            for seen in lists:
                seen.append(details.get("fun_name", event))

    jax.monitoring.register_event_duration_secs_listener(listen)
    return lists


@pytest.fixture
def compilations(watchers):
    """A list that gains an entry whenever JAX compiles something, on any thread, during the test."""
    watchers.append(seen := [])
    yield seen
    watchers.pop()


@pytest.fixture
def keyboard():
    """A shell starts background jobs with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="module")
def split_by_place():
    """The split is `permutation(m, split_seed)` whatever the rows hold, so that a test can edit some."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gibbspost.data.dataset.split_key", lambda contents, split_seed: split_seed)
        yield
