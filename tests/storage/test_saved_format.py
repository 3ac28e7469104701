"""The format is kept for good, and a file that is not in it gets a clear error."""

import json
import os
import pickle
import shutil
from dataclasses import fields
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import gibbspost as gp
from gibbspost.storage import codec
from gibbspost.storage.format import CLASSES
from tests.fixtures.make_saved_files import training_table

DATA = Path(__file__).parents[1] / "fixtures"
VOTERS = gp.Voters([lambda X: np.sign(X[:, 0]), lambda X: np.sign(X[:, 1])])

# Files that users hold have these names, so none may go.
FIELDS = {
    "posterior": "lam draws risk chain_log_z _setup _sampling _evidence _calibration",
    "sweep": "lams _setup _training _path _plan _starts _seed _chains",
    "selection": "weights posteriors lam beta _prior_weights _log_z _global_terms _local_terms",
    "sampling": "sampler statistics thinning scale_free mixing_lam exact_weights",
    "calibration": "level coverage bootstraps failure",
    "evidence": "risk kl joint_error disagreement runs clipped nans",
    "setup": "predictor loss schema terms model m delta baseline notes quantiles target_quantiles",
    "training": "X y certified",
    "terms": "m faults assumptions choices provenance seen",
    "seen_rows": "marks chance total",
    "counts": "sizes risks joint_errors confusion",
    "pick": "place evidence choices",
    "choice": "name share others",
    "path": "rungs log_z log_weights energy certified_risk test_risk exact least_ess clipped nans",
    "plan": "lams moves thinning tunings mixing_lam resample_below",
    "seed": "entropy path",
    "schema": "names source_columns from_table classes target drop notes columns",
    "column": "name kind fill levels exact coded",
    "loss": "fn task value_range steer _tau",
    "model": "prior predict",
    "voters": "classifiers",
    "stand_in": "name keyword answers",
    "linear_predictor": "features basis mean scale target kernel_mean",
    "network_predictor": "scaling widths target",
    "voters_predictor": "model classes",
    "kernel_mean": "features weights",
    "scaling": "center scale clip",
    "kernel_function": "kind gamma offset scaling",
    "linear_features": "columns scaling intercept names",
    "stump_features": "thresholds active names",
    "gram_features": "kernel rows projection",
    "fourier_features": "scaling frequencies",
    "user_predictor": "model shapes",
}


@pytest.mark.parametrize("tag", FIELDS)
def test_a_stored_name_stays(tag):
    assert set(FIELDS[tag].split()) <= set(CLASSES[tag].names())


@pytest.mark.parametrize("tag", CLASSES)
def test_every_field_of_a_stored_class_is_stored(tag):
    stored, cls = CLASSES[tag], CLASSES[tag].resolve()
    assert f"{cls.__module__}:{cls.__name__}" == f"gibbspost.{stored.home}"
    assert sorted([*stored.names().values(), *stored.unsaved.split()]) == sorted(
        field.name for field in fields(cls)
    )


@pytest.mark.parametrize("kind", ["posterior", "sweep", "selection"])
@pytest.mark.parametrize("writer", ["format1_python311", "format1_python313", "format2_python311"])
def test_a_file_from_either_python_loads(writer, kind):
    expected = json.loads((DATA / f"{writer}.json").read_text())
    result = gp.load(DATA / f"{writer}_{kind}.nc", model=[None, VOTERS] if kind == "selection" else None)
    found, certificate = result.certificate().to_dict(), expected[kind]["certificate"]
    for name in ("bound", "risk", "kl", "penalty", "ledger"):
        assert found[name] == pytest.approx(certificate[name], rel=1e-9)
    for name in ("m", "guaranteed", "data_hash", "version"):
        assert found[name] == certificate[name]
    values = result.log_z if kind == "sweep" else result.predict_proba(pd.DataFrame(expected["rows"]))
    np.testing.assert_allclose(values, expected[kind]["values"], rtol=1e-9)


