"""MkDocs hooks that add the pages at the top of the repository to the site, with the README as its home page."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PAGES = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
    "LICENSE": "licence.md",
}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name, page in PAGES.items():
        text = re.sub(r'(\]\(|src=")docs/', r"\1", (ROOT / name).read_text(encoding="utf-8"))
        for linked, its_page in PAGES.items():
            text = text.replace(f"]({linked})", f"]({its_page})")
        files.append(File.generated(config, page, content=f"# Licence\n\n{text}" if name == "LICENSE" else text))
    return files
