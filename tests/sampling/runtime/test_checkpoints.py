"""A killed run resumes from its checkpoint, to the draws of a run that was left alone."""

import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import gibbspost as gp
from gibbspost.sampling import anneal
from gibbspost.sampling.kernels.compiled.sampler import CompiledSampler
from gibbspost.sampling.pilot import climb as pilot
from gibbspost.sampling.runtime import checkpoint

RNG = np.random.default_rng(0)
X = RNG.standard_normal((48, 2))
Y = X[:, 0] + 0.3 * RNG.standard_normal(48) > 0
SMALL = {"chains": 2, "particles": 32, "progress": False}


def run(verb, path=None, data=(X, Y), **changes):
    options = {"lam": 1.0, "draws": 2000} if verb == "sample" else {"lams": [0.2, 1.0]}
    return getattr(gp, verb)(data, checkpoint=path, **{**SMALL, **options, **changes})


def run_until_killed(verb, path):
    """Write the checkpoint at every step, and die by SIGKILL: among the draws, or on a sweep's ladder."""
    put = checkpoint.Checkpoint.put
    steps = Counter()
    stage, last = ("draw-", 1) if verb == "sample" else ("anneal-", 3)

    def put_then_die(self, section, arrays):
        put(self, section, arrays)
        self.flush()
        steps[section] += 1
        if stage in section and steps[section] == last:
            os.kill(os.getpid(), signal.SIGKILL)

    checkpoint.Checkpoint.put = put_then_die
    run(verb, path)


@pytest.fixture
def work(monkeypatch):
    """Counts the pilots, the rungs and the blocks of draws that are really computed."""
    calls = []

    def counted(name, original):
        return lambda *args, **kwargs: calls.append(name) or original(*args, **kwargs)

    for owner, name in ((pilot.Climber, "climb"), (anneal, "advance"), (CompiledSampler, "draw")):
        monkeypatch.setattr(owner, name, counted(name, getattr(owner, name)))

    def since_last_asked():
        counts = Counter(calls)
        calls.clear()
        return counts

    return since_last_asked


@pytest.mark.parametrize(("verb", "step"), [("sample", "draw"), ("sweep", "advance")])
def test_a_killed_run_resumes_to_the_same_result_and_skips_what_was_done(verb, step, work, tmp_path):
    path = tmp_path / "run.ckpt"
    script = f"import runpy; runpy.run_path({__file__!r})['run_until_killed']({verb!r}, {str(path)!r})"
    assert subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[3]).returncode == -9
    whole = run(verb)
    all_of_it = work()
    resumed = run(verb, path)
    the_rest = work()
    assert (all_of_it["climb"], the_rest["climb"]) == (1, 0)
    assert 0 < the_rest[step] < all_of_it[step]
    finished = run(verb, path)
    assert not work()
    for result in (resumed, finished):
        assert result.certificate().to_dict() == whole.certificate().to_dict()
        np.testing.assert_array_equal(result.log_z, whole.log_z)
        ours, theirs = (each if verb == "sample" else each.posterior(draws=50) for each in (result, whole))
        np.testing.assert_array_equal(ours.draws["w"], theirs.draws["w"])


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoint") / "run.ckpt"
    run("sample", path)
    return path


@pytest.mark.parametrize(
    "change",
    [
        {"data": (X + 1e-9 * np.eye(48, 2), Y)},
        {"data": (X, ~Y)},
        {"lam": 0.9},
        {"model": gp.Linear(prior_scale=2)},
        {"loss": "probit"},
        {"reserve": 12},
        {"seed": 1},
        {"split_seed": 1},
        {"sampler": "hmc"},
        {"chains": 3},
        {"draws": 1999},
        {"particles": 31},
        {"moves": 1},
        {"verb": "sweep"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_other_data_or_options_are_refused(finished, change):
    before = finished.read_bytes()
    with pytest.raises(ValueError, match="other data or options"):
        run(**{"verb": "sample", "path": finished, **change})
    assert finished.read_bytes() == before


@pytest.mark.parametrize("kind", ["table", "result", "npy", "npz", "truncated"])
def test_a_file_that_is_not_a_checkpoint_is_refused_and_left_whole(finished, kind, tmp_path):
    path = tmp_path / f"precious.{kind}"
    if kind in ("npy", "npz"):
        (np.save if kind == "npy" else np.savez)(path, X)
    elif kind == "result":
        run("sample", finished).save(path)
    else:
        path.write_bytes(b"a,b\n1,2\n" if kind == "table" else finished.read_bytes()[:-100])
    before = path.read_bytes()
    with pytest.raises(ValueError, match="not a whole gibbspost checkpoint"):
        run("sample", path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("dropped", "version", "words"),
    [
        ((), 2, "checksum"),
        ((), 3, "checksum"),
        ((), 1, "other data or options"),
        (("sha256",), 3, "checksum"),
        (("sha256",), 2, "checksum"),
        (("sha256",), 1, "other data or options"),
        (("sha256", "call:identity"), 1, "not a whole"),
    ],
)
def test_an_edited_checkpoint_is_refused_with_or_without_its_checksum(
    finished, dropped, version, words, tmp_path
):
    with np.load(finished) as stored:
        arrays = {k: v + 5 if k.endswith(":log_z") else v for k, v in stored.items() if k not in dropped}
    np.savez(tmp_path / "run.npz", **arrays | {"format": version})
    with pytest.raises(ValueError, match=words):
        run("sample", tmp_path / "run.npz")
