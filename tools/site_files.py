"""MkDocs hooks that bring into the site the files outside docs/ that the manual links to."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
_OUTSIDE = re.compile(r"\]\(\.\./([^)#]+)")


def on_files(files: Files, config: Any) -> Files:
    pages = [each.content_string for each in files.documentation_pages()]
    for name in sorted({name for page in pages for name in _OUTSIDE.findall(page)}):
        files.append(File.generated(config, name, abs_src_path=str(ROOT / name)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    return _OUTSIDE.sub(r"](\1", markdown).replace("](docs/", "](")
