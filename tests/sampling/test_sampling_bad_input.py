"""Bad input is refused by name before anything is compiled, and awkward input works."""

import _thread
import itertools
import signal
import threading

import numpy as np
import pytest

import gibbspost as gp
from gibbspost.sampling.pilot import climb as pilot
from gibbspost.sampling.runtime.progress import Progress
from tests.exact import Arcs, noisy_halfplane
from tests.sampling.support import assert_matches_arcs, thorough, tiny

# No other test has this width, so a late refusal would have to compile.
X = np.random.default_rng(0).standard_normal((20, 7))
y = np.resize([0, 1], 20)


def spoilt(value):
    copy = X.copy()
    copy[4, 2] = value
    return copy, y


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": spoilt(np.nan)}, "NaN in row 4, column 2"),
        ({"data": spoilt(-np.inf)}, "infinite value in row 4, column 2"),
        ({"data": (X, y[1:])}, "20 rows but y has 19"),
        ({"data": (X, 0 * y)}, "only one class"),
        ({"data": (X[:3], y[:3])}, "Too few rows"),
        ({"data": (X, X[:, 0])}, "continuous"),
        ({"data": (X, X[:, 0]), "loss": "hinge"}, "continuous"),
        ({"data": (X, np.arange(20) % 3), "loss": "probit"}, "two classes, but the target has 3"),
        ({"lam": -1}, "lam must be .* not negative"),
        ({"lam": np.nan}, "lam must be a finite"),
        ({"lam": np.inf}, "lam must be a finite"),
        ({"lam": "best"}, "'auto'"),
        ({"data": (X, X[:, 0]), "lam": "auto", "loss": "squared"}, "calibrate"),
        ({"sampler": "gibbs"}, "'nuts', 'hmc', 'slice'"),
        ({"loss": "01"}, "'zero_one', 'probit'"),
        ({"loss": abs}, "gibbspost.Loss"),
        ({"model": "linear"}, "Linear, Kernel"),
        ({"model": gp.Linear}, "instance"),
        ({"model": gp.Linear(prior_mean=[1, 2])}, "2 entries, but the model has 8"),
        ({"num_samples": 10}, "num_samples.*chains, draws"),
        ({"chains": 0}, "chains"),
        ({"draws": 2.5}, "draws"),
        ({"draws": 10**13}, "fewer draws"),
        ({"particles": 0}, "particles"),
        ({"moves": -1}, "moves"),
        ({"seed": -1}, "seed"),
        ({"reserve": 20}, "reserve"),
        ({"progress": "yes"}, "progress"),
    ],
)
def test_refusals_come_before_any_compilation(options, message, compilations):
    with pytest.raises(ValueError, match=message):
        gp.sample(**{"data": (X, y), "lam": 1.0, **options})
    assert compilations == []


def test_a_negative_beta_is_called_beta():
    with pytest.raises(ValueError, match="beta must be"):
        gp.localized_prior((X, y), -0.1)


ROWS, LABELS = noisy_halfplane()
AWKWARD = {
    "constant column": (np.column_stack([ROWS[:, 0], np.full(48, 2.0)]), LABELS),
    "zero column": (ROWS * [1, 0], LABELS),
    "duplicate columns": (ROWS[:, [0, 0]], LABELS),
    "separable": (ROWS, np.sign(ROWS[:, 0])),
    "all-zero rows": (ROWS * (np.arange(48) > 5)[:, None], LABELS),
    "huge values": (ROWS * 1e200, LABELS),
    "tiny values": (ROWS * 1e-200, LABELS),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_data_gives_the_exact_answer(case):
    post = thorough(AWKWARD[case], 0.08, draws=100)
    assert_matches_arcs(post, Arcs(*AWKWARD[case]))
    assert post.risk < post.certificate().bound < 1


def test_rows_that_are_all_zero():
    post = tiny((0 * ROWS, LABELS))
    assert post.risk == post.certificate().bound == post.certificate(of="vote").bound == 1
    assert post.log_z == pytest.approx(-0.5 * 48)


@pytest.mark.parametrize("options", [{"chains": 1}, {"draws": 1}, {"moves": 0}, {"lam": 1e6}])
def test_the_least_and_the_most_that_can_be_asked(options):
    post = tiny((ROWS, LABELS), **options)
    assert post.risk < post.certificate().bound <= 1
    assert "predict_gibbs" in str(post)


def test_the_pilot_stops_at_its_cap(monkeypatch):
    monkeypatch.setattr(pilot, "MAX_RUNGS", 2)
    with pytest.raises(ValueError, match=r"cap of 2 rungs, at lam = .*Lower lam"):
        tiny((ROWS, LABELS), 5.0)


@pytest.mark.parametrize("stage", ["pilot", "sampling"])
def test_ctrl_c_stops_the_run_and_its_threads(monkeypatch, keyboard, stage):
    steps = itertools.count()
    advance = Progress.advance

    def pressing(progress, *arguments, **options):
        if progress._name == stage and next(steps) == 0:
            press_ctrl_c()
        advance(progress, *arguments, **options)

    monkeypatch.setattr(Progress, "advance", pressing)
    with pytest.raises(KeyboardInterrupt):
        tiny((ROWS, LABELS), draws=200_000)
    assert next(steps) < 400  # The whole run takes over 3,000.
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("gibbspost")]


def press_ctrl_c():
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    else:
        _thread.interrupt_main()
