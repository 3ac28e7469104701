"""Skipping the rows that no draw can flip changes no count."""

import numpy as np
import pytest

import gibbspost as gp
from gibbspost.models.scoring.envelope import envelope_of


@pytest.mark.parametrize("as_cone", [False, True])
@pytest.mark.parametrize("shape", ["round", "flat", "heavy", "equal", "badly scaled"])
def test_a_settled_row_has_its_sign_under_every_member(shape, as_cone):
    rng = np.random.default_rng(0)
    noise = rng.standard_t(2, (500, 4)) if shape == "heavy" else rng.standard_normal((500, 4))
    units = 10.0 ** np.array([-4, 0, 3, 0]) if shape == "badly scaled" else np.ones(4)
    weights = (1 + 0.02 * noise * {"flat": np.array([1, 0, 0, 1]), "equal": 0}.get(shape, 1)) * units
    weights *= rng.uniform(0.5, 2, (500, 1)) if as_cone else 1
    matrix = np.vstack([rng.standard_normal((3000, 4)) / units, np.zeros(4), [1, -1, 0, 0] / units])
    offset = np.zeros(len(matrix)) if as_cone else np.append(rng.standard_normal(3000), [0, 0])
    signs = envelope_of(weights, as_cone=as_cone).signs(matrix, offset)
    assert (signs != 0).mean() > 0.1
    assert (np.sign(weights @ matrix.T + offset) == signs)[:, signs != 0].all()
    assert not signs[-2:].any()


def test_the_certified_risk_is_that_of_all_scores():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5000, 3))
    y = X[:, 0] + 0.5 * rng.standard_normal(5000) > 0
    post = gp.sample((X, y), 0.1, model=gp.Linear(standardize=False), draws=50)
    assert post.certificate().risk == pytest.approx(np.mean((post.scores(X) > 0) != y), rel=1e-12)
