"""Scores on each set, and by group."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from heldonce.core.fitting.records import Standing
from heldonce.core.inference.comparison import Score
from heldonce.core.severities import Tally
from heldonce.errors import counted
from heldonce.report.blocks import Block, Table, Text
from heldonce.report.charts import Bar, Forest
from heldonce.report.sections.slices import UNCORRECTED, gain_bar, gain_title
from heldonce.report.wording import words
from heldonce.report.wording.figures import figure, number
from heldonce.report.wording.sentences import detectable, over_previous_run
from heldonce.results.evaluation import Evaluation

MOST_SETS, MOST_MODELS, MOST_METRICS, METRICS_A_TABLE = 8, 12, 16, 4
MOST_GAINS, MOST_REASONS, MOST_KINDS = 20, 4, 40


def score_blocks(result: Evaluation) -> Iterator[Block]:
    by_set = defaultdict(list)
    for row in result.scores:
        if not row.slice and row.set != "development":
            by_set[row.set].append(row)
    if result.pooled_gains:
        yield Text(
            "These figures are over all rows together, so large sites count for more, and the "
            "intervals hold for these sites only. The verdict is on the average site, under Sites."
        )
    names = sorted(by_set, key=lambda name: name not in words.SETS)
    for name in names[:MOST_SETS]:
        rows = by_set[name]
        deciding = [row for row in rows if row.metric == rows[0].metric]
        where = f"On {words.set_name(name)} ({counted(rows[0].rows, 'row')})"
        reading = "Overlapping intervals do not mean a tie: the paired gain is the test."
        yield _ranking(result, where, deciding, reading * (len(deciding) > 1))
        yield from _other_metrics(result, rows)
    if cut := words.first_of(names[:MOST_SETS], names, "set"):
        yield Text(cut, "soft")
    whole = [row for row in result.gains if not row.slice]
    if gains := [row for row in whole if row.set != "development"][:MOST_GAINS]:
        bars = [gain_bar(row.set, row, counted(row.rows, "row")) for row in gains]
        yield Forest(f"{gain_title(gains[0])}, by set", bars, UNCORRECTED, zero=True)
    if result.tallies:
        yield tallies_table(result.tallies)
    yield from _by_group(result)


def leaderboard_blocks(result: Evaluation, margin: float | None) -> Iterator[Block]:
    if not (board := result.leaderboard):
        return
    reading = (
        "Best first, on the development rows only; the intervals come from the variation between "
        f"folds. `naive` is {words.naive_name(result)}."
    )
    yield _ranking(result, "Nested cross-validation", board, reading)
    if gain := result.development_gain:
        reading = "This compares the two recipes, and is no verdict on the fitted models."
        bar = gain_bar("Paired by fold", gain, gain.reason or "")
        title = f"{gain_title(gain)}, in nested cross-validation"
        mark = (margin, f"margin {margin:g}") if margin else None
        yield Forest(title, [bar], reading, zero=True, mark=mark)
    yield from [Text(said)] if (said := over_previous_run(result)) else []
    rows = [r for r in result.scores if r.set == "development" and not r.slice]
    yield from _other_metrics(result, rows)
    power = detectable(result) if result.power and result.kind == "develop" else ""
    if power:
        yield Text(power)


def _ranking(
    result: Evaluation, where: str, rows: Sequence[Score | Standing], reading: str
) -> Forest:
    challenger, baseline = result.pair
    roles = {baseline: ("c1", "baseline")}
    if baseline and len(result.comparisons) < 2:
        roles[challenger] = ("c0", "challenger")
    bars = []
    for row in rows:
        colour, role = roles.get(row.model, ("grey" if len(roles) > 1 else "c0", ""))
        detail = words.joined(role, row.reason)
        bars.append(Bar.of(row.model, row, colour=colour, detail=detail))
    return Forest(f"{where}: {words.directed(result, rows[0].metric)}", bars, reading)


def _other_metrics(result: Evaluation, rows: Sequence[Score]) -> Iterator[Block]:
    cells = {(row.model, row.metric): row for row in rows}
    models = list(dict.fromkeys(row.model for row in rows))
    metrics = list(dict.fromkeys(row.metric for row in rows))[1:]
    shown = models[:MOST_MODELS]
    for start in range(0, min(len(metrics), MOST_METRICS), METRICS_A_TABLE):
        some = metrics[start : start + METRICS_A_TABLE]
        table = [[cells.get((model, metric)) for metric in some] for model in shown]
        reading = _reasons([cell for line in table for cell in line if cell])
        if start + METRICS_A_TABLE >= MOST_METRICS:
            reading += words.first_of(metrics[:MOST_METRICS], metrics, "other metric")
        yield Table(
            "",
            ["Model", *(words.directed(result, metric) for metric in some)],
            [[model, *map(figure, line)] for model, line in zip(shown, table, strict=True)],
            reading + words.first_of(shown, models, "model"),
        )


def _reasons(rows: Sequence[Score]) -> str:
    said = (f"{row.metric}: {row.reason}." for row in rows if row.reason)
    return " ".join(list(dict.fromkeys(said))[:MOST_REASONS])


def tallies_table(tallies: Sequence[Tally]) -> Table:
    weights = {row.kind: row.weight for row in tallies}
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for row in tallies:
        counts[row.model][row.kind] = row.count
    kinds = list(weights)[:MOST_KINDS]
    rows = [
        [
            model,
            ", ".join(f"{own.get(kind, 0):,} {words.short(kind, 30)}" for kind in kinds),
            f"{sum(own.values()):,}",
            f"{sum(weights[kind] * found for kind, found in own.items()):,g}",
        ]
        for model, own in counts.items()
    ]
    weighing = ", ".join(f"{words.short(kind, 30)} {weights[kind]:g}" for kind in kinds)
    reading = f"Weights: {weighing}.{words.first_of(kinds, list(weights), 'kind')}"
    head = ["Model", "Errors by kind", "All errors", "Weighted by severity"]
    return Table("Errors by kind", head, rows, reading, words=(1,))


def _by_group(result: Evaluation) -> Iterator[Block]:
    if every := result.by_group:
        shown = every[: 2 * MOST_MODELS]
        rows = [
            [
                f"{words.short(row.model)}: {words.directed(result, row.metric)}",
                figure(row.pooled),
                figure(row.equal_groups),
                *map(number, (row.worst, row.median, row.best)),
                f"{row.defined:,} of {row.groups:,}",
            ]
            for row in shown
        ]
        head = ["Model", "All rows", "Groups weigh the same", "Worst group", "Median", "Best"]
        reading = (
            "Large groups dominate the figure of all rows; a gap shows that small ones differ."
        )
        reading += words.first_of(shown, every, "row")
        yield Table("All rows, and by group", [*head, "Defined in"], rows, reading, words=(0,))
