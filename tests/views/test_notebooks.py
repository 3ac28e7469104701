"""What a notebook shows: HTML in which names stay text, bounds rounded up, and one line of progress."""

import sys
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest

import gibbspost as gp
from gibbspost.certificates.certificate import format_bound
from gibbspost.sampling.runtime.progress import Progress
from gibbspost.views.bound_tables import BoundTable

NAME = "<script>&$x$"
X = np.random.default_rng(0).normal(size=(600, 2))
y = np.where(X.sum(axis=1) > 0, NAME, "other")


def voter(X):
    return np.where(X[:, 0] > 0, NAME, "other")


def test_names_stay_text():
    post = gp.sample((X, y), model=gp.Voters([voter]))
    found = post.certificate(of="draw", given=NAME)
    shown = found._repr_html_()
    assert "<script" not in shown and "&lt;script&gt;&amp;" in shown and format_bound(found.bound) in shown
    assert f"it errs on {np.sum((y == NAME) & (voter(X) != y))} of the {np.sum(y == NAME)} certified" in shown
    assert "<th" in post._repr_html_() and "risk &lt;= " in post._repr_html_()


@pytest.mark.parametrize(
    ("bound", "text"),
    [(0.1234 + 1e-15, "0.1235"), (0.07, "0.0700"), (-0.01239, "-0.0123"), (-1e-9, "0.0000")],
)
def test_a_shown_bound_is_rounded_up(bound, text):
    assert format_bound(bound) == text


def test_a_frame_shows_its_bounds_rounded_up_and_keeps_them_exact():
    frame = BoundTable({"bound": [0.1234561], "risk": [0.1]})
    assert "0.123457" in repr(frame) and "0.123457" in frame._repr_html_()
    assert frame["bound"][0] == 0.1234561


def test_a_call_leaves_one_line_of_progress(monkeypatch, capsys):
    outputs = []

    def display(bundle, **options):
        outputs.append(bundle := dict(bundle))
        return SimpleNamespace(update=lambda new, **options: bundle.update(new))

    shell = SimpleNamespace(kernel=None)
    ipython = SimpleNamespace(get_ipython=lambda: shell, display=SimpleNamespace(display=display))
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    progress = Progress(None)
    for name in ("pilot", "sampling"):
        with progress.stage(name, 2):
            progress.advance()
    assert len(outputs) == 1 and "sampling done" in outputs[0]["text/plain"]
    assert capsys.readouterr().err == ""


def test_sweeps_on_one_axes_have_their_own_names_and_colours():
    sweep = gp.sweep((X, y), [0.1, 1], model=gp.Voters([voter]))
    figure, ax = plt.subplots()
    for options in ({}, {}, {"label": "_mine", "color": "black"}):
        sweep.plot(axes=ax, panels="kl", **options)
    labels = [text.get_text().strip() for text in ax.get_legend().get_texts()]
    assert labels == ["Voters(1 classifiers)", "Voters(1 classifiers) (2)", "_mine"]
    assert len({line.get_color() for line in ax.lines}) == 3
    plt.close(figure)
