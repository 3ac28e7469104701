"""A run that is too cold to mix says so first, keeps its certificate, and names a lam that does mix."""

import re
from dataclasses import replace

import numpy as np
import pytest

import gibbspost as gp
from gibbspost.sampling.kernels.exact_hmc import ExactHMC
from gibbspost.sampling.options import Run
from gibbspost.sampling.plan import PilotResult, Plan
from gibbspost.sampling.run import draw_from
from gibbspost.sampling.seeds import Seed
from tests.sampling.support import problem_of


def test_a_cold_run_names_a_lam_that_mixes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 10))
    data = X, X[:, 0] + rng.normal(size=len(X)) > 0
    text = " ".join(str(gp.sample(data, 10.0, draws=100, progress=False)).split())
    assert text.startswith("NOT MIXED")
    assert "still holds" in text
    advice = float(re.search(r"lam=([\d.]+), which should mix", text)[1])
    assert gp.sample(data, advice, progress=False).diagnostics.ok


@pytest.mark.parametrize(("angles", "modes"), [((-1.2, 0, 1.2), 1), ((0, 2.1, 4.2), 3)])
def test_particles_that_only_lag_behind_tempered_chains_are_no_missed_mode(angles, modes):
    X = np.column_stack([np.cos(angles), np.sin(angles)])
    target = problem_of((np.vstack([X, -X]), np.repeat([1, 0], 3))).target
    rng = np.random.default_rng(0)
    particles = rng.standard_normal((256, 2))  # They are as far behind as can be.
    tuning = ExactHMC(target).init_tuning(particles, rng).at(30.0)
    plan = Plan.of("exact_hmc", [30.0], [tuning], 0, 1, thinning=5)

    def missed(plan):
        pilot = PilotResult(plan, particles, np.nan)
        starts = np.tile([1.0, 0.5 * (modes > 1) + 0.1], (4, 1, 1))
        return draw_from(target, pilot, Run(Seed(0), draws=200), starts, np.zeros(4), 0).missed

    assert missed(plan) > 0.3
    tempered = missed(replace(plan, levels=np.array([[30.0, 0], [20.0, 0]])))
    assert tempered == 0 if modes == 1 else tempered > 0.3
