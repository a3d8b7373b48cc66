"""A result's JSON as a page and as a summary."""

from heldonce.core.records import parsed
from heldonce.core.views.records import Drawings
from heldonce.report import outlines
from heldonce.report.render.html import as_html
from heldonce.report.render.markdown import as_markdown
from heldonce.results.evaluation import Evaluation


def report_page(parts, drawings, spec):
    result = parsed(Evaluation, parts)
    return as_html(result, outlines.page(result, drawings or Drawings(), spec))


def summary(parts):
    result = parsed(Evaluation, parts)
    return as_markdown(result, outlines.summary(result))
