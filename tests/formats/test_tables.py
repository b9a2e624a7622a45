"""Tables as people save them, read through the two tasks that take them."""

import csv
import gzip
import io
import json

import numpy as np
import openpyxl
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import plait
from effort import repeats
from plait.formats._tables.numbers import number_in
from plait.tasks._builtin.classify.task import Classify
from plait.tasks._builtin.table.task import Table

PAIRS = [
    ('"Stop", she said; twice', "NA"),
    ('"We never closed this quote', "NA"),
    ("plain words", "007"),
    ('a closing one"', "None"),
    ("line\u2028separator, next\x85line", "007"),
]
PLAIN_TSV = "".join(f"{label}\t{text}\n" for text, label in PAIRS)
SWAPPED = [(label, text) for text, label in PAIRS]


def written(rows, **dialect):
    csv.writer(stream := io.StringIO(), **dialect).writerows(rows)
    return stream.getvalue()


def saved(tmp_path, content, name="data"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


def texts(path, **options):
    return [case[:2] for case in Classify.reader_type(Classify.settings_type(**options)).examples(path)]


def rows(data, **options):
    cases = Table.reader_type(Table.settings_type(**options)).examples(data)
    return [([*np.nan_to_num(row.numbers, nan=-1).tolist(), *row.categories], label) for row, label, _ in cases]


@pytest.mark.parametrize(
    "content",
    [
        "label\ttext\n" + PLAIN_TSV,
        PLAIN_TSV,
        "".join(f"{text}\t{label}\n" for text, label in PAIRS),
        "\ufeff\r\nMy corpus\r\n\r\n LABEL\tText\r\n" + PLAIN_TSV.replace("\n", "\r\n\t\r\n").rstrip(),
        gzip.compress(("topic\tremark\n" + PLAIN_TSV).encode()),
        written([("text", "label"), *PAIRS]),
        written(PAIRS),
        written([("text", "label"), *PAIRS], lineterminator="\r"),
        written([("text", "label"), *PAIRS], delimiter="|"),
        written([("label", "text"), *SWAPPED, ("Total", len(PAIRS))]),
        written(SWAPPED, delimiter=";", quoting=csv.QUOTE_ALL),
        written([("label", "text"), *SWAPPED], delimiter="\t"),
        written([("Exported, 2024", "", ""), ("Text", "Label", ""), *((*pair, "") for pair in PAIRS)], delimiter=";"),
        written([("id", "text", "label"), *((i, *pair) for i, pair in enumerate(PAIRS))]),
        written([("", "remark", "topic"), *((i, *pair) for i, pair in enumerate(PAIRS))]),
        "".join(json.dumps({"Label": label, "text": text}, ensure_ascii=False) + "\n\n" for text, label in PAIRS),
        "".join(f"__label__{label} {text}\n" for text, label in PAIRS),
        "".join(f"{text}\t__label__{label}\n" for text, label in PAIRS),
    ],
)
def test_texts_in_any_layout(tmp_path, content):
    assert texts(saved(tmp_path, content)) == PAIRS


def test_texts_in_a_workbook_a_data_frame_and_folders(tmp_path):
    book = openpyxl.Workbook()
    for row in [["A title"], [], [None, "Text", "Label"], *([None, *pair] for pair in PAIRS), [None, 12, 3.0]]:
        book.active.append(row)
    book.save(tmp_path / "data.xlsx")
    assert texts(tmp_path / "data.xlsx") == [*PAIRS, ("12", "3")]
    assert texts(pandas.DataFrame(PAIRS, columns=["text", "label"])) == PAIRS

    for i, (text, label) in enumerate(PAIRS):
        (tmp_path / "corpus" / label / ".hidden").mkdir(parents=True, exist_ok=True)
        (tmp_path / "corpus" / label / f"{i}.txt").write_text(text, encoding="utf-8")
        (tmp_path / "corpus" / label / ".DS_Store").write_bytes(b"\xff\0")
        (tmp_path / "corpus" / label / "Thumbs.db").write_bytes(b"\xff\0")
    assert sorted(texts(tmp_path / "corpus")) == sorted(PAIRS)


@settings(max_examples=repeats(50, 150), derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.text('ab ,;"\n', max_size=8).map("x".__add__), st.sampled_from("PQ")), min_size=1),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, pairs, delimiter, label_first):
    table = [pair[:: -1 if label_first else 1] for pair in [("text", "label"), *pairs]]
    assert texts(saved(tmp_path_factory.mktemp("csv"), written(table, delimiter=delimiter))) == pairs


