"""Compiled code is cached on disk, and never outlives a change to anything that it calls."""

import errno
import importlib
import sys

import numba
import numpy as np
import pytest
from numba.core import caching

CALLER = """
from gibbspost._support.jit import compiled
from cached_helper import helper

@compiled
def caller():
    return helper()
"""
HELPER = """
from gibbspost._support.jit import inner

@inner
def helper():
    return {}
"""


def test_a_change_to_another_file_is_compiled_afresh(tmp_path, monkeypatch):
    def called(value):
        (tmp_path / "cached_helper.py").write_text(HELPER.format(value))
        importlib.invalidate_caches()
        caller = importlib.import_module("cached_caller").caller
        found = caller(), bool(caller.stats.cache_hits)
        del sys.modules["cached_caller"], sys.modules["cached_helper"]
        return found

    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "cached_caller.py").write_text(CALLER)
    assert [called(value) for value in (1, 1, 20)] == [(1, False), (1, True), (20, False)]


DOUBLE = """
from gibbspost._support.jit import compiled

@compiled
def double(values):
    return values[0] + values[0]
"""


@pytest.fixture
def cache_hits(tmp_path, monkeypatch):
    """Calls a freshly imported function with two signatures, and counts those that came from the cache."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "cached_double.py").write_text(DOUBLE)

    def call():
        double = importlib.import_module("cached_double").double
        assert [double(np.full(1, 1.5, dtype)) for dtype in (np.float64, np.float32)] == [3, 3]
        del sys.modules["cached_double"]
        return len(double.stats.cache_hits)

    return call


def flip_a_bit(raw):
    at = raw.index(b"\x7fELF") + 70 if b"\x7fELF" in raw else len(raw) // 2
    return raw[:at] + bytes([raw[at] ^ 1]) + raw[at + 1 :]


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.nbc", lambda raw: b""),
        ("*.nbc", lambda raw: raw[:-40]),
        ("*.nbc", flip_a_bit),
        ("*.nbi", lambda raw: b""),
        ("*.nbi", lambda raw: raw[:-40]),
    ],
)
def test_a_damaged_cache_is_compiled_and_written_again(cache_hits, tmp_path, pattern, damage):
    cache_hits()
    for path in tmp_path.rglob(pattern):
        path.write_bytes(damage(path.read_bytes()))
    assert [cache_hits(), cache_hits()] == [0, 2]


def test_the_code_of_another_signature_is_not_used(cache_hits, tmp_path):
    cache_hits()
    first, second = sorted(tmp_path.rglob("*.nbc"))
    first.write_bytes(second.read_bytes())
    assert cache_hits() == 1


def test_a_full_disk_costs_a_compilation(cache_hits, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", full)
    assert [cache_hits(), cache_hits()] == [0, 0]
