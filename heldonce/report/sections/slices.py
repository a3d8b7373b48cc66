"""Gains and scores by slice."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from math import inf

from heldonce.core.inference.breakdown import Gain
from heldonce.core.inference.comparison import Score
from heldonce.errors import counted
from heldonce.report.blocks import Block, Group, Table, Text
from heldonce.report.charts import Bar, Forest
from heldonce.report.sections.forecasts import of_forecast
from heldonce.report.wording import words
from heldonce.report.wording.figures import figure
from heldonce.report.wording.plain import verdict_of
from heldonce.results.evaluation import Evaluation

MOST_CHARTS, MOST_CHALLENGERS, MOST_SLICES, MOST_METRICS = 12, 8, 20, 4
UNCORRECTED = "These only describe: among many intervals, one may stand out by chance."


def slice_blocks(result: Evaluation) -> Iterator[Block]:
    """With several challengers, each one's slices come under its own name and verdict."""
    if len(result.comparisons) < 2:
        yield from _of_model(result, result.pair[0], MOST_CHARTS)
        return
    shown = result.comparisons[:MOST_CHALLENGERS]
    for name in (each.challenger for each in shown):
        if blocks := list(_of_model(result, name, max(MOST_CHARTS // len(shown), 2))):
            yield Text(f"`{name}`: {words.VERDICTS[verdict_of(result, name)].lower()}", "strong")
            yield from blocks
    if any(row.slice for row in result.scores) and len(shown) < len(result.comparisons):
        yield Text(words.first_of(shown, result.comparisons, "challenger"), "soft")


def _of_model(result: Evaluation, challenger: str, most: int) -> Iterator[Block]:
    deciding = next(iter(words.metric_names(result)), None)
    charts: dict[tuple[str, str], list[Score]] = defaultdict(list)
    scores: dict[tuple[str, ...], Score] = {}
    for row in result.scores:
        # The sites of a look, and a forecast's steps and series, have sections of their own.
        if (
            row.slice
            and not of_forecast(result, row)
            and (result.site_column not in row.slice or row.set == "development")
        ):
            scores[(*_place(row), row.model, row.metric)] = row
            if (row.model, row.metric) == (challenger, deciding):
                charts[row.set, ", ".join(row.slice)].append(row)
    gains = {
        _place(row): row
        for row in result.gains
        if (row.challenger, row.metric) == (challenger, deciding)
    }
    losing = {(g.set, ", ".join(g.slice or ())) for g in gains.values() if (g.high or 0) < 0}
    keys = sorted(
        charts, key=lambda key: (key[0] == "development", len(charts) > most and key not in losing)
    )
    folded: list[Block] = []
    for key in keys[:most]:
        chart, tables = _slices(result, charts[key], scores, gains)
        if key[0] == "development" and keys[0][0] != "development":
            folded += [chart, *tables]
        else:
            yield chart
            yield from [Group(tables, "Other metrics on these slices")] if tables else []
    if folded:
        yield Group(folded, "The slices on the development rows")
    if cut := words.first_of(keys[:most], keys, "slicing"):
        yield Text(cut, "soft")


def worst_first(result: Evaluation, rows: Sequence[Score], most: int) -> Sequence[Score]:
    """Cut one model's slices to a list that keeps the worst by score and by gain."""
    if len(rows) <= most:
        return rows
    sign = 1 if words.higher_is_better(result, rows[0].metric) else -1
    gains = {_place(g): g for g in result.gains if g.challenger == rows[0].model}

    def gain(at: int, end: str) -> float:
        value = getattr(gains.get(_place(rows[at])), end, None)
        return inf if value is None else float(value)

    def score(at: int, end: str) -> float:
        value = getattr(rows[at], end)
        return inf if value is None else float(sign * value)

    # A small slice can look worst by chance, so the surest to be bad are kept too.
    keys = [(score, "estimate"), (score, "high" if sign > 0 else "low")]
    keys += [(gain, "high"), (gain, "gain")] if gains else []
    orders = [sorted(range(len(rows)), key=partial(key, end=end)) for key, end in keys]
    return [rows[at] for at in list(dict.fromkeys(chain(*zip(*orders, strict=True))))[:most]]


def _place(row: Score | Gain) -> tuple[str, str]:
    return row.set, repr(row.slice)


def _slices(
    result: Evaluation,
    every: list[Score],
    scores: dict[tuple[str, ...], Score],
    gains: dict[tuple[str, str], Gain],
) -> tuple[Forest, list[Block]]:
    shown, cut = worst_first(result, every, MOST_SLICES), ""
    if len(shown) < len(every):
        cut = words.first_of(shown, every, "slice") + " The worst are among them."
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
