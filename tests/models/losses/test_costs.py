"""`Loss.costs`: its checks, its values, and the posteriors that it gives."""

import numpy as np
import pytest

import gibbspost as gp
from gibbspost.models.base import View
from gibbspost.models.losses.loss import settle_task
from gibbspost.models.scoring.ensemble import expected_losses

UNEVEN = [[0, 1, 4], [2, 0.5, 1], [3, 1, 0]]


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([0, 1], "square"),
        ([[0, 1, 2], [1, 0, 2]], "square"),
        ([[0, 1], [1]], "square"),
        ([[1]], "square"),
        ([[0, np.inf], [1, 0]], "each cost"),
        ([[0, "a"], [1, 0]], "each cost"),
        ([[2, 2], [2, 2]], "every cost"),
    ],
)
def test_a_bad_matrix_is_refused(matrix, message):
    with pytest.raises(ValueError, match=message):
        gp.Loss.costs(matrix)


def test_a_matrix_for_other_classes_names_the_right_ones():
    X = np.arange(40.0)[:, None]
    with pytest.raises(ValueError, match=r"shape 3 × 3.*2 classes.*'no'.*'yes'"):
        gp.sample((X, np.tile(["yes", "no"], 20)), loss=gp.Loss.costs(UNEVEN))


def test_rows_are_true_classes_and_a_tie_costs_the_most():
    loss = settle_task(gp.Loss.costs(UNEVEN), np.arange(3))
    scores = np.array([[0, 0, 1], [1, 0, 0], [0, 1, 1], [np.nan, 1, 0], [0, 1, 0]])[None, :, None]
    values, _ = expected_losses(loss, View(lambda _: scores), None, np.array([0, 2, 1, 2, 1]))
    assert values.tolist() == [[4, 3, 2, 3, 0.5]]


@pytest.mark.parametrize(
    ("matrix", "sampler"), [([[0.5, 1], [4, 0]], "auto"), ([[0.5, 1], [4, 0]], "hmc"), (UNEVEN, "hmc")]
)
def test_the_posterior_agrees_with_weighted_prior_draws(matrix, sampler):
    rng = np.random.default_rng(0)
    classes = len(matrix)
    lam = 0.15
    y = np.arange(32) % classes
    X = rng.normal(size=(32, 2)) + np.column_stack([y == 1, y == 2])
    scores = np.einsum("md,ndk->nmk", X, rng.normal(size=(40_000, 2, classes)))
    energy = np.array(matrix)[y, scores.argmax(axis=2)].sum(axis=1)
    weights = np.exp(-lam * energy)
    model = gp.Linear(standardize=False, intercept=False)
    post = gp.sample((X, y), lam, model=model, loss=gp.Loss.costs(matrix), sampler=sampler, draws=300)
    expected = weights @ energy / weights.sum() / 32
    assert post.risk == pytest.approx(expected, abs=0.03)
    assert abs(energy.mean() / 32 - expected) > 0.1  # The prior would fail.
    assert post.log_z == pytest.approx(np.log(weights.mean()), abs=0.25)
    found = post.certificate()
    assert found.guaranteed
    assert found.risk == pytest.approx(post.risk)
    assert found.risk < found.bound <= 4
