import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.io import arff

from gibbspost.data import as_pandas, prepare, read, read_unencoded

pytestmark = pytest.mark.filterwarnings("error")

M = 40
FRAME = pd.DataFrame(
    {
        "size ": np.where(np.arange(M) == 3, np.nan, np.arange(M) / 4),
        "colour": np.resize(["red", "blue", "blue"], M),
        "gene": pd.Categorical(np.resize(["Aa", "aa"], M)),
        "flag": np.arange(M) % 3 == 0,
        "day": pd.date_range("2024-01-01", periods=M),
        "y": np.resize(["no", "yes"], M),
    }
)
LIBRARIES = {
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "Arrow table": pa.Table.from_pandas,
    "Arrow batch": pa.RecordBatch.from_pandas,
    "Arrow-backed": lambda frame: pa.Table.from_pandas(frame).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_any_frame_is_read_as_pandas_would_be_and_matched_by_name(library):
    convert = LIBRARIES[library]
    expected = prepare(read(FRAME, target="y"))
    for data in (read(convert(FRAME), target="y"), read((convert(FRAME.drop(columns="y")), FRAME.y))):
        found = prepare(data)
        assert found.schema.columns == expected.schema.columns
        np.testing.assert_array_equal(found.X, expected.X)
    backwards = convert(FRAME.iloc[:, ::-1])
    np.testing.assert_array_equal(expected.schema.encode(backwards), expected.X)
    np.testing.assert_array_equal(read(backwards, like=expected.schema).y, expected.y)
    assert list(as_pandas(backwards).columns) == list(FRAME.columns[::-1])


@pytest.mark.parametrize("library", LIBRARIES)
def test_labels_are_cleaned_in_any_frame(library):
    frame = LIBRARIES[library](FRAME.assign(y=np.resize(["yes", "no", "Yes", "no ", "yes"], M)))
    with pytest.warns(UserWarning, match="read as one class"):
        assert read(frame, target="y").classes.tolist() == ["no", "yes"]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_unencoded_rows_keep_their_library_and_their_names(convert):
    rows = read_unencoded(convert(FRAME), target="Y", drop="gene", classes=np.array(["NO", "YES"]))
    assert type(rows.X) is type(convert(FRAME))
    assert list(as_pandas(rows.X).columns) == ["size ", "colour", "flag", "day"]
    assert list(rows.table.columns) == ["size", "colour", "flag", "day"]
    assert rows.y.tolist() == ["NO", "YES"] * 20


def test_unencoded_rows_may_be_anything_with_a_length():
    texts = ["good film", "bad film"]
    assert read_unencoded((texts, [1, 1])).X is texts
    with pytest.raises(ValueError, match="2 rows but y has 1"):
        read_unencoded((texts, [1]))


def test_a_named_parquet_index_is_a_column_and_a_row_count_is_not(tmp_path):
    path = tmp_path / "t.parquet"
    frame = FRAME[["size ", "colour", "y"]]
    for stored in (
        frame.set_index("size "),
        frame.set_index(["size ", "colour"]),
        frame.set_index("colour", drop=False),
        frame.rename_axis("row"),
        frame.set_axis(np.arange(M) ** 2),
    ):
        stored.to_parquet(path)
        assert read(path, target="y").fingerprint == read(frame, target="y").fingerprint


def test_the_call_that_is_named_for_arff_files_works():
    text = "@relation r\n@attribute a real\n@attribute c {p,q}\n@attribute y {no,yes}\n@data\n"
    frame = pd.DataFrame(arff.loadarff(io.StringIO(text + "1,p,no\n2,q,yes\n" * 10))[0])
    schema = prepare(read(frame, target="y")).schema
    assert (schema.names, schema.classes.tolist()) == (("a", "c=p", "c=q"), ["no", "yes"])
