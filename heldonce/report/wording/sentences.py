"""Findings beside the verdict, in sentences."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from heldonce.core.fitting.records import Ablation
from heldonce.core.inference.intervals import Interval
from heldonce.errors import counted, listed
from heldonce.protocols.schema import NAIVE
from heldonce.report.wording.figures import figure, number
from heldonce.report.wording.words import amount, naive_name
from heldonce.results.evaluation import Evaluation


def unsupported_components(ablation: Ablation) -> list[str]:
    return [
        f"The claim is about components, and `{each.component}` is not shown to help: it adds "
        f"{figure(each)}. The verdict is on the whole model."
        for each in ablation.effects
        if each.low is None or each.low <= 0
    ]


def behind_naive(result: Evaluation) -> list[str]:
    """A rule that only compares the two finalists would not show this."""
    metric, *_ = result.metrics
    scores = {
        row.model: row.estimate
        for row in result.scores
        if (row.set, row.slice, row.metric) == ("holdout", None, metric.name)
    }
    naive, sign = scores[NAIVE], 1 if metric.higher_is_better else -1
    behind = [
        f"`{name}` ({number(score)})"
        for name, score in scores.items()
        if score is not None and naive is not None and sign * (naive - score) > 0
    ]
    if not behind or result.baseline == NAIVE:
        return []
    return [
        f"On the holdout, {naive_name(result)} ({number(naive)}) has a better {metric.name} than "
        f"{' and '.join(behind)}. Whatever the verdict, check that a model is worth using here."
    ]


def curve_reading(helps: bool | None, doubling: Interval, metric: str) -> str:
    if doubling.low is None:
        return "Whether more data would help is unknown: there are too few rows to halve."
    found = f"going from half the rows to all gains {figure(doubling)} in {metric}"
    if helps is None:
        return f"Cannot tell whether more data would help: {found}."
    if helps:
        return f"More data would probably help: {found}."
    return f"More data would hardly help this recipe: {found}. Try other features or models."


def detectable(result: Evaluation) -> str:
    power, pair = result.power, f"{result.challenger} over {result.baseline}"
    if power is None:
        return ""
    if power.detectable_gain is None:
        return f"What the holdout could detect is unknown: {power.reason}."
    sentence = (
        f"The holdout's {counted(power.units, power.unit)} would detect a gain of "
        f"{number(power.detectable_gain)}: that would clear the margin four times in five. In "
        f"nested CV the gain of {pair} is {number(power.observed_gain)}"
    )
    if power.units_needed is None:
        return f"{sentence}, which is not above the margin: a pass is unlikely."
    if power.units_needed > power.units:
        days = result.split.holdout_days if result.split else None
        growth = power.units_needed / power.units
        needed = f"about {amount(power.units_needed, power.unit, growth, days)}"
        return f"{sentence}, which needs {needed}: the look may well be inconclusive."
    return f"{sentence}, so the holdout is large enough."


def before_the_look(result: Evaluation, rows: int) -> str:
    return (
        f"{detectable(result)}\nScore {result.challenger} against {result.baseline} on the "
        f"{rows:,} holdout rows? It can be done once."
    )


def next_look(before: Evaluation, rows: int) -> str:
    assert before.look is not None
    return f"Take look {before.look.number + 1} of {before.look.planned} on {rows:,} new rows?"


def design_notes(result: Evaluation) -> Iterator[str]:
    """Say what the verdict is about, where that is not one fitted model on one holdout."""
    if note := result.design.wording.note:
        yield note
    if result.look and result.look.planned > 1:
        earlier = "holds the evidence of all looks so far, and " * (result.look.number > 1)
        yield (
            f"This is look {result.look.number} of {result.look.planned}. The interval of each "
            f"condition {earlier}is widened so that the error rate holds over all of them. The "
            "scores are of this look's rows alone."
        )
    if not result.site_column:
        return
    if not result.pooled_gains:
        yield "Fewer than three sites could be scored, so the verdict is about these sites only."
    left_out = {
        (each.metric, site): None
        for each in result.pooled
        for site in each.left_out
        if each.model != NAIVE
    }
    left_out |= {
        (each.metric, site): None for each in result.pooled_gains for site in each.left_out
    }
    for metric, pairs in groupby(sorted(left_out), itemgetter(0)):
        sites = listed((site for _, site in pairs), 20)
        yield f"The pooled {metric} leaves out {sites}, where it is undefined or has no interval."


def forecast_notes(result: Evaluation) -> Iterator[str]:
    if not (facts := result.forecast):
        return
    if facts.one_origin:
        yield (
            "Each series has one origin, so the intervals are over the series, and the result is "
            "about that origin alone. Another week may differ for all series at once. Use three "
            "or more origins to allow for that."
        )
    if facts.unscaled:
        yield (
            f"{counted(facts.unscaled, 'series')} had not changed over a season before some "
            "origin, being constant or too short. Their errors there have no scale, so `mase` and "
            "`rmsse` leave them out. `mae` and `wape` count them."
        )


def over_previous_run(result: Evaluation) -> str | None:
    if not (run := result.previous):
        return None
    changes = [
        f"{how} {listed(names)}"
        for how, names in (("with", run.added), ("without", run.dropped))
        if names
    ]
    now = " and ".join(changes)
    return (
        f"On the same folds, {result.challenger}{f' {now}' * bool(now)} gains {figure(run)} over "
        f"{run.model} of the previous run."
    )
