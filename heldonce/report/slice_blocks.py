"""Gains and scores by slice."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from heldonce.core.inference.breakdown import Gain
from heldonce.core.inference.comparison import Score
from heldonce.errors import counted
from heldonce.report import words
from heldonce.report.blocks import Block, Group, Table, Text
from heldonce.report.charts import Bar, Forest
from heldonce.report.figures import figure
from heldonce.results.evaluation import Evaluation

MOST_CHARTS, MOST_SLICES, MOST_METRICS = 12, 20, 4
UNCORRECTED = "Descriptive: the intervals are not corrected for their number."


def slice_blocks(result: Evaluation) -> Iterator[Block]:
    challenger, _ = result.pair
    deciding = next(iter(words.metric_names(result)), None)
    charts: dict[tuple[str, str], list[Score]] = defaultdict(list)
    scores: dict[tuple[str, ...], Score] = {}
    for row in result.scores:
        # The sites of a look have a section of their own.
        if row.slice and (result.site_column not in row.slice or row.set == "development"):
            scores[(*_place(row), row.model, row.metric)] = row
            if (row.model, row.metric) == (challenger, deciding):
                charts[row.set, ", ".join(row.slice)].append(row)
    gains = {
        _place(row): row
        for row in result.gains
        if (row.challenger, row.metric) == (challenger, deciding)
    }
    keys = sorted(charts, key=lambda key: key[0] == "development")
    folded: list[Block] = []
    for key in keys[:MOST_CHARTS]:
        chart, tables = _slices(result, charts[key], scores, gains)
        if key[0] == "development" and keys[0][0] != "development":
            folded += [chart, *tables]
        else:
            yield chart
            yield from [Group(tables, "Other metrics on these slices")] if tables else []
    if folded:
        yield Group(folded, "The slices on the development rows")
    if keys and len(result.comparisons) > 1:
        yield Text("Slices are drawn for the first challenger; the result JSON has all.", "soft")
    if cut := words.first_of(keys[:MOST_CHARTS], keys, "slicing"):
        yield Text(cut, "soft")


def _place(row: Score | Gain) -> tuple[str, str]:
    return row.set, repr(row.slice)


def _slices(
    result: Evaluation,
    every: list[Score],
    scores: dict[tuple[str, ...], Score],
    gains: dict[tuple[str, str], Gain],
) -> tuple[Forest, list[Block]]:
    worse = [row for row in every if (found := gains.get(_place(row))) and (found.high or 0) < 0]
    shown, cut = every, ""
    if len(every) > MOST_SLICES:
        shown = sorted(every, key=lambda row: (row not in worse, -row.rows))[:MOST_SLICES]
        cut = words.first_of(shown, every, "slice") + " Losses come first, then the largest."
    first, bars = every[0], []
    paired = gains.get(_place(first))
    for row in shown:
        name, detail = words.slice_name(row.slice), [_size(row)]
        if paired and (gain := gains.get(_place(row))):
            for model in (gain.challenger, gain.baseline):
                score = scores.get((*_place(row), model, row.metric))
                detail += [f"{words.short(model, 30)} {figure(score)}"] if score else []
            bars.append(gain_bar(name, gain, "\n".join(detail)))
        else:
            bars.append(Bar.of(name, row, detail="\n".join(detail)))
    title = f"{words.directed(result, first.metric)} of {words.short(first.model)}"
    reading = UNCORRECTED + cut
    if paired:
        title = gain_title(paired)
        reading = f"{_losses([gains.get(_place(row)) for row in every])} {reading}"
    where = f", by {words.short(', '.join(first.slice or ()))}, on {words.set_name(first.set)}"
    others = [
        metric
        for metric in words.metric_names(result)[1:]
        if (*_place(first), first.model, metric) in scores
    ][:MOST_METRICS]
    table = Table(
        f"{words.short(first.model)}{where}",
        ["Slice", *(words.directed(result, metric) for metric in others)],
        [
            [words.slice_name(row.slice)]
            + [figure(scores.get((*_place(row), row.model, each))) for each in others]
            for row in shown
        ],
    )
    return Forest(title + where, bars, reading, zero=bool(paired)), [table] if others else []


def _losses(gains: Sequence[Gain | None]) -> str:
    """Say nothing in favour of a slice that has no interval to trust."""
    judged = [each for each in gains if each and each.high is not None and not each.reason]
    worse, unknown = (
        sum(bool(each and (each.high or 0) < 0) for each in gains),
        len(gains) - len(judged),
    )
    said = f"The challenger is clearly worse in {worse} of {len(gains)} slices."
    if not worse:
        judged_slices = f"none of the {counted(len(judged), 'slice')} that can be judged"
        said = (
            f"The challenger is clearly worse in {judged_slices if unknown else 'no slice'}."
            * bool(judged)
        )
    return (
        said + f" There is too little data to tell in {counted(unknown, 'slice')}." * bool(unknown)
    ).strip()


def _size(row: Score) -> str:
    """With the score's caveat, without the details after its colon."""
    caveat = (row.reason or "").partition(":")[0]
    return words.joined(counted(row.rows, "row"), caveat)


def gain_title(row: Gain) -> str:
    challenger, baseline, metric = map(words.short, (row.challenger, row.baseline, row.metric))
    return f"Gain of {challenger} over {baseline} in {metric}"


def gain_bar(label: str, row: Gain, detail: str) -> Bar:
    return Bar.of(label, row, "fail" if (row.high or 0) < 0 else "c0", detail)