@pytest.mark.parametrize("kind", ["posterior", "selection"])
def test_a_kept_draw_keeps_its_answers_and_its_bound_on_one_class(kind):
    expected = json.loads((DATA / "format2_python311.json").read_text())
    result = gp.load(
        DATA / f"format2_python311_{kind}.nc", model=[None, VOTERS] if kind == "selection" else None
    )
    assert result.predict_draw(pd.DataFrame(expected["rows"])).tolist() == expected[kind]["draw"]
    assert result.certificate(of="draw", given="yes").bound == pytest.approx(expected[kind]["draw_on_yes"])
    assert gp.verify(result, training_table()).bound == pytest.approx(expected[kind]["certificate"]["bound"])


@pytest.mark.parametrize("writer", ["format1_python311", "format1_python313", "format2_python311"])
def test_a_kept_sweep_can_still_be_continued(writer):
    post = gp.load(DATA / f"{writer}_sweep.nc").posterior(0.2, draws=50)
    assert post.draws["w"].shape == (2, 50, 3)
    assert post.draws["w"].std(axis=1).min() > 0


@pytest.fixture
def file(tmp_path):
    return Path(shutil.copyfile(DATA / "format1_python311_posterior.nc", tmp_path / "result.nc"))


@pytest.mark.parametrize("share", [0, 0.0002, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(file, share):
    os.truncate(file, int(share * file.stat().st_size))
    with pytest.raises(ValueError, match=r"result\.nc: the file is truncated"):
        gp.load(file)


@pytest.mark.parametrize("contents", [b"a,b\n1,2\n", pickle.dumps({"lam": 1}), b"PK\x03\x04" + bytes(40)])
def test_a_file_of_another_kind_is_refused(file, contents):
    file.write_bytes(contents)
    with pytest.raises(ValueError, match="not a result saved by gibbspost"):
        gp.load(file)


def test_another_programs_netcdf_is_refused(file):
    pd.DataFrame({"x": [1.0]}).to_xarray().to_netcdf(file, engine="h5netcdf")
    with pytest.raises(ValueError, match="not a result saved by gibbspost, though it is a netCDF"):
        gp.load(file)


def test_a_newer_format_is_refused(file):
    with h5py.File(file, "r+") as stored:
        stored.attrs["gibbspost_format"] = 4
    with pytest.raises(ValueError, match=r"format version 4.*upgrade"):
        gp.load(file)


@pytest.mark.parametrize("change", ["draw", "array", "number", "class"])
def test_a_changed_file_gives_no_certificate(file, change):
    with h5py.File(file, "r+") as stored:
        attributes = stored["gibbspost"].attrs
        if change == "draw":
            stored["posterior/w"][0, 0, 0] += 1e-9
        elif change == "array":
            stored["gibbspost/float64"][0] += 1e-9
        else:
            old, new = (
                ('"m":', '"m":1') if change == "number" else ('"class":"scaling"', '"class":"pathlib.Path"')
            )
            attributes["structure"] = attributes["structure"].replace(old, new)
    with pytest.raises(ValueError, match="changed after it was saved"):
        gp.load(file)


def test_only_listed_classes_are_built_or_stored():
    with pytest.raises(KeyError):
        codec.Decoder(None, None).decode({"class": "pathlib.Path", "fields": {}})
    with pytest.raises(TypeError, match="no place for a function"):
        codec.Encoder({}, lambda value: value).encode(lambda: None)


def test_bad_paths_are_named(file, tmp_path):
    with pytest.raises(ValueError, match=r"absent\.nc: No such file"):
        gp.load(tmp_path / "absent.nc")
    os.mkfifo(tmp_path / "pipe")
    for path, message in {"no/such.nc": "No such file", ".": "folder", "pipe": "not a regular file"}.items():
        with pytest.raises(ValueError, match=f"cannot write.*{message}"):
            gp.load(file).save(tmp_path / path)
