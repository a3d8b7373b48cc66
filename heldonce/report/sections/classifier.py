"""A classifier's decisions, ranking and probabilities."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

from heldonce.core.views.records import (
    Calibration,
    Confusion,
    Drawing,
    Drawings,
    OperatingPoint,
    Points,
)
from heldonce.report.blocks import Block, Group, Matrix, Table
from heldonce.report.charts import Axis, Plot, Series
from heldonce.report.wording import words
from heldonce.report.wording.figures import count, figure, number, percent
from heldonce.results.evaluation import Evaluation

_COUNTS = {
    "caught": "Caught",
    "missed": "Missed",
    "false_alarms": "False alarms",
    "referred": "Referred",
    "flagged": "Flagged",
}
_HOURS = {"false_alarm_hours": "Hours on false alarms", "review_hours": "Hours of review"}
_DIAGONAL = [(0, 0), (1, 1)]

Drawn = Sequence[tuple[str, Drawing]]


def classifier_blocks(result: Evaluation, drawings: Drawings) -> Iterator[Block]:
    points = result.operating_points
    if points:
        yield _operating_table(result, points, drawings.minutes_per_flag)
    drawn = [(f"c{at}", each) for at, each in enumerate(drawings.models)]
    own = {row.model: row for row in points if row.rule == "own"}
    charts: list[Block] = []
    if ranked := [(colour, each) for colour, each in drawn if each.roc]:
        charts += [_cost(ranked, own, drawings.has_costs), *_ranking(ranked, own)]
    if graded := [(colour, each) for colour, each in drawn if each.reliability]:
        charts.append(_reliability(graded, result.calibration))
    if useful := [(colour, each) for colour, each in drawn if each.net_benefit]:
        charts.append(_decision_curve(useful))
    matrices = [_matrix(row) for row in result.confusion]
    small = [each for each in matrices if len(each.head) <= 4]
    yield from [Group(charts)] if charts else []
    yield from _calibration_table([each for each in result.calibration if each.slope])
    yield from [Group(small)] if small else []
    yield from (each for each in matrices if each not in small)


def _operating_table(
    result: Evaluation, points: Sequence[OperatingPoint], minutes: float | None
) -> Table:
    first = points[0].model
    shown = [row for row in points if row.rule == "own"]
    strong = range(len(shown))
    shown += [row for row in points if row.rule != "own" and row.model == first]
    counts = [key for key in _COUNTS if getattr(shown[0], key) is not None]
    costs, hours = (
        ["cost"] * (shown[0].cost is not None),
        [key for key in _HOURS if getattr(shown[0], key) is not None],
    )
    rows = [
        [
            _rule(row),
            *(count(getattr(row, key) or 0) for key in counts),
            *(percent(getattr(row, key)) for key in ("recall", "precision")),
            *(number(getattr(row, key)) for key in costs),
            *(f"{getattr(row, key):,.2f}" for key in hours),
        ]
        for row in shown
    ]
    reading = "Bold rows are the models' own rules. " * bool(strong)
    reading += f"To flag is to predict `{words.short(result.positive)}`."
    if minutes is not None:
        reading += f" Reviewing one takes {minutes:g} minutes."
    if len(shown) > len(strong):
        reading += " The rows marked “if” only describe: to pick one here is to tune on these rows."
    head = ["Rule", *map(_COUNTS.__getitem__, counts), "Recall", "Precision"]
    head += ["Cost a row"] * len(costs) + [_HOURS[key] for key in hours]
    return Table("Operating points", head, rows, reading, words=(0,), strong=strong)


def _rule(row: OperatingPoint) -> str:
    model, threshold = words.short(row.model), row.threshold
    if row.rule != "own" and threshold is not None:
        return f"if {model} from {threshold:.{6 if 0.99 < threshold < 1 else 3}g}"
    return model if threshold is None else f"{model}, above {threshold:.3g}"


def _lines(drawn: Drawn, key: str, style: str = "line") -> list[Series]:
    # Reversed, so that the challenger is drawn on top.
    return [
        Series(getattr(each, key), colour, style, each.model) for colour, each in reversed(drawn)
    ]


def _cost(ranked: Drawn, own: Mapping[str, OperatingPoint], has_costs: bool) -> Plot:
    # Raw scores of different models share no scale.
    alike = [each for each in ranked if each[1].probabilities] or ranked[:1]
    first, what = alike[0][1], "Cost a row" if has_costs else "Error rate"
    series = _lines(alike, "cost")
    at, least = min(first.cost, key=lambda point: point[1])
    reading = f"In hindsight {words.short(first.model)} does best above {at:.3g}"
    reading += f" ({number(least)}), which flatters it."
    rule = own.get(first.model)
    if rule and rule.threshold is not None:
        heights = [y for each in series for _, y in each.points]
        upright = [(rule.threshold, min(heights)), (rule.threshold, max(heights))]
        series.insert(0, Series(upright, "grey", "dashed", "own rule"))
        reading += f" Its rule, {rule.threshold:.3g}, was fixed beforehand."
    if rule and rule.referred is not None:
        reading += " The curve refers no row."
    across = "Threshold on the " + ("probability" if first.probabilities else "score")
    title = f"{'Cost' if has_costs else 'Errors'} by threshold"
    return Plot.of(title, across, f"{what} (lower is better)", series, reading)


def _ranking(ranked: Drawn, own: Mapping[str, OperatingPoint]) -> Iterator[Plot]:
    share = ranked[0][1].positive_share
    rules = [
        Series([(row.recall, row.precision)], colour, "marker")
        for colour, each in ranked
        if (row := own.get(each.model)) and row.recall is not None and row.precision is not None
    ]
    chance = Series([(0, share), (1, share)], "grey", "dashed", "chance")
    recall, unit = "Recall: share of positives caught", (0, 1)
    yield Plot(
        "Precision and recall",
        Axis.over(recall, unit),
        Axis.over("Precision: share of flags that are right", unit),
        [chance, *_lines(ranked, "precision_recall"), *rules],
        f"Higher is better. Flagging at random is right for {percent(share)} of these rows."
        + " A dot marks a model's own rule." * bool(rules),
    )
    yield Plot(
        "ROC curve",
        Axis.over("Share of negatives flagged", unit),
        Axis.over(recall, unit),
        [Series(_DIAGONAL, "grey", "dashed", "chance"), *_lines(ranked, "roc")],
        "The nearer to the top left corner, the better a model ranks, whatever its threshold.",
    )


def _reliability(graded: Drawn, findings: Sequence[Calibration]) -> Plot:
    series = _lines(graded, "reliability", "joined")
    reach = [0, *(value for each in series for point in each.points for value in point)]
    across = Axis.over("Predicted probability", reach)
    ideal = Series([(0, 0), (across.high, across.high)], "grey", "dashed", "calibrated")
    off = [f"{words.short(r.model)} is off: {r.reason}." for r in findings if r.warned]
    reading = " ".join(off) or "No clear miscalibration, though few rows can hide some."
    event = f"Each dot is a bin of the probability of {findings[0].event}. " if findings else ""
    up = Axis.over("Share observed in these rows", reach)
    return Plot("Calibration", across, up, [ideal, *series], event + reading)


def _calibration_table(findings: Sequence[Calibration]) -> Iterator[Table]:
    if findings:
        yield Table(
            "Calibration in figures",
            ["Model", "Slope (ideal: 1)", "Intercept (ideal: 0)", "Observed / expected (ideal: 1)"],
            [
                [r.model, *map(figure, (r.slope, r.intercept, r.observed_expected))]
                for r in findings
            ],
            "A slope under 1 means that the risks are too extreme. An intercept under 0, or fewer "
            "events observed than expected, means that they are too high overall.",
        )


def _decision_curve(useful: Drawn) -> Plot:
    share = useful[0][1].positive_share
    reach = min(max(10 * share, 0.05), 0.99)

    def visible(points: Points) -> Points:
        """End a curve where it falls well below flagging nobody."""
        return list(takewhile(lambda at: at[0] <= reach and at[1] >= -share / 4, points))

    everyone = [(at, share - (1 - share) * at / (1 - at)) for at, _ in useful[0][1].net_benefit]
    series = [
        Series([(0, 0), (reach, 0)], "grey", "line", "flag none"),
        Series(visible(everyone), "grey", "dashed", "flag all"),
        *(replace(each, points=visible(each.points)) for each in _lines(useful, "net_benefit")),
    ]
    reading = (
        "The threshold is the risk at which acting becomes worthwhile. A model is useful at the "
        "thresholds where its line is above both grey ones."
    )
    return Plot.of("Decision curve", "Threshold", "Net benefit (higher is better)", series, reading)


def _matrix(row: Confusion) -> Matrix:
    cut = len(row.truth) < row.classes or any(row.elsewhere)
    lines = []
    for at, truth in enumerate(row.truth):
        counts = row.counts[at] + [row.elsewhere[at]] * cut
        total = sum(counts) or 1
        cells = [(count(each), each / total, to == at) for to, each in enumerate(counts)]
        lines.append((str(truth), cells))
    reading = f"{percent(row.right)} of the decisions name the true class."
    if cut:
        shown = f"{len(lines)} of {row.classes:,} classes"
        reading += f" Shown: the {shown} with the most errors."
    head = [*map(str, row.decided), *["any other"] * cut]
    return Matrix(
        f"Confusion matrix of {words.short(row.model)}", head, lines, reading, ("truly", "decided")
    )