def test_columns_are_named_or_numbered(tmp_path):
    path = saved(tmp_path, written([("Stars", "Review", "Shop"), ("5", "fine", "A"), ("1", "poor", "B")]))
    assert texts(path, label="stars", text="2") == [("fine", "5"), ("poor", "1")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\nx,y,z\n", "which column has the labels; the columns are 'a', 'b', 'c'; name them with --label"),
        ("label,text\nP,one\nQ,two, unquoted\n", "line 3: expected 2 columns, but this row has 3"),
        ("label\ttext\nP\tone\nQ\nP\tthree\n", "line 3: expected 2 columns, but this row has 1"),
        ('label,text\nP,one\nQ,"two\nP,three\n', 'line 3: a cell that starts with " does not end with one'),
        ("label,text,text\nP,a,b\n", "two columns are named 'text'"),
        ("one sentence\nand another\n", "only one column"),
        ('{"label": "P", "text": "a"}\n{"label": \n', "line 2: expected one JSON object"),
        ('[{"label": "P", "text": "a"}]', "save it as JSON Lines"),
        ("# text = Hi\n1\tHi\thi\tINTJ\t_\t_\t0\troot\t_\t_\n", "line 2: this is CoNLL-U"),
        ("label,text\nP,caf\xe9\n".encode("latin-1"), "line 2: the text is not utf-8"),
        ("\n\n", "it is empty"),
        ("% Iris\n@RELATION iris\n@ATTRIBUTE a REAL\n@DATA\n1,P\n", "line 2: this is ARFF"),
    ],
)
def test_faulty_texts_are_refused(tmp_path, content, message):
    with pytest.raises(plait.InputError, match=message):
        texts(saved(tmp_path, content))


def test_a_damaged_workbook_is_refused(tmp_path):
    with pytest.raises(plait.InputError, match=r"data\.xlsx: the file is damaged"):
        texts(saved(tmp_path, b"PK\3\4 and no more", "data.xlsx"))


ROWS = [([1.5, -1, "clay"], "NA"), ([1234.5, 2.125, "sand"], "007"), ([-3, 4, "clay"], "NA")]


@pytest.mark.parametrize(
    "content",
    [
        "a,b,soil,kind\n1.5,,clay,NA\n1234.5,2.125,sand,007\n-3,4,clay,NA\n",
        "1.5,?,clay,NA\r\n1234.5,2.125,sand,007\r\n-3,4,clay,NA",
        "1,5;NA;clay;NA\n1.234,5;2,125;sand;007\n\u22123;4;Clay;NA\n",
        "Survey\n;;;\nLabel;a;b;soil\nNA;1,5;;clay\n;;;\n007;1 234,5;2,125;sand\nNA;-3;4;clay\n",
        'a,b,soil,kind\n"1,5",,clay,NA\n"1234,5","2,125",sand,007\n-3,4,clay,NA\n',
        'a, b, soil, kind,,\n1.5, n/a, clay, NA,,\n"1,234.5", 2.125, sand, 007,,\n-3e0, 4, clay, NA,,\n',
        "1.5\t\tclay\tNA\t\n1234.5\t2.125\tsand\t007\t\n-3\t4\tclay\tNA\t\n",
        "| a | b | soil | kind |\n|---|---|:--|--|\n|1.5| |clay|NA|\n| 1234.5 | 2.125 | sand | 007 |\n|-3|4|clay|NA|",
        "     a      b  soil  kind\n   1.5     NA  clay    NA\n1234.5  2.125  sand   007\n    -3      4  clay    NA\n",
        "a,b,soil,kind\n[cm],kg,,\n1.5,,clay,NA\n1234.5,2.125,sand,007\n-3,4,ＣＬＡＹ,NA\n",
        'a b soil kind\n1.5 ? clay NA\n1234.5 2.125 "sand" 007\n-3 4 clay NA\n',
        'a,b,soil,kind\n$1.50,,clay,NA\n"$1,234.50",2.125,Sand.,007\n-$3.00,4.0,clay,NA\nTotal,6.125,,\n',
        '{"a": 1.5, "b": null, "soil": "clay", "kind": "NA"}\n'
        '{"b": 2.125, "a": 1234.5, "soil": "sand", "kind": "007"}\n'
        '{"a": -3, "b": 4, "soil": "clay", "kind": "NA"}',
    ],
)
def test_numbers_and_categories_in_any_layout(tmp_path, content):
    assert rows(saved(tmp_path, content)) == ROWS


def test_rows_in_memory():
    lists = [[1.5, None, "clay", "NA"], [1234.5, 2.125, "sand", "007"], [-3, 4, "clay", "NA"]]
    frame = pandas.DataFrame(lists, columns=["a", "b", "soil", "kind"])
    for data in lists, frame, frame.to_dict("records"), [(row[:-1], row[-1]) for row in lists]:
        assert rows(data) == ROWS
    assert rows(np.array([[0.5, 1], [2, 0]], np.float32)) == [([0.5], "1"), ([2], "0")]


