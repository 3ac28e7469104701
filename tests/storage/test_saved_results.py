"""A loaded result is the saved one, bit for bit."""

import json
import subprocess
import sys
import warnings
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import gibbspost as gp
from gibbspost.api.problem import make_problem, read_for, split_for
from gibbspost.models.losses.loss import check_loss
from gibbspost.records.posterior import Calibration
from gibbspost.storage import codec
from tests.editing import edited

ROOT = Path(__file__).parents[2]
SMALL = {"chains": 2, "particles": 32, "progress": False}
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.standard_normal((48, 2)), columns=["cost/$ in $k", "重\0さ"])
TABLE["label"] = np.where(TABLE.iloc[:, 0] + 0.3 * RNG.standard_normal(48) > 0, "да/yes", "=no")


def assert_same(first, second):
    assert type(first) is type(second)
    if hasattr(first, "_record"):
        assert_same(first._record, second._record)
    elif is_dataclass(first):
        for field in fields(first):
            ours = getattr(first, field.name)
            theirs = getattr(second, field.name)
            if field.name == "provenance":
                ours = {"version": gp.__version__, **ours}
            assert_same(ours, theirs)
    elif isinstance(first, dict):
        assert_same(list(first.items()), list(second.items()))
    elif isinstance(first, list | tuple):
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    elif isinstance(first, np.ndarray):
        np.testing.assert_array_equal(first, second, strict=True)
    else:
        assert repr(first) == repr(second)


def reloaded(result, folder):
    result.save(folder / "result.nc", include_rows=True)
    return gp.load(folder / "result.nc")


