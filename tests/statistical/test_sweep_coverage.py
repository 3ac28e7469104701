"""On finite classes of known true risks, each guarantee fails in at most a share delta of data sets."""

from collections import Counter

import numpy as np

import gibbspost as gp
from gibbspost import bounds
from tests.finite_classes import Thresholds, noisy_threshold

DELTA = 0.2


def test_the_bounds_of_sweep_and_select_hold():
    classes = [Thresholds(np.linspace(0, 1, 21)), Thresholds([0.3, 0.45])]
    failures = Counter()
    sets = 50
    loosest = 0.0
    for seed in range(sets):
        data = noisy_threshold(120, seed)
        swept = gp.sweep(data, [0.1, 0.5, 2], model=classes[0].model)
        selection = gp.select(data, [each.model for each in classes], draws=1)
        mixed = selection.weights @ [each.true_risk(data, selection.lam) for each in classes]
        pairs = [
            (found, classes[0].true_risk(data, found.to_dict()["lam"]))
            for found in (swept.certificate(DELTA), swept.local_bound(DELTA))
        ]
        pairs += [
            (selection.certificate(DELTA, method=method), mixed)
            for method in ("seeger", "partially_local", "two_step")
        ]
        for index, (found, true_risk) in enumerate(pairs):
            assert found.guaranteed
            failures[index] += found.bound < true_risk
            loosest = max(loosest, found.bound)
    assert max(failures.values()) <= DELTA * sets
    assert loosest < 0.6


def test_the_localised_prior_is_no_fixed_prior():
    """Every coin-flip voter has a true risk of 1/2. The control ignores that Q_beta saw the rows."""
    m = 100
    sets = 5
    failures = Counter()
    X = np.arange(m, dtype=float)[:, None]
    for seed in range(sets):
        rng = np.random.default_rng(seed)
        votes = rng.choice([-1, 1], (10_000, m))
        model = gp.Voters([lambda X, row=row: row[X[:, 0].astype(int)] for row in votes])
        swept = gp.sweep((X, rng.choice([-1, 1], m)), [2], model=model)
        failures["control"] += bounds.seeger(swept.risk[0], 0, m, 0.05) < 0.5
        failures["global"] += swept.certificate().bound < 0.5
        failures["local"] += swept.local_bound().bound < 0.5
    assert failures == {"control": sets, "global": 0, "local": 0}
