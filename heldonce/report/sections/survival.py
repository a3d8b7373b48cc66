"""Risk groups: what a survival model predicted, and what happened."""

from collections.abc import Iterator

from heldonce.core.views.records import Drawing, Drawings
from heldonce.report.blocks import Block, Group, Table
from heldonce.report.charts import Axis, Plot, Series
from heldonce.report.wording import words
from heldonce.report.wording.figures import figure, number
from heldonce.results.evaluation import Evaluation


def survival_blocks(result: Evaluation, drawings: Drawings) -> Iterator[Block]:
    if not result.risk_groups:
        return
    yield Table(
        "Risk groups",
        ["Model", "Group", "Rows", "Events seen", "Predicted risk", "Observed risk"],
        [
            [
                words.short(row.model),
                str(row.group),
                f"{row.rows:,}",
                f"{row.events:,}",
                number(row.predicted),
                figure(row.observed),
            ]
            for row in result.risk_groups
        ],
        f"Each model sorts the rows into equal groups by its risk of {result.positive}, the lowest "
        "first. The observed risk allows for the rows that were not followed that long.",
        words=(0,),
    )
    drawn = [each for each in drawings.models if each.risk_curves]
    heights = [0, *(y for each in drawn for curve in each.risk_curves for _, y in curve)]
    yield Group([_curves(each, Axis.over("Share with the event", heights)) for each in drawn])


def _curves(drawing: Drawing, up: Axis) -> Plot:
    curves = drawing.risk_curves
    series = [Series(each, f"c{at}", "line", f"group {at + 1}") for at, each in enumerate(curves)]
    across = Axis.over("Time, in the target's unit", [x for each in curves for x, _ in each])
    reading = (
        "Kaplan-Meier curves. The further apart they are, the better the model sorts the rows."
    )
    return Plot(
        f"Events by risk group of {words.short(drawing.model)}", across, up, series, reading
    )
