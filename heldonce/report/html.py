"""Blocks as one HTML file with inline SVG, no script and no request."""

import re
from collections.abc import Iterable
from functools import cache
from html import escape

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from heldonce.report.blocks import Block, Decision, Heading
from heldonce.report.words import sentences, short
from heldonce.results.record import Record

LONGEST_PROSE = 1500


def as_html(record: Record, blocks: Iterable[Block]) -> str:
    """Each heading begins a section. One that nothing follows is left out."""
    sections: list[tuple[str, list[Block]]] = [("", [])]
    for block in blocks:
        if isinstance(block, Heading):
            sections.append((block.text, []))
        else:
            sections[-1][1].append(block)
    top, template = sections[0][1], _environment().get_template("report.html")
    return template.render(
        record=record,
        # A monitoring page that shows nothing new must be the same file.
        dated=record.kind != "monitor",
        headline=next(each.headline for each in top if isinstance(each, Decision)),
        top=top,
        sections=[each for each in sections[1:] if each[1]],
    )


def embedded(page: str) -> str:
    """Put a page into a frame for a notebook, so that its styles cannot reach the other cells."""
    # In a frame, a link to a section would load the notebook's own address.
    page = page.replace("</style>", "nav { display: none; }</style>", 1)
    style = "width:100%;height:720px;border:1px solid #dde2e9;background:#fff"
    return (
        f'<iframe sandbox title="heldonce report" style="{style}" srcdoc="{escape(page)}"></iframe>'
    )


@cache
def _environment() -> Environment:
    pages = Environment(
        loader=PackageLoader("heldonce.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"prose": _prose, "short": short, "sentences": sentences}
    return pages


def _prose(text: object) -> Markup:
    """Messages quote names in backticks. The text is escaped before any tag is added."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", escape(short(text, LONGEST_PROSE))))
