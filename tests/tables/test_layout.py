"""No row of data is dropped or taken for the header in silence."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from gibbspost.data import prepare, read, read_table

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(40, 2)).round(2)
FRAME = pd.DataFrame(X, columns=["a", "b"]).assign(y=["well"] * 10 + ["sick"] * 30)
WORDS = pd.DataFrame({"cap": list("xbfx") * 10, "odor": list("anna") * 10, "y": FRAME.y})
COUNTS = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (40, 3)))
SCHEMA = prepare(read(FRAME, target="y")).schema


@pytest.mark.parametrize("frame", [FRAME, WORDS])
@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("target", ["well", "sick"])
def test_a_class_is_not_taken_for_a_columns_name(save, frame, index, target):
    with pytest.raises(ValueError, match=f"no column '{target}'.*'y'"):
        read(save(frame.to_csv(index=index)), target=target)


@pytest.mark.parametrize(
    ("frame", "target"),
    [
        *((FRAME, target) for target in ("y", "well", "sick")),
        *((WORDS, target) for target in ("y", "well", "sick", "x")),
        *((COUNTS, target) for target in (0, 3, 4, 5)),
    ],
)
def test_a_file_with_no_header_is_refused_as_such(save, frame, target):
    with pytest.raises(ValueError, match=r"line 1 .* no header"):
        read(save(frame.to_csv(index=False, header=False)), target=target)


@pytest.mark.parametrize("text", ["1,2,3\n4,5,6\n7,8,9\n", "x,a\nx,n\nb,a\n"])
def test_a_header_that_may_be_data_is_announced(save, text):
    with pytest.warns(UserWarning, match="Line 1 is read as the header"):
        read_table(save(text))


@pytest.mark.parametrize(
    "top",
    [
        "a,b,y",
        "0,1,y",
        "2019,2020,y",
        "size,size,outcome\na,b,y",
        "Rows,40\nBy,us\n\na,b,y",
        "# of rooms,b,y",
    ],
)
def test_unusual_headers_are_still_found(save, top):
    rows = (FRAME if "\n" in top else FRAME.assign(y=list("yn") * 20)).to_csv(index=False, header=False)
    data = read(save(f"{top}\n{rows}"), target="y")
    assert list(data.table.columns) == top.split("\n")[-1].split(",")[:2]
    assert data.table.to_numpy().tolist() == X.tolist()


def test_a_header_below_notes_is_found_though_it_resembles_data(save):
    with pytest.warns(UserWarning, match="Line 4 is read as the header"):
        assert read(save("Rows,4\nBy,us\n\n0,y\n" + "-1.5,y\n2.5,n\n" * 2), target="y").m == 4


def test_a_row_that_equals_the_header_is_data_if_its_cells_are_values(save):
    text = "x,y\n" + "x,y\no,y\nx,n\n" * 2
    with pytest.warns(UserWarning, match="read as the header"):
        assert read(save(text), target="y").m == 6


@pytest.mark.parametrize(
    ("text", "holes"),
    [
        ("a,b\n1,1\n,\n2,2\n", [1]),
        ("a,b\n-,-\n1,1\n2,2\n", [0]),
        ("a,b\n1,1\n,\n2,2\n,\n,\n", [1]),
        ("a,b\n,\n\n1,1\n\n2,2\n,\n\n", [0, 3]),
        ("a,b\n1,1\n,\n2,2\n\nSource: our survey\n", [1]),
    ],
)
def test_a_row_of_holes_keeps_its_place_in_new_rows(save, text, holes):
    with pytest.warns(UserWarning, match="Every value is missing in line|skipped"):
        rows = SCHEMA.encode(save(text))
    assert np.delete(rows, holes, axis=0).tolist() == [[1, 1], [2, 2]]
    assert (rows[holes] == [column.fill for column in SCHEMA.columns]).all()


def test_holes_keep_their_places_in_one_column_and_in_a_workbook(save):
    book = openpyxl.Workbook()
    buffer = io.BytesIO()
    for row in (["a", "b"], [1, 1], [], [2, 2], [None, None]):
        book.active.append(row)
    book.save(buffer)
    for contents in ("a\n1\n\n2\n\n", 'a\n1\n""\n2\n', buffer.getvalue()):
        np.testing.assert_array_equal(read_table(save(contents), every_row=True)["a"], [1, np.nan, 2])


def test_a_model_fitted_on_an_array_refuses_a_row_of_holes_unless_it_comes_last(save):
    schema = prepare(read((X, FRAME.y))).schema
    with pytest.warns(UserWarning, match="last row is empty"):
        assert schema.encode(save("a,b\n1,1\n2,2\n,\n")).tolist() == [[1, 1], [2, 2]]
    with pytest.raises(ValueError, match="NaN in line 3"):
        schema.encode(save("a,b\n1,1\n,\n2,2\n"))


def test_a_last_row_that_starts_with_average_is_predicted(save):
    with pytest.warns(UserWarning, match="summary row"):
        assert SCHEMA.encode(save("quality,a,b\nGood,1,2\nAverage,3,4\n")).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("sep", [" ", ",", "\t"])
@pytest.mark.parametrize(("quote", "row_name"), [('"', "{}0"), ("", "{}"), ("", "gene{}"), ('"', None)])
def test_tables_from_r(save, sep, quote, row_name):
    def line(names, numbers=(), last=()):
        return sep.join(
            [*(quote + n + quote for n in names), *map(str, numbers), *(quote + n + quote for n in last)]
        )

    rows = [
        line([row_name.format(i + 1)] if row_name else [], (a, b), [y]) for i, a, b, y in FRAME.itertuples()
    ]
    path = save("\n".join([line("aby"), *rows]) + "\n")
    assert read(path, target="y").fingerprint == read(FRAME, target="y").fingerprint
    assert list(read_table(path).columns) == ["a", "b", "y"]
    assert SCHEMA.encode(path).tolist() == X.tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"header": "a b y"},
        {"header": "Run 7 of the second series\na b y", "footer": "the end", "fmt": "%8.2f"},
        {"header": "a,b,y", "delimiter": ","},
        {"header": "a\tb\ty", "delimiter": "\t"},
        {"header": "a b y", "comments": ""},
        {"header": "a,b,y", "delimiter": ",", "fmt": "%.4f"},
        {"header": "Run 7\na; b; y", "footer": "the end", "delimiter": "; ", "fmt": "%+10.5e"},
    ],
)
def test_tables_from_numpy(tmp_path, options):
    np.savetxt(tmp_path / "t", np.c_[X, np.arange(40) % 2], **options)
    data = read(tmp_path / "t", target="y")
    assert list(data.table.columns) == ["a", "b"] and data.table.to_numpy().tolist() == X.tolist()
    assert data.y.tolist() == [0, 1] * 20
    assert list(read_table(tmp_path / "t").columns) == ["a", "b", "y"]


@pytest.mark.parametrize("fmt", ["%g", ["%.2f", "%.3f", "%d"]])
def test_a_first_name_that_may_be_numpys_answers_with_or_without_its_mark(tmp_path, save, fmt):
    np.savetxt(tmp_path / "t", np.c_[X, np.arange(40) % 2], fmt, ",", header="a,b,y")
    schema = prepare(read(tmp_path / "t", target="y")).schema
    for rows in (tmp_path / "t", FRAME[["b", "a"]], save(FRAME.to_csv(sep=";", decimal=",", index=False))):
        assert schema.encode(rows).tolist() == X.tolist()
    assert list(read(tmp_path / "t", target="y", drop=["a"]).table.columns) == ["b"]


def test_one_new_row_from_r(save):
    assert SCHEMA.encode(save('"a" "b"\n"1" 0.5 2\n')).tolist() == [[0.5, 2]]


def test_spaces_within_text_are_no_delimiter(save):
    assert read_table(save("home town\nNew York\nSan Jose\n")).shape == (2, 1)
    assert read_table(save("flat no,y\nflat 1,no\nflat 2,yes\n")).shape == (2, 2)


def test_a_title_or_a_decimal_comma_is_no_row_name(save):
    assert read(save('"Survey"\n"a","y"\n"p","no"\n"q","yes"\n'), target="y").table.shape == (2, 1)
    with pytest.raises(ValueError, match="line 2 has 3 fields"):
        read(save("a,y\n7,5,no\n3,5,yes\n"), target="y")
