"""The figures of posteriors and sweeps."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest

import gibbspost as gp
from gibbspost.views.plot_style import escape, figure_and_axes
from tests.exact import noisy_halfplane
from tests.finite_classes import Thresholds, noisy_threshold

PLANE = gp.Linear(standardize=False, intercept=False)
DATA = noisy_halfplane()
VOTERS = Thresholds(np.linspace(0, 1, 21)).model
ROWS = noisy_threshold(200, 0)


@pytest.fixture(autouse=True)
def leave_no_trace():
    plt.close(plt.figure())  # Settles the backend, which is itself in rcParams.
    before = dict(plt.rcParams)
    yield
    plt.close("all")
    assert dict(plt.rcParams) == before


def rendered(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure


def line(ax, label):
    (found,) = [each for each in ax.lines if each.get_label().startswith(label)]
    return found


def test_a_sweep_draws_its_own_numbers_and_marks_the_best():
    swept = gp.sweep(DATA, [1, 0.1, 0.4, 2], model=PLANE, test=noisy_halfplane(seed=1))
    risks, free_energy, kl, local = rendered(swept.plot()).axes[:4]
    order = np.argsort(swept.lams)
    for ax, label, values in [
        (risks, "training risk", swept.risk),
        (risks, "test risk", swept.test_risk),
        (risks, "Seeger", swept.bound),
        (free_energy, "SMC", swept.free_energy),
        (free_energy, "thermodynamic", -swept.log_z_ti / (48 * swept.lams)),
        (kl, "", swept.kl),
    ]:
        np.testing.assert_allclose(line(ax, label).get_xydata(), np.c_[swept.lams, values][order])
    assert line(risks, "best").get_xydata().tolist() == [
        [swept.lams[swept.bound.argmin()], swept.bound.min()]
    ]
    best = swept.local_bound().to_dict()
    assert line(local, "best").get_xydata().tolist() == [[best["beta"], best["lam"]]]
    assert len(free_energy.collections) == 2
    assert all(ax.get_xlabel() and ax.get_ylabel() for ax in (risks, free_energy, kl, local))


def test_estimates_look_different_from_guarantees():
    def styles(data, model, **options):
        risks = gp.sweep(data, [0.1, 1], model=model, **options).plot().axes[0]
        return [line(risks, label).get_linestyle() for label in ("Seeger", "local")]

    assert styles(ROWS, VOTERS) == ["-", "-"]
    assert styles(DATA, PLANE) == ["-", "--"]
    assert styles(DATA, gp.Linear(intercept=False), reserve=0) == ["--", "--"]


def test_the_infeasible_region_is_blank():
    (surface,) = gp.sweep(ROWS, model=VOTERS).plot().axes[3].collections
    beta, lam = np.concatenate([path.vertices for path in surface.get_paths()]).T
    assert 0.9 < (beta / np.log(2 - np.exp(-lam))).max() < 1


@pytest.mark.parametrize("lams", [[0], [0.5], [0, 0.01, 0.1, 1], [1, 1, 0]])
@pytest.mark.parametrize(("data", "model"), [(DATA, PLANE), (ROWS, VOTERS)], ids=["sampled", "exact"])
def test_every_lam_is_in_view(data, model, lams):
    risks = rendered(gp.sweep(data, lams, model=model).plot()).axes[0]
    left, right = risks.get_xlim()
    bottom, top = risks.get_ylim()
    for label in ("training risk", "Seeger"):
        x, y = line(risks, label).get_xydata().T
        assert x.tolist() == sorted(set(lams))
        assert ((left <= x) & (x <= right) & (bottom <= y) & (y <= top)).all()


@pytest.mark.parametrize(("chains", "draws"), [(4, 200), (1, 1), (12, 30)])
def test_a_posterior_shows_each_chain(chains, draws):
    post = gp.sample(ROWS, 0.2, model=VOTERS, chains=chains, draws=draws)
    traces, ranks, spread = rendered(post.plot()).axes
    errors = Thresholds(np.linspace(0, 1, 21)).errors(ROWS)
    np.testing.assert_allclose([each.get_ydata() for each in traces.lines], errors[post.draws["voter"]] / 200)
    np.testing.assert_allclose(np.mean([each.get_data().values for each in ranks.patches], axis=0), 1)
    assert spread.patches[0].get_data().values.sum() == pytest.approx(1)
    assert line(spread, "bound").get_xdata()[0] == post.certificate().bound


def test_the_users_axes_are_drawn_on_and_checked():
    figure = plt.figure()
    axes = figure.subfigures(1, 2)[0].subplots(2, 2)
    swept = gp.sweep(ROWS, [0.1, 1], model=VOTERS)
    assert swept.plot(axes=axes) is figure
    assert plt.get_fignums() == [figure.number]
    assert all(ax.lines for ax in axes.flat)
    for wrong in (axes[0], axes[0, 0], [1, 2, 3, 4]):
        with pytest.raises(ValueError, match="4 Matplotlib Axes"):
            swept.plot(axes=wrong)


def test_a_notebook_does_not_show_a_displayed_figure_again(monkeypatch):
    monkeypatch.setattr(plt, "get_backend", lambda: "module://matplotlib_inline.backend_inline")
    figure, _ = figure_and_axes(None, 1, 1)
    assert plt.fignum_exists(figure.number)
    assert figure._repr_mimebundle_(include=None, exclude=None) is None
    assert not plt.fignum_exists(figure.number)


def test_escaped_text_is_never_read_as_maths():
    figure, (ax,) = figure_and_axes(None, 1, 1)
    ax.set_title(escape(r"from $\nonsense to $5"))
    rendered(figure)
    ax.set_title(r"from $\nonsense to $5")
    with pytest.raises(ValueError, match="nonsense"):
        rendered(figure)


def test_any_one_panel_is_drawn_on_the_users_axes():
    swept = gp.sweep(ROWS, [0.1, 1], model=VOTERS)
    titles = {"risk": "Risk", "free_energy": "Free", "kl": "Div", "local": "Local", "heat_capacity": "Heat"}
    for panel, title in titles.items():
        figure, (ax, other) = plt.subplots(1, 2)
        assert swept.plot(panels=panel, axes=ax) is figure
        assert ax.get_title().startswith(title) and ax.lines and not other.lines
    assert [ax.get_title()[:3] for ax in swept.plot(panels=["kl", "risk"]).axes] == ["Div", "Ris"]
    for wrong in ("bound", [], 3):
        with pytest.raises(ValueError, match="'risk', 'free_energy'"):
            swept.plot(panels=wrong)
