from xml.etree import ElementTree

import pytest

from plait import InputError
from plait.formats import Ink, draw_ink, read_ink

T, L = Ink("t", [[(0, 0), (4, 0)], [(2, 0), (2, 3), (2, 8)]]), Ink('"l', [[(9, 1), (9, 8)]])
UNIPEN = """.VERSION 1.0
.COMMENT A comment
  of two lines.
.COORD T X Y
.SEGMENT CHARACTER {} OK "t"
.PEN_DOWN
0 0 0
1 4 0
.PEN_UP
2 3 1
.PEN_DOWN 3 2 0
4 2 -3
5 2 -8
.PEN_UP
{}.SEGMENT CHARACTER {} ? "\\"l"
.PEN_DOWN
6 9 -1
7 9 -8
"""
INKML = """<?xml version="1.0" encoding="UTF-8"?>
<ink xmlns="http://www.w3.org/2003/InkML">
<traceFormat><channel name="T"/><channel name="X"/><channel name="Y"/></traceFormat>
<trace xml:id="a">0 0 0, 1'4'0</trace>
<trace id="b">3 2 0,4 2'3,
  5 2"2,</trace>
<traceGroup><traceGroup><annotation type="truth">t</annotation>
  <traceView traceDataRef="#a"/><trace type="penUp">2 3 1</trace><traceView traceDataRef="b"/></traceGroup>
<traceGroup><trace>6 9 1, 7 '0 !8</trace><annotation type="transcription"> "l </annotation></traceGroup></traceGroup>
</ink>"""
JSON = '{"text": "t", "strokes": [[[0,0,5],[4,0,6]], [], [[2,0],[2,3],[2,8.0]]], "by": "Ada"}\n\n' + str(L)


def read(folder, text):
    (folder / "ink").write_bytes(text.encode())
    return list(read_ink(folder / "ink"))


@pytest.mark.parametrize(
    "text",
    [
        UNIPEN.format("0-2", "", "3"),
        UNIPEN.format("0,2:0-2:2", ".START_SET next\n", "0"),
        UNIPEN.format("?", '.SEGMENT LINE 0-3 OK "t l"\n', "?"),
        INKML,
        JSON,
    ],
)
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff\r\n" + text.replace("\n", "\r\n")])
def test_the_three_formats_give_the_same_ink(tmp_path, text, saved):
    assert read(tmp_path, saved(text)) == [T, L]


def test_words_are_read_rather_than_their_characters_and_may_take_part_of_a_stroke(tmp_path):
    text = UNIPEN.format("0-2", '.SEGMENT WORD 2:1-3 OK "il"\n', "3")
    assert read(tmp_path, text) == [Ink("il", [[(2, 3), (2, 8)], *L.strokes])]


def test_a_folder_of_files_with_a_label_each(tmp_path):
    for name in "b", "a":
        text = f'<ink><annotation type="label">{name}</annotation><trace>1.5-2, 1e1 .5</trace></ink>'
        (tmp_path / f"{name}.inkml").write_text(text)
    (tmp_path / "README.txt").write_text("Two letters.")
    assert list(read_ink(tmp_path)) == [Ink(name, [[(1.5, -2), (10, 0.5)]]) for name in "ab"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "it is empty"),
        ("a\tb\n", "line 1: expected UNIPEN, InkML or JSON Lines"),
        (UNIPEN.format("0-2", "", "4"), "line 15: .*component 4.*cut short"),
        (UNIPEN.format("2-0", "", "3"), "line 5: expected components"),
        (UNIPEN.format("0-2", "", "3")[:-4], "line 18: expected a number for each of T X Y"),
        (".PEN_DOWN\n1 2\n", "no .SEGMENT"),
        (INKML[:-20], "line 9: the XML is damaged"),
        (INKML.replace("#a", "#z"), "not in the file"),
        (INKML.replace("6 9 1", "6 9"), "expected a point's x and y"),
        ("<ink><trace>1 2</trace></ink>", "no <annotation"),
        ("<svg/>", "not InkML"),
        ('{"text": "a", "strokes": [[10, 20], [30, 40]]}', "line 1: the strokes must be lists of points"),
        ('{"text": "a", "strokes": [[[1, NaN]]]}', "line 1: a point's x and y"),
        ('{"word": "a"}', "expected the keys text and strokes"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_drawing_keeps_text_as_text_and_ink_on_the_page():
    inks = [T, Ink("<b>&\x00", [[(500, 500)]]), Ink("", []), L] * 9
    sheet = ElementTree.fromstring(draw_ink(inks))
    assert [title.text for title in sheet.iterfind(".//{*}title")][:4] == ["t", "<b>&", None, '"l']
    paths = [path.get("d").replace("L", "")[1:].split() for path in sheet.iterfind(".//{*}path")]
    assert len(paths) == 4 * 9
    for x, y in (map(float, point.split(",")) for path in paths for point in path):
        assert 0 < x < int(sheet.get("width")) and 0 < y < int(sheet.get("height"))
