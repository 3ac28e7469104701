import datetime
import gzip
import io
import zipfile
from contextlib import nullcontext

import openpyxl
import pandas as pd
import pytest

from gibbspost._support import limits
from gibbspost.data import prepare, read, read_table
from gibbspost.tables.cells import Cells

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = b"a,b,y\n" + b"1.5,2,no\n2.5,3,yes\n" * 6


def workbook(**sheets):
    book = openpyxl.Workbook()
    buffer = io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def zipped(contents):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("table.csv", contents)
    return buffer.getvalue()


SHEET = [["a", "y"], *[[1.5, "no"], [2.5, "yes"]] * 3]
PARQUET = pd.read_csv(io.BytesIO(CLEAN)).to_parquet()
REFUSED = {
    "empty": (b"", "it is empty"),
    "header only": (b"a,b,y\n", "no rows"),
    "no header": (b"1.5,2,0\n2.5,3,1\n" * 3, "line 1 holds numbers"),
    "cut row": (CLEAN[:-5], "line 13 has 2 fields.*truncated"),
    "cut label": (CLEAN[:-2], "'ye' in line 13.*truncated"),
    "cut quote": (CLEAN + b'1,2,"no', "line 14 .*truncated"),
    "cut character": (CLEAN.decode().encode("utf-16")[:-1], "truncated"),
    "cut gzip": (gzip.compress(CLEAN)[:-9], "truncated"),
    "cut parquet": (PARQUET[:-20], "truncated"),
    "cut workbook": (workbook(s=SHEET)[:-50], "truncated"),
    "zero fill": (CLEAN * 20 + b"\0" * 99, "NUL"),
    "stray quotes": (CLEAN + b'1,2,"no\n1,2,no\n1,2,"yes\n', "quoted value in line 14"),
    "long row": (CLEAN + b"1,5,2,no\n", "line 14 has 4 fields"),
    "total": (CLEAN + b"Total,30,6\n", "line 14 .*summary row"),
    "arff": (b"% notes\r\n" * 900 + b"@RELATION r\n@attribute a real\n", "ARFF"),
    "libsvm": (b"+1 1:0.5 3:-1e-3 \n-1 2:1\n", "LIBSVM"),
    "pdf": (b"%PDF-1.7 ...", "application/pdf"),
    "json": (b'[{"a": 1, "y": 0}]', "JSON"),
    "html": (b"<!DOCTYPE html><p>Not found", "HTML"),
    "binary": (bytes(range(256)), "not a text table"),
    "zip": (zipped(CLEAN), "zip archive"),
    "two sheets": (workbook(one=SHEET, two=SHEET), "'one', 'two'"),
    "formula": (workbook(s=[*SHEET, ["=1+1", "no"]]), "formula in cell A8"),
    "comma or thousands": ("a\ty\n1,234\tno\n2,500\tyes\n", "ambiguous: '1,234' in line 2"),
    "point or thousands": ("a;y\n1.000;no\n2.000;yes\n", "ambiguous: '1.000' in line 2"),
    "two marks": ("a;y\n1.5;no\n2,5;yes\n", "'1.5' in line 2 and '2,5' in line 3"),
    "two currencies": ("a,y\n$1,no\n€2,yes\n", "mixes units"),
    "percent or not": ("a,y\n5%,no\n5,yes\n", "mixes units"),
    "day or month": ("a,y\n01/02/2024,no\n03/04/2024,yes\n", "'01/02/2024' in line 2 may have the day"),
    "two date orders": ("a,y\n13/02/2024,no\n02/13/2024,yes\n", "mixes day-first and month-first"),
    "no label": ('Title\n\na,y\n"two\nlines",no\n1,\n\n2,yes\n3,NA\n', "no label.* lines 6, 9"),
    "no label, even rows": (CLEAN + b"\n1,2,\n", "no label.* line 15"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals_name_their_cause(save, case):
    contents, message = REFUSED[case]
    with pytest.raises(ValueError, match=message):
        read(save(contents), target="y")


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(ValueError, match=r"absent\.csv: there is no such file"):
        read(tmp_path / "absent.csv", target="y")
    with pytest.raises(ValueError, match="folder"):
        read(tmp_path, target="y")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('a,y\n"$1,200.50",no\n($3.00),yes\n', [1200.5, -3]),
        ("a;y\n12,5 %;no\n−7%;yes\n", [0.125, -0.07]),
        ("a;b;y\n1.234;0,5;no\n2.000;1,5;yes\n", [1234, 2000]),
        ("a;b;y\n1.234;0.5;no\n2.000;1.5;yes\n", [1.234, 2]),
        ("a,y\n1.234,no\n2.000,yes\n", [1.234, 2]),
        ("a,y\n１２．５,no\n+3,yes\n", [12.5, 3]),
        ("sep=:\na:y\n1:no\n2:yes\n", [1, 2]),
        ('# made by hand\na, y\n1, "no"\n# checked\n2, "yes" \n', [1, 2]),
        ("a,y\n1,no,\n2,yes,\n", [1, 2]),
        (",a,y\nr1,p,no\nr2,q,yes\n", ["p", "q"]),
        ("a,y\n13/02/2024 1:30 PM,no\n01/02/2024,yes\n", ["2024-02-13T13:30:00", "2024-02-01T00:00:00"]),
        ("a\n1\n2\n", [1, 2]),
        ('a,y\n$605,no\n"$2,075",yes\n', [605, 2075]),
        ("a,y\n5-Jan-2024,no\n2024/1/6 7:00,yes\n", ["2024-01-05T00:00:00", "2024-01-06T07:00:00"]),
        pytest.param(
            'a,y\n"' + "word\n" * 30_000 + '",no\nb,yes\n', ["word\n" * 29_999 + "word", "b"], id="long"
        ),
        ("```csv\na,y\n1,no\n2,yes\n```\n", [1, 2]),
    ],
)
def test_values(save, text, values):
    assert read_table(save(text))["a"].tolist() == values


