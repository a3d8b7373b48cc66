"""Guardrails must show that they hold. Since all must, none needs a correction for their number."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf

import numpy as np
import pandas as pd

from heldonce.core.arrays import Integers, Mask
from heldonce.core.inference.conditions import Condition, advised
from heldonce.core.inference.evidence import Evidence
from heldonce.core.inference.floors import loss_autocorrelation, shortfall, sizes
from heldonce.core.inference.gaps import gap_interval
from heldonce.core.inference.intervals import Doubtful, Interval
from heldonce.core.inference.planned_looks import Series
from heldonce.core.inference.slices import slices_in
from heldonce.core.inference.verdicts import Verdict, judge_gain
from heldonce.core.metrics import Metric, metric_for
from heldonce.core.metrics.metric import NEITHER
from heldonce.core.metrics.own import tolerant
from heldonce.core.problem import label_key
from heldonce.core.sample import STEP_AHEAD
from heldonce.errors import Key, SettingError, listed, nearest
from heldonce.protocols.schema import Guardrail


@dataclass(frozen=True, eq=False)
class Guard:
    """A guardrail that is tied to a table: `rows` marks its slice, spelled as in the table."""

    key: Key
    declared: Guardrail
    metric: Metric
    slice: dict[str, object] | None
    rows: Mask
    # For `across`: each value of the column, with its rows.
    values: Sequence[tuple[object, Mask]] = ()
    # For a forecast: only so many steps from the origin, which is no column of the table.
    step: int | None = None

    @property
    def limits(self) -> tuple[float, float]:
        rail = self.declared
        least = rail.at_least if rail.margin is None else rail.margin
        return -inf if least is None else least, inf if rail.at_most is None else rail.at_most

    @property
    def requirement(self) -> str:
        rail = self.declared
        if rail.margin is not None:
            return f"a gain above {rail.margin:g}"
        bounds = {"at least": rail.at_least, "at most": rail.at_most}
        said = " and ".join(f"{word} {at:g}" for word, at in bounds.items() if at is not None)
        return f"a gap of {said}" if rail.across else said


def guarded_metric(rail: Guardrail, task: str, key: Key) -> Metric:
    metric = metric_for(rail.metric, task, (*key, "metric"))
    if rail.margin is not None and metric.direction == NEITHER:
        raise SettingError(
            (*key, "margin"),
            f"`{metric.name}` has no better direction. Bound it with `at_least` or `at_most`.",
        )
    least, most = (0, metric.range[1] - metric.range[0]) if rail.across else metric.range
    for name, bound in (("at_least", rail.at_least), ("at_most", rail.at_most)):
        if bound is not None and not least < bound < most:
            raise SettingError(
                (*key, name),
                f"`{metric.name}` lies between {least:g} and {most:g}. Stay inside that.",
            )
    return metric


def guards_of(
    rails: Sequence[Guardrail],
    task: str,
    frame: pd.DataFrame,
    under: Key = ("compare", "guardrails"),
    horizon: int | None = None,
) -> list[Guard]:
    """`frame` has the columns that the guardrails slice by."""
    guards = []
    for position, rail in enumerate(rails):
        key = (*under, position)
        metric = guarded_metric(rail, task, key)
        step = _step(rail, horizon, key) if horizon and STEP_AHEAD in rail.columns else None
        values = {
            name: _spelled(frame[name], text, (*key, "slice", name))
            for name, text in rail.slice.items()
            if not (step and name == STEP_AHEAD)
        }
        rows = np.ones(len(frame), bool)
        for name, value in values.items():
            rows &= (frame[name] == value).to_numpy(bool, na_value=False)
        if not rows.any():
            raise SettingError((*key, "slice"), "no row has all of these values. Correct them.")
        parts = slices_in({rail.across: frame[rail.across]}) if rail.across else []
        masks = [
            (label[str(rail.across)], np.isin(np.arange(len(frame)), at)) for label, at in parts
        ]
        if rail.across and len(masks) < 2:
            raise SettingError((*key, "across"), "has one value, so there is no gap. Name another.")
        values |= {STEP_AHEAD: step} if step else {}
        guards.append(Guard(key, rail, metric, values or None, rows, masks, step))
    return guards


def _step(rail: Guardrail, horizon: int, key: Key) -> int:
    text = label_key(rail.slice.get(STEP_AHEAD))
    if rail.across == STEP_AHEAD or not text.isdigit() or not 1 <= int(text) <= horizon:
        raise SettingError(key, f"guard one step from 1 to {horizon}, as `slice: {{step: 1}}`.")
    return int(text)


def _spelled(column: pd.Series, text: str, key: Key) -> object:
    distinct = list(column.dropna().unique())
    if column.dtype.kind == "M":
        when = pd.to_datetime(text, errors="coerce", format="ISO8601", utc=True)
        found = [each for each in distinct if pd.to_datetime(each, utc=True) == when]
    else:
        found = [each for each in distinct if label_key(each) == label_key(text)]
        # The codes 0117 and 117 are two slices, where North and north are one spelled twice.
        found = [text] if text in found and text[0].isdigit() else found
    if not found:
        raise SettingError(key, f"no row is `{text}`. {nearest(text, distinct[:1000])}")
    if len(found) > 1:
        raise SettingError(
            key, f"the column spells this in several ways ({listed(found)}). Make them one."
        )
    return found[0]


def guardrail_condition(
    guard: Guard,
    whole: Evidence,
    scored: Integers | slice,
    pair: tuple[str, str],
    series: Series | None = None,
) -> Condition:
    """`scored` are the places of the rows of `whole` in the guard's table."""
    rows, series = guard.rows[scored], series or Series(1)
    if guard.step:
        rows = rows & (whole.sample.steps == guard.step)
    if guard.declared.across:
        return _across(guard, whole, scored, rows, pair, series)
    about = (guard.metric.name, guard.slice, guard.requirement)
    if not rows.any():
        verdict, reason = Verdict.INSUFFICIENT_DATA, "the holdout has no row in this slice"
        return Condition("guardrail", *about, None, None, None, verdict, reason, "more_data")
    part, margin = whole.take(np.flatnonzero(rows)), guard.declared.margin
    metric, models = tolerant(guard.metric), pair[:1] if margin is None else pair
    at = (
        partial(part.score, metric, pair[0])
        if margin is None
        else partial(part.gain, metric, *pair)
    )
    # An error that lasts cancels in a gain, but not in one model's score.
    dependence = loss_autocorrelation(part.sample, *(part.predictions[name] for name in models))
    lacking = shortfall(
        sizes(part.sample, metric, dependence, exact=part.is_exact(metric, len(models)))
    )
    found = series.combined(f"guardrail {guard.key[-1]}", at, whole.tail, usable=not lacking)
    verdict, reason = (
        _bounded(found, *guard.limits) if margin is None else judge_gain(found, margin)
    )
    if lacking:
        verdict, reason = Verdict.INSUFFICIENT_DATA, lacking
    condition = Condition(
        "guardrail", *about, found.estimate, found.low, found.high, verdict, reason
    )
    if margin is None:
        condition = _with_baseline(condition, guard, partial(part.score, metric, pair[1]))
    return advised(condition, part, *guard.limits)


