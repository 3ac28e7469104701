import warnings

import numpy as np
import pandas as pd
import pytest

from gibbspost.data import permutation, prepare, read

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("split_by_place")]

M = 100
FIT = permutation(M, 0)[:10]
CERTIFIED = permutation(M, 0)[10:]


def table(**extra):
    rng = np.random.default_rng(2)
    columns = {
        "size": rng.normal(size=M),
        "colour": rng.choice(["red", "blue"], M),
        "y": rng.choice(["no", "yes"], M),
    }
    return pd.DataFrame(columns | extra)


def fit(data, **options):
    return prepare(read(data, target="y", **options))


def with_cell(frame, name, row, value):
    frame = frame.astype({name: object})
    frame.loc[row, name] = value
    return frame


@pytest.mark.parametrize("through_file", [False, True])
def test_certified_rows_cannot_change_the_encoding(tmp_path, through_file):
    before = table(doors=np.arange(M) % 2 + 2, empty=np.nan, flag=np.arange(M) % 3 == 0, day="2024-03-01")
    before.loc[FIT[0], "size"] = np.nan
    after = before.astype(object)
    after.loc[CERTIFIED, ["size", "colour", "doors", "empty", "flag", "day"]] = [
        *(1e6, "green", "5+", "text", "?", "1999-01-01")
    ]
    if through_file:
        before.to_csv(tmp_path / "before.csv", index=False)
        after.to_csv(tmp_path / "after.csv", index=False)
        before = tmp_path / "before.csv"
        after = tmp_path / "after.csv"
    one = fit(before)
    with pytest.warns(UserWarning, match=r"'5\+'.*count as missing"):
        other = fit(after)
    assert one.schema.columns == other.schema.columns
    np.testing.assert_array_equal(one.X[FIT], other.X[FIT])
    assert one.fingerprint != other.fingerprint
    notes = " ".join(other.schema.notes)
    assert "90.0% of rows (90) have a level unseen" in notes
    assert "empty in the reserve rows: 'empty'" in notes


def test_a_row_is_encoded_alike_alone_and_among_others():
    times = np.resize(
        ["2024-01-01T12:00+05:00", "2024-01-02", "1500-01-01", "2024-01-01T00:00:00.123456789"], M
    )
    frame = table(when=times, mixed=np.resize(np.array([1, "a", True, 1.0, None, "b"], dtype=object), M))
    with warnings.catch_warnings(action="ignore"):  # of 1 beside 1.0, and of unseen levels
        prepared = fit(frame)
        alone = [prepared.schema.encode(frame.iloc[[i]].infer_objects())[0] for i in range(12)]
    np.testing.assert_array_equal(alone, prepared.X[:12])
    assert prepared.X[1, prepared.schema.names.index("when")] == 19724


def test_missing_numbers_take_the_reserves_median_and_unseen_levels_are_zero():
    frame = table()
    schema = fit(frame).schema
    assert schema.names == ("size", "colour=blue", "colour=red")
    assert schema.source_columns == ("size", "colour", "colour")
    new = pd.DataFrame({"extra": 1, " Colour": ["RED ", "pink"], "SIZE": ["n/a", "2.5"]})
    with pytest.warns(UserWarning, match=r"'colour', 50.0% of rows \(1\).*'pink'.*'blue', 'red'"):
        encoded = schema.encode(new)
    np.testing.assert_array_equal(encoded, [[frame["size"][FIT].median(), 0, 1], [2.5, 0, 0]])
    np.testing.assert_array_equal(schema.encode([[2.5, "blue"]]), [[2.5, 1, 0]])
    with pytest.raises(ValueError, match="no column 'colour'"):
        schema.encode(frame[["size"]])
    with pytest.raises(ValueError, match=r"3 columns, but .* 2 columns"):
        schema.encode(np.zeros((1, 3)))


@pytest.mark.parametrize("form", ["frame", "csv", "csv.gz", "parquet"])
def test_numeric_tables_equal_their_arrays_exactly(tmp_path, form):
    X = np.random.default_rng(3).normal(size=(M, 5)) * [1, 1e-30, 1e30, 0, 1]
    X[:, 4] = X[:, 0]
    y = np.arange(M) % 2
    data = pd.DataFrame(X, columns=list("abcde")).assign(y=y)
    if form != "frame":
        frame = data
        data = tmp_path / f"t.{form}"
        (frame.to_parquet if form == "parquet" else frame.to_csv)(data, index=False)
    from_table = fit(data)
    from_arrays = prepare(read((X, y)))
    np.testing.assert_array_equal(from_table.X, X)
    np.testing.assert_array_equal(from_table.split.fit_rows, from_arrays.split.fit_rows)
    np.testing.assert_array_equal(from_table.schema.encode(X), X)
    assert from_table.schema.classes.tolist() == [0, 1]