def test_a_table_of_categories_alone_has_a_header_unless_its_first_row_comes_again(tmp_path):
    body = "sunny,hot,no\nrainy,hot,yes\nsunny,mild,no\n"
    assert len(rows(saved(tmp_path, body))) == len(rows(saved(tmp_path, "sky,air,play\n" + body))) == 3
    assert len(rows(saved(tmp_path, "cloudy,cold,maybe\n" + body), header=False)) == 4
    assert len(rows(saved(tmp_path, "1990,2000,2010\n1,2,3\n4,5,6\n"), header=True)) == 2


@pytest.mark.parametrize(
    ("cell", "mark", "value"),
    [
        ("1,234", ",", 1.234), ("1,234", ".", 1234), ("1.234", ",", 1234), ("1.234", ".", 1.234),
        ("0,234", None, 0.234), ("1,234,567", None, 1234567), ("1'234.5", None, 1234.5), ("12,5 %", None, 0.125),
        ("$1,000.25", ",", 1000.25), ("1,5e3", None, 1500), ("1e999", ".", None), ("inf", ".", None),
        ("1_000", ".", None), ("1,2,3", ".", None), ("1.2.2024", ",", None), ("-$12.50", None, -12.5),
        ("$-12.50", None, -12.5), ("($12.50)", None, -12.5), ("12,50- €", None, -12.5), ("CHF 1’200", None, 1200),
        ("EUR 1\u202f200,5", None, 1200.5), ("₹1,00,000", None, 100000), ("０４５０", None, 450), ("2²", None, None),
        ("--1", None, None), ("(1", None, None), ("1-2", None, None),
    ],
)  # fmt: skip
def test_a_number(cell, mark, value):
    assert number_in(cell, mark) == value


@pytest.mark.parametrize(
    ("content", "mark"),
    [
        ("a\tlabel\n1,234\tP\n7\tQ\n", "comma in '1,234'"),
        ("Flaeche;Miete\n80;1.200\n45;850\n120;2.400\n", "point in '1.200'"),
        ("Flaeche\tMiete\n80\t1.200\n45\t850\n120\t2.400\n", "point in '1.200'"),
        ("lat;rent\n52.5201;1.200\n52.49;860\n52.3;910\n", "point in '1.200'"),
        ("area\trent\n80\t1.400\n90\t2.400\n95\t2.500\n", "point in '1.400'"),
        ("area,rent\n80,2.460 €\n90,1.400 €\n95,1.500 €\n", "point in '2.460 €'"),
        ("area;rent\n80;$2,460\n90;$1,400\n95;$1,500\n", r"comma in '\$2,460'"),
        ("a;b;label\n1.200;0,5;P\n7;0.5;Q\n", "point in '1.200'"),
    ],
)
def test_a_mark_that_could_be_either_is_refused_with_the_option(tmp_path, content, mark):
    with pytest.raises(plait.InputError, match=f"line 2: the {mark} may mark decimals or thousands.*--decimal"):
        rows(saved(tmp_path, content))


def test_the_decimal_mark_is_as_any_row_shows_it_or_as_the_user_says(tmp_path):
    rents = "Flaeche;Miete\n80;1.200\n45;850\n120;2.400\n"
    assert [label for _, label in rows(saved(tmp_path, rents), decimal="comma")] == ["1200", "850", "2400"]
    assert rows(saved(tmp_path, rents + "45;850\n" * 1_500 + "45,5;850\n"))[0] == ([80], "1200")


def test_one_padded_number_is_a_number_and_many_are_codes(tmp_path):
    assert rows(saved(tmp_path, "a,label\n0450,P\n1200,Q\n1300,P\n"))[0] == ([450], "P")
    assert rows(saved(tmp_path, "a,label\n0450,P\n0120,Q\n1300,P\n"))[0] == (["0450"], "P")


@pytest.mark.parametrize(
    "dates",
    [
        ["2024-03-04", "2024-03-25"],
        ["2024/3/4 00:00", "2024-03-25T02:00:00+02:00"],
        ["04.03.2024", "25.03.24"],
        ["4/3/2024", "25/3/2024"],
        ["3/4/24", "3/25/24 12:00 AM"],
        ["4 March 2024", "25-Mar-24"],
        ["Mar 4, 2024", "March 25th, 2024"],
    ],
)
def test_a_date_is_a_number_of_days(tmp_path, dates):
    path = saved(tmp_path, written([("day", "label"), *zip(dates, "PQ", strict=True)]))
    assert rows(path) == [([19_786], "P"), ([19_807], "Q")]


