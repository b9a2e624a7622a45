"""The course's chapters run, open as notebooks, and draw the pictures that they link."""

import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import jupytext
import nbformat
import pytest

from running import run_script, script

DOCS = Path(__file__).parents[1] / "docs"
COURSE, RUNNER = DOCS / "course", DOCS / "make_course.py"
CHAPTERS = sorted(COURSE.glob("[0-9]*.md"))

each_chapter = pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda chapter: chapter.stem)


def found(pattern, page):
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def pictures(page):
    return {page.parent / path for path in found(r"^!\[[^]]+\]\((.*?)\)", page)}


def without_output(page):
    return re.sub(r"^```text\n.*?^```", "(output)", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


@each_chapter
def test_a_chapter_runs_and_draws_what_it_links(chapter, tmp_path):
    copy = Path(shutil.copy(chapter, tmp_path))
    script(RUNNER, copy, cwd=tmp_path)

    assert without_output(copy) == without_output(chapter), "make course"
    assert set(tmp_path.glob("pictures/*")) == pictures(copy)
    for picture in pictures(copy) | pictures(chapter):
        assert ElementTree.parse(picture).getroot().tag.endswith("svg") and picture.stat().st_size < 150_000


@each_chapter
def test_a_chapter_is_a_notebook_of_its_python_blocks(chapter):
    notebook = jupytext.read(chapter)
    nbformat.validate(notebook)
    cells = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    assert cells and cells == found(r"^```python\n(.*?)\n```", chapter)


@pytest.mark.parametrize("page", [COURSE / "index.md", *CHAPTERS], ids=lambda page: page.stem)
def test_links_lead_to_a_file(page):
    for path in found(r"\]\((?!https:)([\w./-]+\.(?:md|svg))", page):
        assert (page.parent / path).is_file(), path


def test_every_chapter_and_picture_is_linked():
    assert found(r"\]\((\d.*?)\)", COURSE / "index.md") == [chapter.name for chapter in CHAPTERS]
    assert len(CHAPTERS) == 10
    assert set(COURSE.glob("pictures/*")) == set().union(*map(pictures, CHAPTERS))


def test_output_is_added_replaced_and_removed(tmp_path):
    cells = ["```python\nx = 1\nprint(x)\n```\n", "\n```python\nprint(x + 1)\n```\n", "\n```python\nx = 3\n```\n"]
    one, two, stale = (f"\n```text\n{line}\n```\n" for line in (1, 2, "stale"))
    (page := tmp_path / "page.md").write_text(cells[0] + cells[1] + stale + cells[2] + stale)
    script(RUNNER, page)
    assert page.read_text() == cells[0] + one + cells[1] + two + cells[2]


@pytest.mark.parametrize(
    ("cell", "complaint"),
    [
        ("assert 1 > 2\n```\n", 'page.md", line 4'),
        ("from plait import plots\nplots.Figure()\n```\n", "no picture is linked"),
        ("x = 1\n```\n\n![A picture](picture.svg)\n", "expected a figure"),
    ],
)
def test_a_broken_chapter_fails_and_is_left_alone(cell, complaint, tmp_path):
    (page := tmp_path / "page.md").write_text(text := f"# A chapter\n\n```python\n{cell}")
    status, _, errors = run_script(RUNNER, page)
    assert status and complaint in errors and page.read_text() == text
