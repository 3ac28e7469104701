"""Labels and levels stay as written, and what may be a slip is pointed out."""

import warnings

import numpy as np
import pandas as pd
import pytest

import gibbspost as gp
from gibbspost.data import Column, Schema, prepare, read

pytestmark = pytest.mark.filterwarnings("error")

M = 60


def table(**columns):
    columns = {"a": np.arange(M) / 4, "y": ["no", "yes"]} | columns
    return pd.DataFrame({name: np.resize(values, M) for name, values in columns.items()})


@pytest.fixture
def saved(tmp_path):
    def write(frame, index=False):
        frame.to_csv(tmp_path / "t.csv", index=index)
        return tmp_path / "t.csv"

    return write


@pytest.mark.parametrize(
    "classes",
    [["10%", "20%"], ["$5", "free"], ["007", "010"], ["01/02/2024", "03/04/2024"], ["250.1", "250.10"]],
)
def test_labels_in_a_file_stay_as_written(saved, classes):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*kept apart")
        schema = prepare(read(saved(table(y=classes)), target="y")).schema
    assert schema.classes.tolist() == classes
    assert read(saved(table(y=classes[1:])), like=schema).y.tolist() == [1] * M


@pytest.mark.parametrize(
    ("written", "classes"),
    [
        (["-1", "+1"], [-1, 1]),
        (["0", "1", "1.0"], [0, 1]),
        (["0,5", "1,5"], [0.5, 1.5]),
        (["FALSE", "true"], [0, 1]),
    ],
)
def test_simple_numbers_are_numeric_labels(saved, written, classes):
    assert read(saved(table(y=written)), target="y").classes.tolist() == classes


@pytest.mark.parametrize("through_file", [False, True])
def test_levels_stay_as_written(saved, through_file):
    form = saved if through_file else pd.DataFrame
    codes = ["007", "10%", "250.1", "250.10", "E800", "V57"]
    with pytest.warns(UserWarning, match="'250.1' and '250.10' are kept apart"):
        schema = prepare(read(form(table(code=codes)), target="y"), reserve=0).schema
    assert sorted(schema.columns[1].levels) == [code.lower() for code in codes]
    for code in codes:  # alone in a file, most would be read as numbers
        row = schema.encode(form(table(code=[code])[:1]))[0]
        assert row[1:].tolist() == [name == f"code={code.lower()}" for name in schema.names[1:]]


def test_a_level_or_class_in_another_spelling_is_found_by_its_value(saved):
    """Version 1 of the saved format holds levels that were rewritten, as these are."""
    column = Column("c", "text", levels=("0.1", "1.5", "2024-01-31t00:00:00", "7", "x"))
    schema = Schema(column.features, ("c",) * 5, True, np.array([0.1, 0.2]), "y", columns=(column,))
    path = saved(table(c=["10%", "1,5", "31/01/2024", "007", "x"], y=["10%", "20%"])[:5])
    with pytest.warns(UserWarning, match="'10%' is read as '0.1'.* 3 more"):
        np.testing.assert_array_equal(schema.encode(path), np.eye(5))
    assert read(path, like=schema).y.tolist() == [0, 1, 0, 1, 0]


@pytest.mark.parametrize("twin", ["sick.", "Sick;", "'sick'", "ｓｉｃｋ"])
def test_near_twins_get_a_warning(twin):
    words = ["sick", "well"] * 29 + [twin, "well"]
    with pytest.warns(UserWarning, match="the target.* kept apart"):
        assert len(read(table(y=words), target="y").classes) == 3
    with pytest.warns(UserWarning, match="column 'state'.* kept apart"):
        prepare(read(table(state=words), target="y"))


def test_signs_make_no_twins():
    assert len(read(table(y=["A", "A+", "A-", "<5", ">5", "5"]), target="y").classes) == 6


@pytest.mark.parametrize("name", ["a", "sex"])
def test_a_column_that_is_empty_in_new_rows_is_reported(name):
    frame = table(sex=["male", "female", "female"])
    schema = prepare(read(frame, target="y")).schema
    with pytest.warns(UserWarning, match=f"'{name}' is empty in all"):
        schema.encode(frame.assign(**{name: None}))
    schema.encode(frame.assign(**{name: frame[name].where(frame.index > 0)}))


@pytest.mark.usefixtures("split_by_place")
def test_a_level_that_only_the_reserve_missed_is_no_news():
    frame = table(town=["Ayr", "Ely"])
    frame.loc[prepare(read(frame, target="y")).split.certified_rows[0], "town"] = "Rye"
    voters = gp.Voters([lambda X: np.where(X[:, 0] > 7, "yes", "no")])
    post = gp.sample(frame, 1.0, target="y", model=voters)
    assert len(post.predict(frame)) == M
    with pytest.warns(UserWarning, match=r"50.0% of rows.*zeros: 'hay'\."):
        post.predict(table(town=["Rye", "Hay"]))
