"""Fixtures that any test may use."""

import os
import signal
from importlib import import_module
from importlib.metadata import version

import pytest

# These folders and files take nine tenths of the time, so their tests are marked `slow`.
SLOW = (
    "tests/api/test_certify_and_priors.py",
    "tests/api/test_gibbs_classifier.py",
    "tests/api/test_numpyro_bridge.py",
    "tests/api/test_verify.py",
    "tests/calibration/",
    "tests/data/test_sparse.py",
    "tests/learners/test_learner_certificates.py",
    "tests/learners/test_learner_conventions.py",
    "tests/models/priors/",
    "tests/models/user/",
    "tests/results/test_function_results.py",
    "tests/sampling/",
    "tests/statistical/",
    "tests/storage/",
    "tests/support/",
    "tests/tables/test_notation.py",
    "tests/test_docstrings.py",
    "tests/views/test_plots.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(SLOW):
            item.add_marker(pytest.mark.slow)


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
