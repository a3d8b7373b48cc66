"""The monitored windows as one flat table, with a row for each window and watched model."""

import csv
import io

from heldonce.report.wording.monitoring import change_parts
from heldonce.results.monitoring import Monitoring, Window

_ENDS = ("estimate", "low", "high")
COLUMNS = (
    *("start", "end", "model", "version", "status", "rows", "labelled", "metric", *_ENDS),
    *("reference", "estimated", "estimated_low", "estimated_high", "change_from_mix"),
    *("other_change", "feed", "drifted", "not_tested"),
)


def history_csv(result: Monitoring) -> str:
    text = io.StringIO()
    rows = (_row(result, window, model) for window in result.windows for model in result.watched)
    csv.writer(text, lineterminator="\n").writerows([COLUMNS, *(map(_cell, row) for row in rows)])
    return text.getvalue()


def _row(result: Monitoring, window: Window, model: str) -> list[object]:
    score, expected = result.score_in(window, model), window.estimate_of(model)
    status = "ok" if window.degraded and model not in window.degraded else window.status
    return [
        *(window.start, window.end, model, "; ".join(window.versions), status),
        *(window.rows, window.labelled, result.reference.metric),
        *(getattr(score, end, None) for end in _ENDS),
        result.reference_of(model).estimate,
        *(getattr(expected, end, None) for end in _ENDS),
        *(change_parts(result, window, model) or (None, None)),
        "; ".join(f"{each.kind} {each.column or ''}".strip() for each in window.feed),
        "; ".join(each.column for each in window.drifted),
        "; ".join(each.column for each in window.untested),
    ]


def _cell(value: object) -> object:
    """A spreadsheet would run a name that begins like a formula."""
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky else value
