"""New rows are read as the training file wrote them, or refused, and codes never pass through a float."""

import os
import subprocess
import sys
import warnings
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import gibbspost as gp
from gibbspost.cli.classes import class_named
from gibbspost.data import prepare, read

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 24
GERMAN = ["51.257,30", "950,25", "4.100,75"]
DAY_FIRST = ["31/01/1970", "01/02/1970", "15/03/1970"]


@pytest.fixture
def write(tmp_path):
    def to_file(name, sep=",", **columns):
        pd.DataFrame(columns).to_csv(tmp_path / name, sep=sep, index=False)
        return tmp_path / name

    return to_file


@pytest.fixture
def training(write):
    def to_file(sep=",", **columns):
        columns = {"y": ["no", "yes"]} | columns
        return write("train.csv", sep, **{name: np.resize(own, ROWS) for name, own in columns.items()})

    return to_file


def schema_of(path, **options):
    return prepare(read(path, target="y", **options)).schema


@pytest.mark.parametrize("sep", [",", ";", "\t"])
@pytest.mark.parametrize(
    ("trained", "new", "ignored", "value"),
    [
        (GERMAN, "70.000", "1", 70_000),
        (GERMAN, "70.000", "1.5", 70_000),
        (GERMAN, "1,250", "1.5", 1.25),
        (GERMAN, "1234.5", "1", 1234.5),
        (["1,234.5", "2.25", "7.5"], "70,000", "0,5", 70_000),
        (["1.5", "2.25", "7.5"], "1.250", "0,5", 1.25),
        (DAY_FIRST, "10/02/1970", "12/31/2024", 40),
        (DAY_FIRST, "1970-02-10", "1", 40),
        (["01/31/1970", "02/01/1970", "03/15/1970"], "02/10/1970", "31/12/2024", 40),
        (["30%", "45%", "70%"], "25%", "1", 0.25),
        (["30%", "45%", "70%"], "0", "1", 0),
        (["$30", "$45", "$70"], "25", "1", 25),
        (["$30", "$45", "$70"], "USD 25", "1", 25),
    ],
)
def test_new_rows_are_read_by_the_training_notation(training, write, sep, trained, new, ignored, value):
    schema = schema_of(training(sep, a=trained))
    assert schema.encode(write("new.csv", sep, A=[new], extra=[ignored])).tolist() == [[value]]
    assert schema.encode(pd.DataFrame({"a": [new]})).tolist() == [[value]]
    labelled = read(write("test.csv", sep, a=[new], extra=[ignored], y=["no"]), like=schema)
    assert schema.encode(labelled.table).tolist() == [[value]]


@pytest.mark.parametrize(
    ("trained", "new", "message"),
    [
        ({"a": ["30%", "45%", "70%"]}, {"a": "30"}, "'30' in line 2, but the training file had %"),
        ({"a": ["30", "45", "70"]}, {"a": "30%"}, "the training file had no unit"),
        ({"a": ["$30", "$45", "$70"]}, {"a": "€30"}, r"the training file had \$"),
        ({"a": ["0,5", "1,5", "9,5"]}, {"a": "1.250"}, "ambiguous"),
        ({"a": ["0.5", "1.5", "9.5"]}, {"a": "1,250"}, "ambiguous"),
        ({"a": ["5", "950", "70"], "b": GERMAN}, {"a": "1.250", "b": "2"}, "ambiguous"),
        ({"a": GERMAN, "b": GERMAN}, {"a": "1.250", "b": "0.5"}, "ambiguous"),
        ({"a": DAY_FIRST, "b": DAY_FIRST}, {"a": "02/10/1970", "b": "12/31/1970"}, "ambiguous"),
        ({"a": ["1970-01-31", "1970-02-01"]}, {"a": "02/10/1970", "extra": "12/31/1970"}, "ambiguous"),
    ],
)
def test_new_rows_that_may_be_written_otherwise_are_refused(training, write, trained, new, message):
    schema = schema_of(training("\t", **trained))
    with pytest.raises(ValueError, match=message):
        schema.encode(write("new.csv", "\t", id=[1], **{name: [text] for name, text in new.items()}))


def test_a_file_in_another_notation_is_read_where_it_shows_that(training, write):
    schema = schema_of(training(a=[0.5, 1.5, 9.5], b=[0.5, 2.5]))
    assert schema.encode(write("new.csv", ";", a=["1,250"], b=["0,5"])).tolist() == [[1.25, 0.5]]


def test_numbers_in_frames_and_workbooks_have_no_notation(training, tmp_path):
    schema = schema_of(training(";", a=GERMAN, b=["30%", "45%"]))
    frame = pd.DataFrame({"a": [1.234], "b": [0.3]})
    frame.to_excel(tmp_path / "new.xlsx", index=False)
    assert schema.encode(frame).tolist() == schema.encode(tmp_path / "new.xlsx").tolist() == [[1.234, 0.3]]


