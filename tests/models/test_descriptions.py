"""How a model is printed."""

import numpy as np

import gibbspost as gp
from tests.sampling.support import tiny


def test_a_long_prior_mean_is_abbreviated_wherever_it_is_printed():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((48, 8))
    model = gp.Linear(prior_mean=np.arange(1, 10) / 7)
    brief = "Linear(prior_mean=(0.143, 0.286, 0.429, ... 9 numbers))"
    assert str(model) == brief
    assert brief in str(gp.LearnedPrior(model))
    assert brief in str(tiny((X, X[:, 0] > 0), model=model))
    assert "785 × 10 numbers" in str(gp.Linear(prior_mean=np.ones((785, 10))))
    assert str(gp.Linear(prior_mean=[1, 0.5])) == "Linear(prior_mean=(1.0, 0.5))"


def test_repr_tells_long_means_apart_since_it_identifies_a_checkpoint():
    one, other = (gp.Linear(prior_mean=[0.0] * 2000 + [last, 0.0]) for last in (1, 2))
    assert str(one) == str(other) and repr(one) != repr(other)
