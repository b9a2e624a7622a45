"""Runs the course's chapters, and refreshes what they printed and drew. Name some chapters to refresh only those.

A cell is a `python` block. What it prints goes in a `text` block after it. If its last expression is a figure, a link
to a picture must come next, and the figure is saved where the link leads.
"""

import ast
import contextlib
import io
import re
import sys
import time
from pathlib import Path
from typing import Any

import plait
from plait import plots

CHAPTERS = sorted(Path(__file__).with_name("course").glob("[0-9]*.md"))

_CELL = re.compile(
    r"(?P<cell>^```python\n(?P<code>.*?)^```\n)"
    r"(?:\n```text\n.*?^```\n)?"
    r"(?P<link>\n!\[[^]]*\]\((?P<picture>[^)]*)\)\n)?",
    re.MULTILINE | re.DOTALL,
)


def refresh(chapter: Path) -> None:
    text = chapter.read_text(encoding="utf-8")
    names: dict[str, Any] = {"__name__": "__main__"}

    def with_output(match: re.Match[str]) -> str:
        lines_above = text.count("\n", 0, match.start("code"))  # Tracebacks then name the chapter's own lines.
        with contextlib.redirect_stdout(io.StringIO()) as stream:
            value = _run("\n" * lines_above + match["code"], str(chapter), names)
        if not isinstance(value, plots.Figure if match["link"] else type(None)):
            expected = "a figure, for the link after it" if match["link"] else "no value, as no picture is linked"
            raise SystemExit(f"{chapter}:{lines_above}: the cell gives {type(value).__name__}; expected {expected}")
        if value is not None:
            picture = chapter.parent / match["picture"]
            picture.parent.mkdir(exist_ok=True)
            value.savefig(picture)
        printed = "".join(f"{line.rstrip()}\n" for line in stream.getvalue().splitlines())
        return match["cell"] + (f"\n```text\n{printed}```\n" if printed else "") + (match["link"] or "")

    chapter.write_text(_CELL.sub(with_output, text), encoding="utf-8")


def _run(code: str, filename: str, names: dict[str, Any]) -> Any:
    """As a notebook runs a cell: gives the value of its last statement, if that is an expression."""
    module = ast.parse(code, filename)
    last = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
    exec(compile(module, filename, "exec"), names)
    return eval(compile(ast.Expression(last.value), filename, "eval"), names) if isinstance(last, ast.Expr) else None


if __name__ == "__main__":
    plait.set_threads(1)  # The number of threads changes the rounding, and so the pages.
    for path in list(map(Path, sys.argv[1:])) or CHAPTERS:
        start = time.perf_counter()
        refresh(path)
        print(f"{path.name}: {time.perf_counter() - start:.1f} seconds", flush=True)
