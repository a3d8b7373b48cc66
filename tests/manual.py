"""Reading the manual's examples from its Markdown."""

import re
from dataclasses import dataclass
from itertools import pairwise

import pytest
from markdown_it import MarkdownIt

NUMBER = re.compile(r"-?\d+\.\d+")


@dataclass
class Block:
    language: str
    text: str
    runs: bool

    @property
    def commands(self):
        return self.text.replace("\\\n", " ").splitlines()


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, language=None):
    found = tokens(page)
    return [
        Block(token.info, token.content, not before.content.startswith("<!-- not run"))
        for before, token in pairwise(found)
        if token.type == "fence" and language in (None, token.info)
    ]


def assert_shows(output, shown):
    """`...` skips lines, wrapping is free, and other library versions may move the digits."""
    output, shown = (re.sub(r"about [\d,]+ new", "about N new", text) for text in (output, shown))
    said = " ".join(output.split())
    for passage in re.split(r"(?m)^ *\.\.\.$", shown):
        passage = " ".join(passage.split())
        found = re.search(f"({NUMBER.pattern})".join(map(re.escape, NUMBER.split(passage))), said)
        assert found, f"{passage}\n\nis not in\n\n{output}"
        expected = [float(number) for number in NUMBER.findall(passage)]
        assert list(map(float, found.groups())) == pytest.approx(expected, abs=0.02)
        said = said[found.end() :]
