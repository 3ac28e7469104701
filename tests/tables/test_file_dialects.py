import csv
import datetime
import gzip
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gibbspost.data import prepare, read

HEADER = ["coût/$", "count", "town", "seen on", "label"]
TOWNS = ["Zürich", "São Paulo", 'the "Hub"', "Paris, TX", "a;b"]
NOTATIONS = [(".", ""), (",", ""), (".", ","), (",", "."), (",", "\u00a0"), (".", "'")]
DIALECTS = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t|"),
        "notation": st.sampled_from(NOTATIONS),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be"]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "date": st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y"]),
        "missing": st.sampled_from(["", "NA", "n/a", "NULL", "?", "-", "#N/A", "NaN"]),
        "title": st.sampled_from([[], [["Survey, 2024"], []], [["Exported", "today", "", "", ""]]]),
        "case": st.sampled_from([str, str.upper, str.title]),
        "padding": st.sampled_from(["{}", " {} "]),
        "margin": st.sampled_from([(0, 0), (1, 0), (0, 2)]),
        "gap": st.sampled_from([[], [[]], [[""] * 5]]),
        "final_newline": st.booleans(),
        "gzip": st.booleans(),
    }
)


def random_rows(seed):
    rng = np.random.default_rng(seed)
    return [
        (
            None if i == 3 else round(rng.normal() * 5000, 2),
            int(rng.integers(900, 3000)),
            TOWNS[i % 5],
            datetime.date(2024, 1, 1) + datetime.timedelta(int(rng.integers(366))),
            ["no", "yes"][i % 2],
        )
        for i in range(30)
    ]


def written(rows, d):
    marks = str.maketrans(dict(zip(".,", d["notation"], strict=True)))
    body = [
        [
            d["missing"] if cost is None else f"{cost:,.2f}".translate(marks),
            f"{count:,}".translate(marks),
            town,
            day.strftime(d["date"]),
            d["case"](label),
        ]
        for cost, count, town, day, label in rows
    ]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=d["delimiter"], quoting=d["quoting"], lineterminator=d["newline"])
    left, right = d["margin"]
    for row in [*d["title"], map(d["case"], HEADER), *body[:7], *d["gap"], *body[7:]]:
        cells = [d["padding"].format(cell) for cell in row]
        writer.writerow(cells and [""] * left + cells + [""] * right)
    raw = (text.getvalue() if d["final_newline"] else text.getvalue().rstrip("\r\n")).encode(d["encoding"])
    return gzip.compress(raw) if d["gzip"] else raw


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(dialect=DIALECTS, seed=st.integers(0, 100))
@pytest.mark.filterwarnings("error", "ignore:.*read as Windows-1252")
def test_any_dialect_gives_the_values_that_were_written(tmp_path_factory, dialect, seed):
    rows = random_rows(seed)
    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    path.write_bytes(written(rows, dialect))
    prepared = prepare(read(path, target="label"), reserve=0)

    median = np.median([row[0] for row in rows if row[0] is not None])
    towns = sorted(TOWNS, key=str.casefold)
    expected = [
        [median if cost is None else cost, count, *(town == t for t in towns), day.toordinal() - 719163]
        for cost, count, town, day, _ in rows
    ]
    np.testing.assert_array_equal(prepared.X, expected)
    assert prepared.y.tolist() == [0, 1] * 15
    assert [name.lower() for name in dict.fromkeys(prepared.schema.source_columns)] == HEADER[:4]