def test_a_model_fitted_on_arrays_takes_a_frame_by_position():
    X = np.arange(20.0).reshape(10, 2)
    schema = prepare(read((X, np.arange(10) % 2))).schema
    np.testing.assert_array_equal(schema.encode(pd.DataFrame(X, columns=["b", "a"])), X)
    with pytest.raises(ValueError, match=r"'b' has text or NaN in row 0"):
        schema.encode(pd.DataFrame({"a": [1], "b": [None]}))


@pytest.mark.parametrize("row", [FIT[3], CERTIFIED[3]])
@pytest.mark.parametrize("value", ["12..5", np.inf])
def test_a_bad_number_is_refused_wherever_it_falls(row, value):
    with pytest.raises(ValueError, match=rf"'size'.* row {row} "):
        fit(with_cell(table(), "size", row, value))


@pytest.mark.parametrize(("text", "kind"), [("{},5", "numbers"), ("{}/02/2024", "dates")])
def test_numbers_and_dates_held_as_text_are_not_taken_for_categories(text, kind):
    with pytest.raises(ValueError, match=f"'odd' seems to hold {kind}"):
        fit(table(odd=[text.format(i % 3 + 1) for i in range(M)]))


def test_the_category_dtype_keeps_case_and_only_the_levels_in_the_reserve():
    genes = pd.Categorical(np.resize(["Aa", "aa"], M), categories=["AA", "Aa", "aa"])
    assert fit(table(gene=genes)).schema.names[3:] == ("gene=Aa", "gene=aa")
    with pytest.warns(UserWarning, match="'Aa', 'aa' are read as one level"):
        fit(table(gene=genes.astype(str)))


def test_labels_ignore_spaces_and_case():
    clean = table(y=np.resize(["no", "yes"], M))
    with pytest.warns(UserWarning, match="read as one class"):
        messy = read(with_cell(clean, "y", 1, " YES "), target=" Y")
    assert messy.classes.tolist() == ["no", "yes"]
    np.testing.assert_array_equal(messy.y, np.arange(M) % 2)


@pytest.mark.parametrize("classes", [["+", "-"], ["none", "some"], ["0", "1"], [False, True]])
def test_labels_that_resemble_other_things(classes):
    frame = table(y=np.resize(classes, M))
    schema = fit(frame).schema
    assert schema.classes.tolist() == classes
    assert read(frame[1:2], like=schema).y.tolist() == [1]


@pytest.mark.parametrize("blank", [None, " ", "?", "N/A", "-"])
def test_rows_without_a_label_are_refused(blank):
    with pytest.raises(ValueError, match=r"no label.* row 5 "):
        fit(with_cell(table(), "y", 5, blank))


def test_evaluation_tables_use_the_fitted_target_and_drop():
    schema = fit(table(note="x"), drop=["note"]).schema
    assert read(table(y="YES"), like=schema).y.tolist() == [1] * M
    with pytest.raises(ValueError, match="Unknown label 'maybe' in row 4 "):
        read(with_cell(table(), "y", 4, "maybe"), like=schema)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (table(), {}, "target=.*'size', 'colour', 'y'"),
        (table(), {"target": "label"}, "no column 'label'"),
        (table(), {"target": "y", "drop": ["age"]}, "no column 'age'"),
        (table(), {"target": "y", "drop": ["y"]}, "is the target"),
        (table(), {"target": "y", "task": "regression"}, "must be numeric"),
        (table()[["size", "y", "y"]], {"target": "y"}, "appear twice"),
        (table()[:0], {"target": "y"}, "Too few rows"),
    ],
)
def test_bad_tables(data, options, message):
    with pytest.raises(ValueError, match=message):
        read(data, **options)


def test_too_many_levels():
    frame = pd.DataFrame({"town": [f"t{i % 1001}" for i in range(3003)], "y": np.arange(3003) % 2})
    frame["town"] = frame["town"].astype("category")
    with pytest.raises(ValueError, match=r"1,001 levels.*drop=\['town'\]"):
        prepare(read(frame, target="y"), reserve=0)
