"""What a workbook's cells hold: formulas, merged ranges, and the strict form of the format."""

import datetime
import io
import re
import zipfile

import openpyxl
import pytest
from openpyxl.worksheet.formula import ArrayFormula

from gibbspost.data import read_table

pytestmark = pytest.mark.filterwarnings("error")


def workbook(cells, merged=(), edit=lambda xml: xml):
    """The columns a and y on rows 2 to 5, with `cells` and `merged` on top. `edit` changes each XML part."""
    book = openpyxl.Workbook()
    for row in (["a", "b", "y"], *([row + 0.5, None, row % 2] for row in range(4))):
        book.active.append(row)
    for place, value in cells.items():
        (book.create_sheet("sums") if "!" in place else book.active)[place.strip("!")] = value
    for span in merged:
        book.active.merge_cells(span)
    book.save(plain := io.BytesIO())
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(edited := io.BytesIO(), "w") as archive:
        for name in source.namelist():
            archive.writestr(name, edit(source.read(name)))
    return edited.getvalue()


def storing(value, recalculate=True):
    def edit(xml):
        xml = re.sub(rb"</f><v ?(/>|></v>)", b"</f><v>%b</v>" % value, xml)
        return xml if recalculate else xml.replace(b' fullCalcOnLoad="1"', b"")

    return edit


FORMULAS = {f"B{row}": f"=A{row}*0" for row in range(2, 6)}


@pytest.mark.parametrize(
    "contents",
    [
        workbook(FORMULAS),
        workbook(FORMULAS, edit=storing(b"0")),
        workbook({"B2": ArrayFormula("B2:B5", "=A2:A5*2")}),
    ],
    ids=["no value", "zeros to be recalculated", "array"],
)
def test_formulas_that_were_never_computed_are_refused(save, contents):
    with pytest.raises(ValueError, match="formula in cell B2 has never been computed"):
        read_table(save(contents))


@pytest.mark.parametrize(("edit", "value"), [(storing(b"0", recalculate=False), 0), (storing(b"7"), 7)])
def test_computed_formulas_give_their_values(save, edit, value):
    assert read_table(save(workbook(FORMULAS, edit=edit)))["b"].tolist() == [value] * 4


def test_a_formula_that_gave_an_empty_text_is_a_hole(save):
    contents = workbook({"B2": '=""', "B3": 1}, edit=lambda xml: xml.replace(b'"B2"', b'"B2" t="str"'))
    assert read_table(save(contents))["b"].isna().tolist() == [True, False, True, True]


def test_formulas_on_another_sheet_do_no_harm(save):
    assert len(read_table(save(workbook({"!A1": "=1+1"})))) == 4


def test_a_merged_value_belongs_to_each_of_its_cells_but_a_footnote_is_no_row(save):
    cells = {"B2": "north", "A7": "Source: our survey"}
    with pytest.warns(UserWarning, match="footnote"):
        table = read_table(save(workbook(cells, ["B2:B4", "A5:B5", "A7:C7"])))
    assert table["b"].tolist() == ["north", "north", "north", "3.5e0"]


def test_the_strict_form_is_read(save):
    def strict(xml):
        for part in (b"spreadsheetml/%bmain", b"officeDocument/%brelationships"):
            xml = xml.replace(
                b"schemas.openxmlformats.org/" + part % b"2006/", b"purl.oclc.org/ooxml/" + part % b""
            )
        return xml

    table = read_table(save(workbook({"B2": datetime.date(2024, 1, 31)}, edit=strict)))
    assert table.iloc[0].tolist() == [0.5, "2024-01-31T00:00:00", 0]


def test_a_number_that_is_only_formatted_as_a_date_keeps_its_value(save):
    contents = workbook(
        {"B2": datetime.date(1970, 1, 1)}, edit=lambda xml: xml.replace(b"25569", b"20240101")
    )
    assert read_table(save(contents))["b"].iloc[0] == 20240101


def test_a_stray_cell_in_the_far_corner_is_refused_before_the_sheet_is_allocated(save):
    with pytest.raises(ValueError, match=r"1,048,576 rows and 16,384 columns.*stray cells"):
        read_table(save(workbook({"XFD1048576": 1})))
