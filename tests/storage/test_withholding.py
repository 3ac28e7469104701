"""A file holds no training row and no value for each row, and `load(data=)` gives them back."""

import pickle

import h5py
import numpy as np
import pandas as pd
import pytest

import gibbspost as gp
from gibbspost.cli import main

M = 97  # No other length in a file is this one.
RNG = np.random.default_rng(0)
X = RNG.normal(size=(M, 3))
Y = X[:, 0] * X[:, 1] + X[:, 2] > 0
WIDE = RNG.normal(size=(M, 120))
BY_ROW = {"groups": np.arange(M) // 2, "sample_weight": 1 + RNG.random(M)}
RUN = {"chains": 2, "particles": 16, "progress": False}
DRAWS = {"draws": 20, **RUN}
MADE = {
    "certify": lambda: gp.certify((X, Y), **DRAWS),
    "sweep": lambda: gp.sweep((X, Y), [0.5], **RUN),
    "wide sweep": lambda: gp.sweep((WIDE, Y), [0.5], **RUN),
    "kernel": lambda: gp.sample((X, Y), 0.5, model=gp.LearnedPrior(gp.Kernel()), **DRAWS),
    "selection": lambda: gp.select((X, Y), [gp.Linear(), gp.Kernel()], lam=0.5, **DRAWS),
    "by row": lambda: gp.sample((X, Y), 0.5, **BY_ROW, **DRAWS),
    "wide": lambda: gp.sample((WIDE, Y), 0.5, **DRAWS),
}


def rows_in(contents, rows):
    return sum(row.tobytes() in contents for row in rows)


def answers(result, rows):
    return (result.posterior(0.5, draws=10) if isinstance(result, gp.Sweep) else result).predict_proba(rows)


@pytest.mark.parametrize("name", MADE)
def test_a_file_needs_the_data_only_where_the_result_does(name, tmp_path):
    result = MADE[name]()
    path = tmp_path / "result.nc"
    rows = WIDE if "wide" in name else X
    by_row = BY_ROW if name == "by row" else {}
    result.save(path)
    contents = path.read_bytes()
    assert not rows_in(contents, rows) and BY_ROW["sample_weight"].tobytes() not in contents
    with h5py.File(path) as file:
        structure = file["gibbspost"].attrs["structure"]
    assert "seen_rows" not in structure and '"class":"training"' not in structure
    assert f'"shape":[120,{M}]}}' not in structure

    bare = gp.load(path)
    assert repr(bare) == repr(result)
    if name in ("certify", "by row", "wide"):
        np.testing.assert_array_equal(answers(bare, rows), answers(result, rows))
    else:
        for needy in (lambda: answers(bare, rows), lambda: bare.save(path, include_rows=True)):
            with pytest.raises(ValueError, match=r"load\(path, data=\.\.\.\)"):
                needy()
    bare.save(path)
    np.testing.assert_array_equal(
        answers(gp.load(path, data=(rows, Y), **by_row), rows), answers(result, rows)
    )
    assert gp.verify(path, (rows, Y), **by_row).bound == pytest.approx(result.certificate().bound)
    with pytest.raises(ValueError, match="not the result's training data"):
        gp.load(path, data=(rows[::-1], Y[::-1]), **by_row)

    result.save(path, include_rows=True)
    np.testing.assert_array_equal(answers(gp.load(path), rows), answers(result, rows))
    assert rows_in(path.read_bytes(), rows) == M * (name not in ("certify", "by row", "wide"))


def test_a_kernels_basis_is_sealed(tmp_path):
    post = MADE["kernel"]()
    post.save(tmp_path / "post.nc")
    projection = post._record.setup.predictor.features.projection
    assert not rows_in((tmp_path / "post.nc").read_bytes(), projection[:, :4].copy())


def test_a_pickle_of_certify_holds_no_row():
    assert not rows_in(pickle.dumps(MADE["certify"]()), X)


def test_values_for_each_row_are_asked_for_by_name(tmp_path):
    MADE["by row"]().save(tmp_path / "post.nc")
    with pytest.raises(ValueError, match="Pass groups= again"):
        gp.verify(tmp_path / "post.nc", (X, Y))


def test_holdout_of_a_loaded_result_is_guaranteed_only_once_it_knows_the_rows(tmp_path):
    gp.sample((X[:60], Y[:60]), 0.5, **DRAWS).save(tmp_path / "post.nc")
    fresh, half_seen = ((X[rows], Y[rows]) for rows in (slice(60, None), slice(52, 68)))
    assert "load(path, data=...)" in gp.holdout(gp.load(tmp_path / "post.nc"), fresh).assumptions[0]
    knowing = gp.load(tmp_path / "post.nc", data=(X[:60], Y[:60]))
    assert gp.holdout(knowing, fresh).guaranteed and not gp.holdout(knowing, half_seen).guaranteed


def test_only_our_own_files_are_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X, columns=list("abc")).assign(y=Y)
    for name in ("rows.csv", "other.csv"):
        table.to_csv(name, index=False)
    table.to_xarray().to_netcdf("other.nc", engine="h5netcdf")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    sweep = "sweep rows.csv --target y --lam 0.5 --chains 2 --particles 16 --quiet --out"
    predict = "predict sweep.nc rows.csv --training-data rows.csv --out"
    for command in (f"{sweep} sweep.nc", f"{predict} answers.csv") * 2:
        assert main(command.split()) == 0
    for name in ("other.csv", "other.nc"):
        with pytest.raises(ValueError, match="not a result saved by gibbspost"):
            gp.load("sweep.nc").save(name)
        for command in (sweep, predict, "compare rows.csv --target y --out"):
            assert main([*command.split(), name]) == 2
    assert all(path.read_bytes() == contents for path, contents in before.items())


def test_a_sweeps_smoothing_widths_are_sealed(tmp_path):
    """HMC smooths each row's step over the spread of that row's score, so every rung measures every row."""
    sweep = gp.sweep((X, Y), [0.2], model=gp.MLP((4,)), **RUN)
    path = tmp_path / "sweep.nc"
    widths = sweep._record.plan.tunings["width"]
    assert len(np.unique(widths[-1])) >= M
    sweep.save(path)
    with h5py.File(path) as file:
        stored = [variable[()].tobytes() for variable in file["gibbspost"].values()]
    assert not any(widths[-1].tobytes() in contents for contents in stored)

    gp.load(path).save(path)
    loaded = gp.load(path, data=(X, Y))
    np.testing.assert_array_equal(loaded._record.plan.tunings["width"], widths, strict=True)
    np.testing.assert_array_equal(
        loaded.particles(0.2).predict_proba(X), sweep.particles(0.2).predict_proba(X)
    )