@pytest.mark.parametrize(
    ("contents", "warning", "first"),
    [
        ("a,y\n31/12/69,no\n01/02/24,yes\n", "two-digit years", "1969-12-31T00:00:00"),
        ("a,y\nZürich,no\nKöln,yes\n".encode("cp1252"), "read as Windows-1252", "Zürich"),
        ("a,y\n1,no\na,y\n2,yes\n", "header is repeated.*: 3", 1),
        ("a,y\n1,no\n2,yes\n\nSource: our survey\n", "line 5 .*footnote", 1),
        (
            ("a,y\n" + "Нижний Новгород,да\nСанкт-Петербург,нет\n").encode("cp1251"),
            "UTF-8",
            "Нижний Новгород",
        ),
    ],
)
def test_guesses_are_announced(save, contents, warning, first):
    with pytest.warns(UserWarning, match=warning):
        frame = read_table(save(contents))
    assert (len(frame), frame["a"].iloc[0]) == (2, first)


def test_a_doubtful_column_does_no_harm_once_dropped(save):
    path = save("when,a,y\n" + "01/02/2024,1,no\n03/04/2024,2,yes\n" * 3)
    schema = prepare(read(path, target="y", drop="when")).schema
    assert schema.encode(path).ravel().tolist() == [1, 2] * 3
    assert read(path, like=schema).y.tolist() == [0, 1] * 3


def test_workbook_with_a_title_a_notes_sheet_and_numbers_as_text(save):
    day = datetime.datetime(1970, 1, 11)
    rows = [["Survey"], [], [None, "A", "b", "on", "Y "], *[[None, 1.234, "2,5", day, y] for y in (0, 1) * 3]]
    dataset = read(save(workbook(notes=[["Read me"]], data=rows)), target="y")
    assert prepare(dataset).X.tolist() == [[1.234, 2.5, 10]] * 6
    assert dataset.table.index.tolist() == [4, 5, 6, 7, 8, 9]


@pytest.mark.parametrize("word", ["£", "°C", "µg", "it’s", "Été", "Tâlî-Fuçgôvâ"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le", "utf-32"])
def test_a_lone_accent_or_sign_is_not_taken_for_another_script(save, word, encoding):
    with pytest.warns(UserWarning, match="Windows-1252") if encoding == "cp1252" else nullcontext():
        assert read_table(save(f"{word},y\n1,no\n2,yes\n".encode(encoding))).columns[0] == word


@pytest.mark.parametrize(
    ("limit", "value", "contents"),
    [
        ("MAX_UNPACKED_BYTES", 1000, gzip.compress(CLEAN + CLEAN[6:] * 100)),
        ("MAX_UNPACKED_BYTES", 10_000, workbook(s=SHEET)),
        ("MAX_ROWS", 11, CLEAN),
        ("MAX_ROWS", 11, PARQUET),
        ("MAX_COLUMNS", 2, CLEAN),
    ],
    ids=["gzip", "workbook", "rows", "parquet rows", "columns"],
)
def test_limits(save, monkeypatch, limit, value, contents):
    read_table(save(contents))
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(ValueError, match=r"limit.*Pass"):
        read_table(save(contents))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_in_the_last_line_of_a_long_file_is_read(save, encoding):
    with pytest.warns(UserWarning, match="Windows-1252") if encoding == "cp1252" else nullcontext():
        table = read_table(save(("a,y\n" + "Ayr,no\n" * 50_000 + "Köln,yes\n").encode(encoding)))
    assert table["a"].iloc[-1] == "Köln"


def test_a_time_with_no_offset_is_in_utc_whatever_is_above_it():
    times = ["1970-01-02T00:00:00-12:00", "1970-01-03T00:00:00", "1970-01-04 06:00 +06", "1970-02-30"]
    assert Cells(pd.Series(times)).days == pytest.approx([1.5, 2, 3, float("nan")], nan_ok=True)
