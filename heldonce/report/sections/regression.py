"""The errors of predicted values, and the coverage of prediction intervals."""

from collections.abc import Iterator, Sequence

from heldonce.core.inference.intervals import Interval
from heldonce.core.views.records import Coverage, Drawing, Drawings, Residuals
from heldonce.errors import counted
from heldonce.report.blocks import Block, Group, Table
from heldonce.report.charts import Axis, Bar, Forest, Plot, Series, band
from heldonce.report.wording import words
from heldonce.report.wording.figures import figure, number, percent
from heldonce.results.evaluation import Evaluation

MOST_SLICES = 30


def regression_blocks(result: Evaluation, drawings: Drawings) -> Iterator[Block]:
    found = {row.model: row for row in result.residuals}
    if found:
        yield _totals(list(found.values()))
    drawn = [each for each in drawings.models if each.model in found]
    # One scale, so that the models can be compared by eye.
    heights = [y for each in drawn for _, *ys in (*each.errors, *each.error_bands) for y in ys]
    up = Axis.over("Error: predicted minus actual", [0, *heights])
    if drawn:
        yield Group([_cloud(m, found[m.model], f"c{at}", up) for at, m in enumerate(drawn)])
    coverage = result.coverage
    for model in dict.fromkeys(row.model for row in coverage):
        yield _coverage([row for row in coverage if row.model == model])


def _totals(rows: Sequence[Residuals]) -> Table:
    first = rows[0].bias
    if first.low is None or first.high is None:
        finding = "has a bias without an interval"
    elif first.low <= 0 <= first.high:
        finding = "is not shown to be too high or too low in total"
    else:
        finding = f"predicts too {'much' if first.low > 0 else 'little'} in total"
    return Table(
        "Bias of the total",
        ["Model", "Predicted total", "Actual total", "Total is off by", "Mean error"],
        [
            [
                row.model,
                number(row.predicted_total),
                number(row.actual_total),
                _share(row.total_bias, "+"),
                figure(row.bias),
            ]
            for row in rows
        ],
        f"{words.short(rows[0].model)} {finding}. Above zero is too much; zero is best.",
    )


def _share(row: Interval, sign: str) -> str:
    estimate, low, high = (percent(each, sign) for each in (row.estimate, row.low, row.high))
    return estimate if row.low is None else f"{estimate} [{low}, {high}]"


def _cloud(drawn: Drawing, row: Residuals, colour: str, up: Axis) -> Plot:
    bands = drawn.error_bands
    across = Axis.over("Predicted value", [point[0] for point in (*drawn.errors, *bands)])
    series = [
        Series([(across.low, 0), (across.high, 0)], "grey", "dashed"),
        band([(x, low, high) for x, low, _, high in bands], colour, "middle 90%"),
        Series(drawn.errors, colour, "cloud"),
        Series([(x, median) for x, _, median, _ in bands], colour, "joined", "median"),
    ]
    reading = (
        f"Nine errors in ten lie between {number(row.p05)} and {number(row.p95)}. "
        f"The dots are {counted(len(drawn.errors), 'row')}; the band and the median use all."
    )
    return Plot(f"Residuals of {words.short(row.model)}", across, up, series, reading)


def _coverage(rows: Sequence[Coverage]) -> Forest:
    slices = [row for row in rows if row.slice]
    shown, cut = slices, ""
    if len(slices) > MOST_SLICES:
        shown = sorted(slices, key=lambda row: row.high or 1)[:MOST_SLICES]
        cut = words.first_of(shown, slices, "slice") + " The worst covered come first."
    bars = []
    for row in [*(row for row in rows if not row.slice), *shown]:
        label = words.slice_name(row.slice) or "All rows"
        if row.width:
            label = f"Width {number(row.width[0])} to {number(row.width[1])}"
        detail = f"{counted(row.rows, 'row')} · mean width {number(row.mean_width)}"
        bars.append(Bar.of(label, row, detail=detail))
    overall = rows[0].estimate
    return Forest(
        f"Coverage of the prediction intervals of {words.short(rows[0].model)}",
        bars,
        "The share of actual values inside the interval. It should match the level that the "
        f"intervals were built for, at every width and in every slice.{cut}",
        mark=None if overall is None else (overall, "all rows"),
    )
