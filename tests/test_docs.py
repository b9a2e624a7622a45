"""The docs' examples run, their links lead somewhere, and the reference is that of the source."""

import re
from pathlib import Path

import pytest

from comparing import python

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_a_page_runs_as_one_program(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(examples(page)), encoding="utf-8")
    python("page.py", cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https:)([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        text = (page.parent / path if path else page).read_text(encoding="utf-8")
        headings = [
            re.sub(r"[^\w -]", "", title).replace(" ", "-").lower()
            for title in re.findall(r"^#+ (.*)", text, re.MULTILINE)
        ]
        assert not anchor or anchor in headings


def test_the_reference_is_up_to_date():
    assert python(ROOT / "docs/make_reference.py") == (ROOT / "docs/reference.md").read_text(encoding="utf-8"), (
        "make reference"
    )


def test_the_chart_has_the_measured_speeds(tmp_path):
    python(ROOT / "docs/make_chart.py", tmp_path / "speed.svg")
    fresh, kept = (
        re.findall(r">([^<>]*\w[^<>]*)</text>", (folder / "speed.svg").read_text(encoding="utf-8"))
        for folder in (tmp_path, ROOT / "docs/pictures")
    )
    assert kept == fresh and sum("×" in text for text in kept) == 9
