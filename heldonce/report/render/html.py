"""Blocks as one HTML file with inline SVG, no script and no request."""

import re
from collections.abc import Iterable
from functools import cache
from html import escape

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from heldonce.report.blocks import Answer, Block, Heading
from heldonce.report.wording.words import OWN_BACKTICK, backtick_guard, sentences, short
from heldonce.results.record import Record

LONGEST_PROSE = 1500
_LETTER = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
_RIGHT_TO_LEFT = re.compile(f"{_LETTER}+(?:[ _-]+{_LETTER}+)*")
_DIRECTION_MARKS = re.compile("[\u202a-\u202e\u2066-\u2069]")


def as_html(record: Record, blocks: Iterable[Block]) -> str:
    """Each heading begins a section. One that nothing follows is left out."""
    sections: list[tuple[Heading, list[Block]]] = [(Heading(""), [])]
    for block in blocks:
        if isinstance(block, Heading):
            sections.append((block, []))
        else:
            sections[-1][1].append(block)
    top, template = sections[0][1], _environment().get_template("report.html")
    return template.render(
        record=record,
        guard=backtick_guard(record),
        headline=next(each.headline for each in top if isinstance(each, Answer)),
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
        loader=PackageLoader("heldonce.report.render", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"prose": _prose, "name": _name, "short": short, "sentences": sentences}
    return pages


def _name(text: object, most: int = 80) -> Markup:
    """Set right-to-left words apart, or they would pull the figures beside them out of order."""
    escaped = str(escape(_DIRECTION_MARKS.sub("", short(text, most))))
    return Markup(_RIGHT_TO_LEFT.sub(r"<bdi>\g<0></bdi>", escaped))


@pass_context
def _prose(context: Context, text: object) -> Markup:
    """Messages quote names in backticks. The text is escaped before any tag is added."""
    marked = re.sub(
        "`([^`]+)`", r"<code>\1</code>", str(_name(context["guard"](str(text)), LONGEST_PROSE))
    )
    return Markup(marked.replace(OWN_BACKTICK, "`"))