def test_a_result_without_a_notation_lets_the_new_file_speak(training, write):
    schema = replace(schema_of(training(a=GERMAN)), notations=None)
    assert schema.encode(write("new.csv", a=["70.000"], id=[1])).tolist() == [[70]]
    assert schema.encode(write("new.csv", a=["70.000"], extra=["0,5"])).tolist() == [[70_000]]


def test_the_notation_is_saved_and_reaches_evaluate_and_holdout(write, tmp_path):
    x = np.random.default_rng(0).normal(size=120)
    incomes = [f"{50_000 + 10_000 * value:,.2f}".translate(str.maketrans(",.", ".,")) for value in x]
    path = write("train.csv", income=incomes, y=np.where(x > 0, "high", "low"))
    gp.sample(path, 0.3, target="y", draws=20, particles=8, progress=False).save(tmp_path / "post.nc")
    post = gp.load(tmp_path / "post.nc")
    new = write("new.csv", income=["30.000", "70.000", "20.000", "80.000"], y=["low", "high"] * 2)
    assert post.predict(new).tolist() == ["low", "high"] * 2
    plain = pd.DataFrame({"income": [30e3, 70e3, 20e3, 80e3], "y": ["low", "high"] * 2})
    assert gp.holdout(post, new, target="y").bound == gp.holdout(post, plain, target="y").bound
    assert post.evaluate(new) == post.evaluate(plain)


def test_the_notation_of_a_regression_target_is_kept(training, write):
    schema = schema_of(training(a=[1.5, 2.5], y=GERMAN), task="regression")
    assert read(write("test.csv", a=[1.5], y=["70.000"]), like=schema).y.tolist() == [70_000]


@pytest.mark.parametrize("first", [10**16, 9 * 10**17, 10**19, 10**24])
def test_long_classes_stay_apart(training, write, first):
    codes = [first, first + 1, first + 2]
    schema = schema_of(training(a=[1.5, 2.5], y=[str(code) for code in codes]))
    assert [int(label) for label in schema.classes] == codes
    assert read(write("test.csv", a=[1.5], y=[str(codes[1])]), like=schema).y.tolist() == [1]
    with pytest.raises(ValueError, match="Unknown label"):
        read(write("test.csv", a=[1.5], y=[str(first + 3)]), like=schema)
    assert len(read((np.ones((8, 1)), [-1, *codes] * 2)).classes) == 4
    assert int(class_named(f"{codes[1]}.0", schema.classes)) == codes[1]


def test_long_whole_numbers_in_a_frame_find_their_levels():
    codes = [10**18, 10**18 + 1]
    frame = pd.DataFrame({"a": pd.Categorical(codes * 12), "y": [0, 1] * 12})
    assert schema_of(frame).encode(pd.DataFrame({"a": codes})).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("codes", "groups"),
    [
        (["3.1", "3.10", "3.2"], [0, 1, 2]),
        (["007", "7", "8"], [0, 1, 2]),
        ([str(10**18 + i) for i in range(3)], [0, 1, 2]),
        ([str(10**22 + i) for i in range(3)], [0, 1, 2]),
        (["1", "1.0", "2"], [0, 0, 1]),
    ],
)
def test_groups_stay_as_written(training, codes, groups):
    path = training(a=[1.5, 2.5], visit=codes)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*kept apart")
        dataset = read(path, target="y", groups="visit")
        again = read(path, like=prepare(dataset, reserve=0).schema)
    assert dataset.groups.tolist() == again.groups.tolist() == groups * 8


@pytest.mark.parametrize(("code", "message"), [("NA", "missing in lines 4"), ("1.23457E+18", "rounded")])
def test_a_lost_group_is_refused(training, code, message):
    with pytest.raises(ValueError, match=message):
        read(training(a=[1.5, 2.5], visit=["1", "2", code]), target="y", groups="visit")


def test_decimals_are_numbers_in_targets_and_weights():
    values = [Decimal("0.5"), Decimal("1.25")] * 4
    X = np.arange(8.0)[:, None] ** 2
    frame = pd.DataFrame({"a": X[:, 0], "w": values, "y": values})
    for dataset in (
        read((X, values), task="regression", sample_weight=values),
        read((X, pd.Series(values)), task="columns", sample_weight=pd.Series(values)),
        read(frame, target="y", task="regression", sample_weight="w"),
    ):
        assert dataset.y.tolist() == dataset.weights.tolist() == [0.5, 1.25] * 4
    assert read((X, values), sample_weight=Decimal(2)).weights.tolist() == [2] * 8


def test_redirected_output_is_utf8_whatever_the_system_prefers(training):
    command = [sys.executable, "-m", "gibbspost", "sample", training(a=[1, 2]), "--target", "метка"]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert "'метка'" in done.stderr.decode()
    script = "from gibbspost import cli; cli.predict = lambda _: print('да'); cli.main(['predict', 'p', 'd'])"
    done = subprocess.run(
        [sys.executable, "-c", script], env={**os.environ, "PYTHONIOENCODING": "cp1252"}, capture_output=True
    )
    assert done.stdout.decode().strip() == "да"
