"""A workbook means what its user saw."""

import datetime
import zipfile

import openpyxl
import pytest

import plait
from plait.tasks._registry import BUILT_IN

HEADER = ["text", "label"]


def saved(path, *sheets, hidden=None, formats=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets:
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == hidden else "visible"
        for row in rows:
            sheet.append(row)
    for place, number_format in formats:
        sheet[place].number_format = number_format
    book.active = len(sheets) - 1
    book.save(path)
    return path


def with_values(path, value):
    """As a program that computes formulas, or one that stores 0 for each, would save it."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(b"<v></v>", b"<v/>").replace(b"<v />", b"<v/>").replace(b"<v/>", value))
    return path


def read(task, path, **options):
    cases = BUILT_IN[task].reader_type(BUILT_IN[task].settings_type(**options)).examples(path)
    return [(input if task == "classify" else [*input.numbers, *input.categories], label) for input, label, _ in cases]


def test_a_hidden_or_empty_sheet_is_passed_over(tmp_path):
    sheets = ("old", [HEADER, ["stale", "P"]]), ("empty", []), ("new", [HEADER, ["fresh", "Q"]])
    path = saved(tmp_path / "a.xlsx", *sheets, hidden="old")
    assert read("classify", path) == [("fresh", "Q")]
    assert read("classify", path, sheet="OLD") == [("stale", "P")]


def test_of_two_filled_sheets_one_must_be_named(tmp_path):
    path = saved(tmp_path / "a.xlsx", ("2023", [HEADER, ["a", "P"]]), ("Later", [HEADER, ["b", "Q"]]))
    with pytest.raises(plait.InputError, match="several sheets; name one of '2023', 'Later' with --sheet"):
        read("classify", path)
    assert read("classify", path, sheet="later") == read("classify", path, sheet="2") == [("b", "Q")]


def test_cells_mean_what_they_do_in_csv(tmp_path):
    rows = [
        ["rent", "note", "share", "day", "zip", "ok", "label"],
        [1.234, "0,5", 0.5, datetime.date(2024, 3, 4), 7, True, 1.0],
        [850, "1,5", 0.25, datetime.datetime(2024, 3, 25, 12), 42, False, 2],
    ]
    formats = [("C2", "0%"), ("C3", "0%"), ("E2", "000"), ("E3", "000")]
    (tmp_path / "a.csv").write_text(
        "rent;note;share;day;zip;ok;label\n"
        "1,234;0,5;50%;04.03.2024;007;TRUE;1\n850;1,5;25%;25.03.2024 12:00;042;FALSE;2"
    )
    wanted = [([1.234, 0.5, 0.5, 19_786, "007", "true"], "1"), ([850, 1.5, 0.25, 19_807.5, "042", "false"], "2")]
    assert read("table", saved(tmp_path / "a.xlsx", ("data", rows), formats=formats)) == wanted
    assert read("table", tmp_path / "a.csv") == wanted


def test_a_line_break_comes_back_as_one(tmp_path):
    path = saved(tmp_path / "a.xlsx", ("data", [HEADER, ["one_x000D_\ntwo", "P"]]))
    assert read("classify", path) == [("one\ntwo", "P")]


@pytest.mark.parametrize("stored", [b"<v/>", b"<v>0</v>"])
def test_a_formula_with_no_value_is_refused_where_it_is_needed(tmp_path, stored):
    rows = [["a", "twice", "label"], [1, "=2*A2", "P"], [3, "=SUM($A$2:A3)", "Q"], ["=SUM(A2:A3)", None, None]]
    path = with_values(saved(tmp_path / "a.xlsx", ("data", rows)), stored)
    with pytest.raises(plait.InputError, match=r"line 2: the file holds no value for the formula '=2\*A2'"):
        read("table", path)
    assert read("table", path, ignore="twice") == [([1], "P"), ([3], "Q")]


def test_a_formula_gives_its_stored_value(tmp_path):
    rows = [["a", "label"], ["=2*3", "P"], [1, "Q"]]
    assert read("table", with_values(saved(tmp_path / "a.xlsx", ("data", rows)), b"<v>6</v>"))[0] == ([6], "P")
