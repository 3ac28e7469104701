"""The plans of earlier releases, as the fixtures that they wrote hold them."""

from pathlib import Path

import numpy as np
import pytest

import gibbspost as gp
from gibbspost.migrations.plans import upgraded_sections
from gibbspost.sampling.anneal import Population
from gibbspost.sampling.plan import Plan
from tests.fixtures.make_released_plans import CALLS, FOLDER
from tests.migrations.portable import portable_copy


def sections_of(path):
    sections = {}
    with np.load(path) as stored:
        for key in (key for key in stored if ":" in key):
            section, name = key.split(":")
            sections.setdefault(section, {})[name] = stored[key]
    return sections


def plan_of(sections):
    return Plan.from_arrays({k: v for k, v in sections["plan"].items() if k not in ("particles", "bound")})


@pytest.mark.parametrize("name", [name for name in CALLS if name != "sweep"])
def test_a_finished_checkpoint_gives_its_draws_and_an_unfinished_one_goes_on(name, tmp_path):
    path = portable_copy(FOLDER / f"{name}.ckpt", tmp_path, keep_hash=name == "exact")
    then = np.load(FOLDER / f"{name}.npz")
    post = CALLS[name](checkpoint=path)
    np.testing.assert_allclose(post.draws["w"], then["w"], rtol=1e-6, atol=1e-9)
    assert "earlier release" in post.diagnostics.route

    path = portable_copy(FOLDER / f"{name}_planned.ckpt", tmp_path)
    post = CALLS[name](checkpoint=path)
    assert "earlier release" in post.diagnostics.route
    assert post.log_z == pytest.approx(float(then["log_z"]), abs=1.0)


def test_a_saved_sweep_rebuilds_its_particles_and_draws_on():
    swept = gp.load(FOLDER / "sweep.nc")
    assert swept.particles(0.5).lam == 0.5  # It raises if the energies differ.
    assert "exact HMC" in swept.posterior(0.5, draws=20).diagnostics.route


def test_format_1_gets_the_arrays_that_it_lacked():
    sections = upgraded_sections(sections_of(Path(FOLDER).parent / "released" / "drawing.ckpt"))
    plan = plan_of(sections)
    assert (plan.option, set(plan.samplers), plan.particle_count) == ("nuts", {"nuts"}, 256)
    (annealing,) = (arrays for name, arrays in sections.items() if name.startswith("anneal"))
    assert set(Population._fields) <= set(annealing)
    assert np.isnan(annealing["variance"]).all()


def test_a_shortened_step_is_folded_into_the_last_tuning():
    old = sections_of(Path(FOLDER).parent / "released" / "drawing.ckpt")
    old["plan"]["shortenings"] = np.asarray(2)
    steps = plan_of(upgraded_sections(old)).tunings["step"]
    np.testing.assert_allclose(steps / old["plan"]["tuning.step"], [1] * 7 + [0.16], rtol=1e-6)
