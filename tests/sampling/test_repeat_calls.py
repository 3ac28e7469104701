"""What one call leaves for the next: compiled code, and nothing else."""

import gc
import io
import sys

import jax
import numpy as np
import psutil
import pytest

from gibbspost._support.jax_versions import enable_x64
from gibbspost.sampling.runtime import workers
from gibbspost.sampling.seeds import Seed, Stage
from tests.exact import Arcs, noisy_halfplane
from tests.sampling.support import assert_matches_arcs, assert_same_run, thorough, tiny

DATA = noisy_halfplane()


@pytest.fixture(scope="module")
def first():
    return tiny(DATA)


def test_another_lam_seed_and_data_compile_nothing(first, compilations):
    X, y = noisy_halfplane(seed=1)
    other = X[:, ::-1], y
    post = thorough(other, 1, seed=5)
    tiny(other, np.float32(0.3))
    tiny(other, "auto")
    assert compilations == []
    assert_matches_arcs(post, Arcs(*other))
    jax.jit(lambda x: x + 1)(1.0)
    assert compilations


def test_fifty_calls_do_not_grow_the_memory(first):
    def megabytes():
        gc.collect()
        return psutil.Process().memory_info().rss / 1e6

    before = megabytes()
    for seed in range(50):
        tiny(noisy_halfplane(seed=seed), 0.1 + seed / 200, seed=seed)
    assert megabytes() - before < 50


@pytest.mark.parametrize("cores", [1, 3])
def test_the_draws_do_not_depend_on_the_threads(first, monkeypatch, cores):
    monkeypatch.setattr(workers, "core_count", lambda: cores)
    assert_same_run(first, tiny(DATA))


def test_a_chain_does_not_depend_on_the_others(first):
    more = tiny(DATA, chains=3)
    np.testing.assert_array_equal(more.draws["w"][:2], first.draws["w"])
    assert len(set(more.chain_log_z)) == 3


def test_another_seed_gives_other_draws(first):
    assert not np.isin(tiny(DATA, seed=1).draws["w"], first.draws["w"]).any()


@pytest.mark.parametrize("double", [True, False])
def test_the_users_precision_changes_nothing(first, double):
    with enable_x64(double):
        post = tiny(DATA)
        assert jax.numpy.zeros(1).dtype == (np.float64 if double else np.float32)
    assert_same_run(first, post)


def test_no_random_stream_is_used_twice(monkeypatch):
    opened = []
    open_stream = Seed.rng

    def recording(seed, *steps):
        rng = open_stream(seed, *steps)
        opened.append((steps[0], str(rng.bit_generator.state)))
        return rng

    monkeypatch.setattr(Seed, "rng", recording)
    tiny(DATA, chains=3, draws=600)
    assert {stage for stage, _ in opened} >= {Stage.PILOT, Stage.ANNEAL, Stage.PICK, Stage.DRAW}
    assert len({state for _, state in opened}) == len(opened)


def test_numpys_global_generator_is_left_alone():
    before = str(np.random.get_state())  # noqa: NPY002
    tiny(DATA).predict_gibbs(DATA[0])
    assert str(np.random.get_state()) == before  # noqa: NPY002


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(monkeypatch, stream, progress, first):
    monkeypatch.setattr(sys, "stderr", stream)
    assert_same_run(first, tiny(DATA, progress=progress))
    return stream.getvalue()


@pytest.mark.parametrize("progress", [None, True])
def test_progress_is_live_in_a_terminal(first, monkeypatch, progress):
    text = shown(monkeypatch, Terminal(), progress, first)
    assert "\rpilot" in text
    assert "\rsampling" in text


def test_progress_is_live_in_a_notebook(first, monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    assert "\rsampling" in shown(monkeypatch, io.StringIO(), None, first)


def test_progress_is_a_few_plain_lines_in_a_file(first, monkeypatch):
    text = shown(monkeypatch, io.StringIO(), True, first)
    assert 2 <= len(text.splitlines()) <= 6
    assert "sampling done" in text
    assert not {"\r", "\x1b"} & set(text)


def test_progress_is_silent_when_off(first, monkeypatch, capsys):
    assert shown(monkeypatch, Terminal(), False, first) == ""
    assert capsys.readouterr().out == ""
