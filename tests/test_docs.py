"""The docs' examples run, their links lead somewhere, and the generated pages are those of the source."""

import re
from collections import Counter
from pathlib import Path

import pytest

from comparing import python

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md")), *sorted(ROOT.glob("docs/how-to/*.md"))]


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


@pytest.mark.parametrize("name", ["reference", "settings"])
def test_a_generated_page_is_up_to_date(name):
    page = (ROOT / f"docs/{name}.md").read_text(encoding="utf-8")
    assert python(ROOT / f"docs/make_{name}.py") == page, "make reference"


def test_the_tutorial_shows_the_example_task_as_it_is():
    source = (ROOT / "examples/accents/plait_accents.py").read_text(encoding="utf-8")
    assert examples(ROOT / "docs/adding-a-task.md") == [source]


def test_every_example_is_listed():
    listed = re.findall(r"`(\w+\.py|\w+)/?`", (ROOT / "docs/examples.md").read_text(encoding="utf-8"))
    assert {path.name for path in (ROOT / "examples").glob("[a-z]*")} <= set(listed)


def test_the_chart_has_the_measured_speeds(tmp_path):
    python(ROOT / "docs/make_chart.py", tmp_path / "speed.svg")
    fresh, kept = (
        re.findall(r">([^<>]*\w[^<>]*)</text>", (folder / "speed.svg").read_text(encoding="utf-8"))
        for folder in (tmp_path, ROOT / "docs/pictures")
    )
    assert kept == fresh
    peers = Counter(text.split("× ")[1] for text in kept if "×" in text)
    assert peers.total() == 9 and peers.keys() == {"PyTorch", "JAX", "DyNet"}