def test_a_date_that_could_be_either_is_refused_with_the_option(tmp_path):
    path = saved(tmp_path, "day,label\n4/3/2024,P\n5/3/2024,Q\n")
    with pytest.raises(plait.InputError, match=r"line 2: in '4/3/2024' either .* --dates day-first"):
        rows(path)
    assert rows(path, dates="day-first")[0] == ([19_786], "P")


@pytest.mark.parametrize(
    "last",
    [
        "Total,36,360",
        ",36,360",
        "Итого,,360",
        "x,36,360\n,,",
        "Sum:,36,360\nAverage,4.5,45",
        "TOTAL,30,300",
        "Total (8 shops),4.5,360",
        ",4.5,360",
        "All shops,36,360\nSource: the office,,",
    ],
)
def test_a_row_of_totals_is_left_out_and_that_is_said(tmp_path, caplog, last):
    body = "shop,staff,sales\n" + "".join(f"{'AB'[i % 2]},{i},{10 * i}\n" for i in range(1, 9))
    assert [row for row in rows(saved(tmp_path, body + last)) if row[1]] == rows(saved(tmp_path, body))
    assert "line 10: this row of totals is left out" in caplog.text


def test_subtotals_and_a_total_on_top_are_left_out(tmp_path):
    north, south = (f"{name},2,30\n{name},3,45\n{name},4,50\n" for name in ("north", "south"))
    clean = rows(saved(tmp_path, f"region,staff,sales\n{north}{south}"))
    grouped = f"{north}north Total,9,125\n{south}south Total,9,125\nGrand Total,18,250\n"
    for body in grouped, f"Total,18,250\n{north}{south}", f"{north}region,staff,sales\n{south}":
        assert rows(saved(tmp_path, f"region,staff,sales\n{body}")) == clean


def test_a_bare_number_among_percentages_is_refused_and_a_version_is_no_date(tmp_path):
    with pytest.raises(plait.InputError, match="line 4: the column 'a' holds percentages, but here it has '45'"):
        rows(saved(tmp_path, "a,label\n35%,P\n42%,Q\n45,P\n"))
    assert rows(saved(tmp_path, "a,label\n1.2.10,P\n2.1.14,Q\n"))[0] == (["1.2.10"], "P")


def test_a_data_frame_with_a_name_twice_is_refused():
    with pytest.raises(plait.InputError, match="two columns are named 'label'"):
        texts(pandas.DataFrame([["a", "P", "P"]], columns=["text", "label", "label"]))


def test_data_that_looks_a_little_like_totals_stays(tmp_path):
    assert len(rows(saved(tmp_path, "firm,staff,sales\nBP,5,50\nEni,3,20\nShell,4,70\nTotal,6,30\n"))) == 4
    assert len(texts(saved(tmp_path, "text,label\n" + "poor,1\ngood,5\n" * 9 + "average,3\n"))) == 19
    assert len(rows([[0, 0, 1], [0, 1, 0], [1, 0, 0], [1, 1, 1]])) == 4


def test_a_header_may_be_a_question_or_have_columns_with_no_name(tmp_path):
    pairs = [(f"remark number {i} of many", "PQ"[i % 2]) for i in range(8)]
    assert texts(saved(tmp_path, written([("What did you think of the course?", "Language"), *pairs]))) == pairs
    assert texts(saved(tmp_path, written([("What did you think of it?", "Language"), *pairs[:3]]))) == pairs[:3]
    assert texts(saved(tmp_path, written(pairs))) == pairs
    spilt = [(label, text, *(["more"] * 3 if i == 5 else [""] * 3)) for i, (text, label) in enumerate(pairs)]
    assert texts(saved(tmp_path, written([("v1", "v2", "", "", ""), *spilt]))) == pairs


def test_texts_may_be_aligned_with_spaces(tmp_path):
    path = saved(tmp_path, "label    text\n-----    ----\nsport    a late goal, at last\nweather  rain\n")
    assert texts(path) == [("a late goal, at last", "sport"), ("rain", "weather")]


def test_reading_leaves_the_limit_of_the_csv_module_alone(tmp_path):
    assert texts(saved(tmp_path, f'label,text\nP,"{"a" * 200_000}"\n')) == [("a" * 200_000, "P")]
    assert csv.field_size_limit() == 131_072


def test_a_slip_in_a_column_of_numbers_is_refused_with_its_line(tmp_path):
    path = saved(tmp_path, "a,b,label\n" + "".join(f"{'1O' if i == 10 else i},{i % 3},P\n" for i in [*range(20), 1]))
    with pytest.raises(plait.InputError, match=r"line 12: the column 'a' holds numbers, but here it has '1O'"):
        rows(path)
    assert rows(path, categories="a")[10] == ([1, "1o"], "P")
