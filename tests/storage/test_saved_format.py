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
WRITERS = ["format1_python311", "format1_python313", "format2_python311", "format3_python311"]

# Files that users hold have these names, so none may go.
FIELDS = {
    "posterior": "lam draws risk chain_log_z _setup _sampling _evidence _calibration pick diagnosed",
    "sweep": "lams _setup _training _path _plan _starts _seed _chains",
    "selection": "weights posteriors lam beta _prior_weights _log_z _global_terms _local_terms picked",
    "sampling": "sampler statistics thinning scale_free mixing_lam exact_weights divergences missed "
    "log_z_variance route walkers doubt",
    "calibration": "level coverage bootstraps failure own_coverage chosen calibrated",
    "diagnostics": "rhat ess problems divergences route log_z_problems",
    "withheld": "shape sealed order",
    "setup": "predictor loss schema terms model m delta baseline notes quantiles target_quantiles rows "
    "weight certified_only set_aside",
    "training": "X y certified weights groups",
    "path": "rungs log_z log_weights energy certified_risk test_risk exact least_ess clipped nans",
    "evidence": "risk kl joint_error disagreement runs clipped nans counts",
    "counts": "sizes risks joint_errors confusion",
    "pick": "place evidence choices",
    "terms": "m faults assumptions choices provenance seen method prior_risks shares_events class_faults",
    "choice": "name share others",
    "stand_in": "name keyword answers",
    "plan": "lams samplers moves tunings work particle_count thinning mixing_lam resample_below step_sizes "
    "option levels bridge log_z_variance route walkers restarts doubt",
    "seed": "entropy path",
    "seen_rows": "marks chance total",
    "schema": "names source_columns from_table classes target drop notes columns groups sample_weight "
    "target_columns notations",
    "notation": "decimal thousands order unit",
    "column": "name kind fill levels exact coded missed",
    "loss": "fn task value_range steer _tau _costs _labels",
    "model": "prior predict",
    "voters": "classifiers",
    "linear_predictor": "features basis mean scale target kernel_mean prior_risks keeps_lengths",
    "network_predictor": "scaling widths target",
    "voters_predictor": "model classes readers",
    "frame_voters": "positions values dtypes unsteady",
    "user_predictor": "model shapes",
    "function_predictor": "function shapes observations revealing observed_hash arrays_hash arguments "
    "answers",
    "arguments": "values in_jax",
    "centred_network": "scaling widths target mean spread prior_risks",
    "blend": "standardized unscaled forest greedy recipe",
    "fourier_ridge": "kernel seed weights",
    "kernel_ridge": "kernel centres weights",
    "priced_mean": "mean costs",
    "trees": "scaling constant roots column threshold left right output value",
    "kernel_mean": "features weights",
    "scaling": "center scale clip",
    "kernel_function": "kind gamma offset scaling",
    "linear_features": "columns scaling intercept names",
    "stump_features": "thresholds active names",
    "gram_features": "kernel rows projection",
    "fourier_features": "scaling frequencies",
}


@pytest.mark.parametrize("tag", FIELDS)
def test_a_stored_name_stays(tag):
    assert set(FIELDS[tag].split()) <= set(CLASSES[tag].names())


@pytest.mark.parametrize("tag", CLASSES)
def test_every_field_of_a_stored_class_is_stored(tag):
    stored = CLASSES[tag]
    cls = CLASSES[tag].resolve()
    assert f"{cls.__module__}:{cls.__name__}" == f"gibbspost.{stored.home}"
    assert sorted([*stored.names().values(), *stored.unsaved.split()]) == sorted(
        field.name for field in fields(cls)
    )


@pytest.mark.parametrize("kind", ["posterior", "sweep", "selection"])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_of_any_format_and_python_loads(writer, kind):
    expected = json.loads((DATA / f"{writer}.json").read_text())
    result = gp.load(DATA / f"{writer}_{kind}.nc", model=[None, VOTERS] if kind == "selection" else None)
    found = result.certificate().to_dict()
    certificate = expected[kind]["certificate"]
    for name in ("bound", "risk", "kl", "penalty", "ledger"):
        assert found[name] == pytest.approx(certificate[name], rel=1e-9)
    for name in ("m", "guaranteed", "data_hash", "version"):
        assert found[name] == certificate[name]
    values = result.log_z if kind == "sweep" else result.predict_proba(pd.DataFrame(expected["rows"]))
    np.testing.assert_allclose(values, expected[kind]["values"], rtol=1e-9)


@pytest.mark.parametrize("kind", ["posterior", "selection"])
@pytest.mark.parametrize("writer", WRITERS[2:])
def test_a_kept_draw_keeps_its_answers_and_its_bound_on_one_class(writer, kind):
    expected = json.loads((DATA / f"{writer}.json").read_text())
    result = gp.load(DATA / f"{writer}_{kind}.nc", model=[None, VOTERS] if kind == "selection" else None)
    assert result.predict_draw(pd.DataFrame(expected["rows"])).tolist() == expected[kind]["draw"]
    assert result.certificate(of="draw", given="yes").bound == pytest.approx(expected[kind]["draw_on_yes"])
    assert gp.verify(result, training_table()).bound == pytest.approx(expected[kind]["certificate"]["bound"])


@pytest.mark.parametrize("writer", WRITERS)
def test_a_kept_sweep_can_still_be_continued(writer):
    data = training_table() if writer in WRITERS[3:] else None  # From format 3 on, a file holds no rows.
    post = gp.load(DATA / f"{writer}_sweep.nc", data=data).posterior(0.2, draws=50)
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
