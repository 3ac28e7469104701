"""The examples in the public docstrings run, and give what they show."""

import doctest
import inspect

import numpy as np
import pytest

import gibbspost as gp

PUBLIC = {name: getattr(gp, name) for name in gp.__all__ if name != "bounds"}
PUBLIC |= {f"bounds.{name}": getattr(gp.bounds, name) for name in gp.bounds.__all__}
# Results are made by the verbs, which say what they raise.
RESULTS = {"Certificate", "Comparison", "Posterior", "Selection", "Sweep"}


def namespace():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 2))
    return {"gp": gp, "np": np, "X": X, "y": (X[:, 0] + 0.3 * rng.standard_normal(60) > 0).astype(int)}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_says_what_it_returns_and_raises_and_its_examples_hold(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public = PUBLIC[name]
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    assert ">>>" in public.__doc__
    assert "Raises:" in public.__doc__ or name in RESULTS
    assert "Returns:" in public.__doc__ or inspect.isclass(public)
    members = inspect.getmembers(public, inspect.isfunction) if inspect.isclass(public) else []
    for each in (public, *(member for _, member in members if member.__module__.startswith("gibbspost"))):
        runner.run(doctest.DocTestParser().get_doctest(each.__doc__ or "", namespace(), name, None, 0))
    assert not runner.failures