def open_in_arviz(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        import arviz

    return arviz.from_netcdf(path)


@pytest.fixture(scope="module")
def post():
    return gp.sample(TABLE, 1.0, target="label", draws=50, **SMALL)


@pytest.fixture(scope="module")
def swept():
    return gp.sweep(TABLE, [1.0, 0.0, 0.3], target="label", test=TABLE[:10], **SMALL)


@pytest.fixture(scope="module")
def selection():
    models = [gp.Linear(prior_scale=2), gp.Linear()]
    return gp.select(TABLE, models, weights=[1, 9], lam=0.5, delta=0.01, target="label", draws=50, **SMALL)


@pytest.mark.parametrize("kind", ["post", "swept", "selection"])
def test_everything_survives_and_can_be_saved_again(kind, request, tmp_path):
    result = request.getfixturevalue(kind)
    loaded = reloaded(reloaded(result, tmp_path), tmp_path)
    assert_same(result, loaded)
    assert repr(loaded) == repr(result)
    for options in ({}, {"of": "vote"}, {"method": "catoni", "delta": 0.001}):
        assert loaded.certificate(**options).to_dict() == result.certificate(**options).to_dict()
    paying = loaded.posteriors[0] if kind == "selection" else loaded
    assert paying.certificate().penalty == pytest.approx(
        np.log({"post": 1, "swept": 3, "selection": 10}[kind])
    )
    if kind != "swept":
        np.testing.assert_array_equal(loaded.predict_proba(TABLE), result.predict_proba(TABLE))
        np.testing.assert_array_equal(
            loaded.predict_gibbs(TABLE, seed=1), result.predict_gibbs(TABLE, seed=1)
        )
        assert loaded.evaluate(TABLE) == result.evaluate(TABLE)
    assert [file.name for file in tmp_path.iterdir()] == ["result.nc"]


def test_a_loaded_sweep_continues_to_the_same_draws(swept, tmp_path):
    first, second = (each.posterior(0.3, draws=50) for each in (swept, reloaded(swept, tmp_path)))
    np.testing.assert_array_equal(first.draws["w"], second.draws["w"])
    assert second.certificate().to_dict() == first.certificate().to_dict()
    assert second.certificate().penalty == pytest.approx(np.log(3))


def test_a_fault_and_the_version_that_made_the_draws_survive(post, tmp_path, monkeypatch):
    faulty = edited(
        post, setup=replace(post._record.setup, terms=post._record.setup.terms.failing("A leak."))
    )
    faulty.save(tmp_path / "old.nc")
    for module in ("certificates.terms", "storage.netcdf"):
        monkeypatch.setattr(f"gibbspost.{module}.__version__", "99")
    certificate = reloaded(gp.load(tmp_path / "old.nc"), tmp_path).certificate()
    assert not certificate.guaranteed
    assert certificate.to_dict()["version"] == gp.__version__


@pytest.mark.parametrize(
    ("model", "loss", "y"),
    [
        (gp.Linear(), "zero_one", np.arange(48) % 3),
        (gp.Linear(), gp.Loss.quantile(0.3, value_range=(0, 2)), np.linspace(0, 1, 48)),
        (gp.Kernel(), "probit", np.arange(48) % 2 == 0),
        (gp.Kernel(features=8), "hinge", np.arange(48) % 2 - 0.5),
        (gp.LearnedPrior(gp.Kernel()), "zero_one", (np.arange(48) % 2).astype(np.uint8)),
        (gp.Stumps(2), "zero_one", np.array(["b", "a"] * 24)),
        (gp.MLP([3, 2]), "logistic", np.arange(48) % 3),
    ],
    ids=["multiclass", "quantile", "kernel", "fourier", "learned", "stumps", "mlp"],
)
def test_every_built_in_model_predicts_as_before(post, model, loss, y, tmp_path):
    """Prior draws stand in for a run here, which would compile the sampler for each model."""
    X = pd.DataFrame({"x": TABLE.iloc[:, 0], "colour": pd.Categorical(["red", "Red", None] * 16)})
    loss = check_loss(loss)
    problem = make_problem(model, loss, split_for(model, read_for(loss, (X, y), None, ()), None, 0), 0)
    named = problem.setup.predictor.draws(RNG.standard_normal((100, problem.target.dim)), RNG)
    draws = {name: np.stack(np.split(values, 2)) for name, values in named.items()}
    result = edited(post, draws=draws, setup=problem.setup, calibration=Calibration(0.9, 0.88, 20))
    loaded = reloaded(result, tmp_path)
    assert_same(result, loaded)
    np.testing.assert_array_equal(loaded.scores(X), result.scores(X), strict=True)
    np.testing.assert_array_equal(loaded.predict(X), result.predict(X), strict=True)


def test_any_site_name_and_dtype_survive(post, tmp_path):
    names = ["layer/w", "layer.w", "chain", "draw", "$σ$", ".", "..", "a\0b", "v", "v_dim_0"]
    kinds = [np.float64, np.float32, bool, np.int32, np.uint8] * 2
    values = 3 * RNG.random((2, 50, 2))
    draws = {name: (values + i).astype(kind) for i, (name, kind) in enumerate(zip(names, kinds, strict=True))}
    draws["odd"] = np.resize([np.nan, np.inf, -np.inf, -0.0], (2, 50))
    network = make_problem(
        gp.MLP(2),
        gp.Loss("zero_one"),
        split_for(gp.MLP(2), read_for(post._record.setup.loss, TABLE, "label", ()), None, 0),
        0,
    )
    result = edited(post, draws=draws, setup=network.setup)
    assert_same(result, reloaded(result, tmp_path))
    assert len(open_in_arviz(tmp_path / "result.nc").posterior.data_vars) == len(draws)


def test_the_codec_keeps_types_through_strict_json():
    table = np.arange(6.0).reshape(2, 3)
    value = {
        1: (np.nan, -np.inf, -0.0, 2**70, True, None, "\ud800\0", [(), []]),
        ("a", 2): {"tuple": 1, "class": "posterior", "same": 0},
        "scalars": [np.float32(0.1), np.float64("nan"), np.bool_(True), np.int16(3), np.str_("x")],
        "arrays": [table, table.T, table, table[:, ::2], np.array(2), np.zeros((0, 3)), np.array(["é", ""])],
        "small": [np.array([True, False]), np.array([0.1], np.float16), np.array([1], ">i4")],
    }
    encoder = codec.Encoder({}, lambda each: each)
    text = json.dumps(encoder.encode(value), allow_nan=False)
    variables = encoder.variables()
    decoder = codec.Decoder(
        lambda name, start, count: variables[name.split("/")[1]][start : start + count], None
    )
    decoded = decoder.decode(json.loads(text))
    assert_same(value, decoded)
    assert decoded["arrays"][1].flags.f_contiguous
    assert decoder.digest.digest() == encoder.digest.digest()


def test_arviz_opens_each_kind(post, swept, selection, tmp_path):
    for name, result in {"post": post, "swept": swept, "selection": selection}.items():
        result.save(tmp_path / name)
    opened = open_in_arviz(tmp_path / "post")
    np.testing.assert_array_equal(opened.posterior["w"], post.draws["w"])
    assert opened.posterior["feature"].values.tolist() == ["cost/$ in $k", "重\\x00さ", "intercept"]
    assert "risk" in opened.sample_stats
    np.testing.assert_array_equal(open_in_arviz(tmp_path / "swept")["sweep"]["log_z"], swept.log_z)
    opened = open_in_arviz(tmp_path / "selection")
    assert opened.posterior.attrs["model_index"] == np.argmax(selection.weights) == 1
    np.testing.assert_array_equal(opened["posterior_0"]["w"], selection.posteriors[0].draws["w"])


def test_the_draws_are_stored_once_and_no_row_at_all(post, swept, selection, tmp_path):
    def count(result, value):
        result.save(tmp_path / "result.nc")
        return (tmp_path / "result.nc").read_bytes().count(np.float64(value).tobytes())

    assert count(post, post.draws["w"][1, 7, 0]) == 1
    assert [count(each, TABLE.iloc[5, 0]) for each in (post, selection, swept)] == [0, 0, 0]


def test_another_process_predicts_without_jax(post, swept, tmp_path):
    post.save(tmp_path / "post.nc")
    swept.save(tmp_path / "swept.nc")
    script = (
        "import sys, gibbspost as gp; post = gp.load(sys.argv[1]); post.certificate(); "
        "gp.load(sys.argv[2]).bound; "
        "print(post.predict_proba([[0.1, 0.2]])[0, 1], 'jax' in sys.modules)"
    )
    command = [sys.executable, "-c", script, tmp_path / "post.nc", tmp_path / "swept.nc"]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert printed.split() == [str(post.predict_proba([[0.1, 0.2]])[0, 1]), "False"]


def test_killing_a_save_leaves_the_older_file_whole(post, swept, tmp_path):
    post.save(tmp_path / "old.nc", include_rows=True)
    swept.save(tmp_path / "new.nc")
    script = (
        "import os, signal, sys, gibbspost as gp; new = gp.load(sys.argv[1]); "
        "os.fsync = lambda *_: os.kill(os.getpid(), signal.SIGKILL); new.save(sys.argv[2])"
    )
    killed = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "new.nc", tmp_path / "old.nc"], cwd=ROOT
    )
    assert killed.returncode == -9
    assert list(tmp_path.glob(".*.part")), "the kill must land while the file is being written"
    assert_same(post, gp.load(tmp_path / "old.nc"))
    with h5py.File(tmp_path / "old.nc") as file:
        assert "sweep" not in file