def _with_baseline(condition: Condition, guard: Guard, score: Callable[[], Interval]) -> Condition:
    """Keeping the baseline is no remedy if it breaks the bound too."""
    if condition.verdict in (Verdict.PASS, Verdict.INSUFFICIENT_DATA):
        return condition
    if (found := score()).estimate is None:
        return condition
    verdict = _bounded(found, *guard.limits)[0]
    return replace(condition, baseline_estimate=found.estimate, baseline_verdict=verdict)


def _across(
    guard: Guard,
    whole: Evidence,
    scored: Integers | slice,
    inside: Mask,
    pair: tuple[str, str],
    series: Series,
) -> Condition:
    """A value with too little data may hide a gap. The others can still show one."""
    column, metric, parts, lacking = str(guard.declared.across), tolerant(guard.metric), [], []
    for value, mask in guard.values:
        rows = np.flatnonzero(mask[scored] & inside)
        part = whole.take(rows) if len(rows) else None
        if (
            part
            and not shortfall(sizes(part.sample, metric))
            and part.score(metric, pair[0]).low is not None
        ):
            part.forget_resamples()
            parts.append((value, part))
        elif (mask & guard.rows).any():
            lacking.append("(blank)" if value is None else value)
    at = partial(gap_interval, column, parts, metric, pair[0])
    found = series.combined(f"guardrail {guard.key[-1]}", at, whole.tail, usable=not lacking)
    verdict, reason = _bounded(found, *guard.limits)
    about = (metric.name, guard.slice, guard.requirement, found.estimate, found.low, found.high)
    if lacking and verdict != Verdict.FAIL:
        reason = f"too little data where {column} is {listed(lacking, 10)}"
        return Condition(
            "guardrail", *about, Verdict.INCONCLUSIVE, reason, "more_data", across=column
        )
    condition = Condition("guardrail", *about, verdict, reason, across=column)
    of_baseline = partial(gap_interval, column, parts, metric, pair[1], whole.tail)
    return advised(_with_baseline(condition, guard, of_baseline), whole, *guard.limits)


def _bounded(found: Interval, least: float, most: float) -> tuple[Verdict, str]:
    if found.low is None or found.high is None:
        return Verdict.INSUFFICIENT_DATA, f"no interval: {found.reason}"
    if least <= found.low and found.high <= most:
        return Verdict.PASS, "shown to hold"
    if found.high < least:
        return Verdict.FAIL, f"below {least:g}"
    if found.low > most:
        return Verdict.FAIL, f"above {most:g}"
    if isinstance(found, Doubtful):
        return Verdict.INSUFFICIENT_DATA, str(found.reason)
    return Verdict.INCONCLUSIVE, "cannot tell whether it holds"
