"""MkDocs hooks that make the README the site's home page, and add the licence that it links."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    readme, licence = ((ROOT / name).read_text(encoding="utf-8") for name in ("README.md", "LICENSE"))
    home = re.sub(r'(\]\(|src=")docs/', r"\1", readme).replace("](LICENSE)", "](licence.md)")
    files.append(File.generated(config, "index.md", content=home))
    files.append(File.generated(config, "licence.md", content=f"# Licence\n\n{licence}"))
    return files
