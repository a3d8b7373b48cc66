"""From the columns and settings of `compare` to a sample, predictions and metrics."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from heldonce.comparing.backtests import Backtest
from heldonce.comparing.columns import Columns
from heldonce.comparing.failed import (
    NONE_FAILED,
    failed_note,
    failed_runs,
    with_failed,
    with_other_labels,
)
from heldonce.comparing.humans import with_humans
from heldonce.comparing.settings import Settings
from heldonce.core.arrays import Floats, Integers
from heldonce.core.inference.guardrails import Guard, guards_of
from heldonce.core.inference.slices import slices_in, told_apart
from heldonce.core.kind import Scored, kind_named
from heldonce.core.metrics import CATALOG, Metric, metric_for
from heldonce.core.metrics.lookup import metrics_for, require_fit
from heldonce.core.prediction import Prediction
from heldonce.core.problem import Problem
from heldonce.core.ready_made import (
    distinct_values,
    holds_labels,
    numbers,
    prediction_from,
    which_rows,
)
from heldonce.core.sample import STEP_AHEAD, Sample
from heldonce.core.severities import Tally, severities
from heldonce.core.splitting.origins import axes_of
from heldonce.core.tables.columns import as_text
from heldonce.errors import DataError, SettingError, nearest
from heldonce.protocols.tasks import takes


def prepared(
    columns: Columns, settings: Settings, backtest: Backtest | None = None
) -> tuple[Scored, list[Tally], list[Guard], list[str]]:
    """Return what is scored, the counts of each kind of error, the guardrails, and notes."""
    kind = kind_named(task := _task(columns, settings))
    metrics, guards = (
        metrics_for(settings.metric, settings.also, task),
        guards_for(columns, settings, task, backtest),
    )
    every = [*metrics, *(guard.metric for guard in guards)]
    for key, why in _without_effect(columns, settings, task, every):
        raise SettingError(key, f"has no effect {why}. Remove it.")
    if takes(task, "target") and columns.target is None:
        raise SettingError(
            "metric",
            f"`{metrics[0].name}` needs a target. Give one, or use `mean_score` or `mean_loss`.",
        )
    for key, value in (("event", columns.event), ("at", settings.at)):
        if value is None and takes(task, key):
            raise SettingError(key, f"is required for a {task} task. Add it.")
    truth = kind.compared(columns.outcomes, columns.models, settings)
    problem, notes = truth.problem, list(_pooling(columns, metrics[0]))
    require_fit(metrics, problem)
    for guard in guards:
        require_fit([guard.metric], problem, (*guard.key, "metric"))
    # For these two, a label that is neither class would count as rightly left alone.
    takes_wrong = not {"specificity", "false_positive_rate"} & {each.name for each in every}
    takes_wrong &= problem.costs is None
    answered: dict[str, Floats] = {}
    models, of_items = dict(columns.models), not takes(task, "target")
    if of_items and settings.failed is not None:
        direction = 0 if settings.severity else metrics[0].direction
        for name, table in columns.models.items():
            if blank := int(table.isna().any(axis=1).sum()):
                models[name] = with_failed(name, table, settings.failed, direction)
                notes += failed_note(name, blank, settings.failed)
                if settings.failed != NONE_FAILED:
                    answered[name] = table.notna().all(axis=1).to_numpy(float)
    elif settings.failed not in (None, 0, NONE_FAILED):
        raise SettingError("failed", "can only be 0 beside a target: a blank label is then wrong.")
    elif takes_wrong:
        models, problem, said = with_other_labels(models, problem, settings.failed)
        notes += said
    columns = replace(columns, models=models)
    sample = with_units(replace(truth, problem=problem), columns, settings)
    sample = backtest.placed(sample) if backtest else sample
    predictions: dict[str, Prediction] = {}
    tallies: list[Tally] = []
    for name, table in columns.models.items():
        if settings.severity:
            predictions[name], counts = severities(name, table, settings.severity)
            tallies += counts
        else:
            with failed_runs(scorable=of_items or (takes_wrong and holds_labels(table, problem))):
                predictions[name] = _prediction(name, columns, settings, problem)
        if backtest and name in backtest.quantiles:
            predictions[name] = replace(predictions[name], quantiles=backtest.quantiles[name])
        for metric in (metrics[0], *(guard.metric for guard in guards)):
            _require_form(name, predictions[name], metric, problem)
    if columns.labelling and columns.labelling.has_labels and not settings.draw:
        labelling = replace(columns.labelling, answered={**answered, **columns.labelling.answered})
        slices = slices_in({name: told_apart(each) for name, each in columns.slices.items()})
        (sample, predictions, every), said = with_humans(
            (sample, predictions, every), labelling, slices, settings
        )
        notes += said
    if not settings.draw:
        sample, predictions, every = kind.as_scored((sample, predictions, every), settings.severity)
    guards = [replace(g, metric=m) for g, m in zip(guards, every[len(metrics) :], strict=True)]
    return (sample, predictions, every[: len(metrics)]), tallies, guards, notes


def _pooling(columns: Columns, metric: Metric) -> Iterator[str]:
    if metric.name == "average_precision" and len(columns.groups) == 1:
        yield (
            f"average_precision pools the rows of all values of `{columns.groups[0].name}` in one "
            "ranking. If each is a query that is ranked alone, give it as `--query`."
        )


def guards_for(
    columns: Columns, settings: Settings, task: str, backtest: Backtest | None
) -> list[Guard]:
    names = dict.fromkeys(name for rail in settings.guardrails for name in rail.columns)
    horizon = axes_of(backtest.sample)[0].horizon if backtest else None
    if horizon:
        names.pop(STEP_AHEAD, None)
    for name in (name for name in names if name not in columns.slices):
        raise SettingError("guardrails", f"`{name}` is not among the `slices`. Add it there.")
    rows = next(iter(columns.models.values())).index
    frame = pd.DataFrame({name: told_apart(columns.slices[name]) for name in names}, index=rows)
    return guards_of(settings.guardrails, task, frame, ("guardrails",), horizon)


def _task(columns: Columns, settings: Settings) -> str:
    """An event says, or the first built-in metric. With only the user's own functions, the columns
    do."""
    if columns.event is not None:
        return "survival"
    if columns.origin is not None:
        return "forecast"
    for spec in (settings.metric, *settings.also):
        if spec.function is None:
            name = str(spec.name).lower()
            if name not in CATALOG:
                key = "metric" if spec is settings.metric else "also"
                raise SettingError(key, f"unknown metric `{name}`. {nearest(name, CATALOG)}")
            if role := {"forecast": "origin", "retrieval": "query"}.get(CATALOG[name].task):
                raise SettingError(role, f"is required for `{name}`. Add it.")
            return CATALOG[name].task
    target = columns.target
    classifies = (
        target is None
        or target.dtype.kind not in "iuf"
        or target.nunique() <= 2
        or any(table.shape[1] > 1 for table in columns.models.values())
        or metric_for(settings.metric, "classification").needs != "decisions"
    )
    return "classification" if classifies else "regression"


def _without_effect(
    columns: Columns, settings: Settings, task: str, metrics: list[Metric]
) -> Iterator[tuple[str, str]]:
    needs, on_metric = {metric.needs for metric in metrics}, f"on `{metrics[0].name}`"
    for key in ("positive", "priors", "costs", "threshold"):
        used = takes(task, key) if key in ("positive", "priors") else "decisions" in needs
        if getattr(settings, key) is not None and not used:
            yield key, on_metric
    costed = any(metric.uses_costs for metric in metrics)
    if settings.costs and settings.threshold is not None and not costed:
        yield "costs", f"{on_metric} beside a threshold"
    if settings.severity and any(metric.name != "mean_loss" for metric in metrics):
        yield "severity", "on any metric but `mean_loss`"
    if not takes(task, "target") and columns.target is not None:
        yield "target", f"{on_metric}, which averages each model's own values"
    if (
        columns.bounds
        and "bounds" not in needs
        and not (settings.report and takes(task, "interval"))
    ):
        yield "interval", "without `interval_coverage`, `interval_width` or a report"
    if settings.aggregate == "groups" and len(columns.groups) != 1:
        yield "aggregate", "without groups, or with two that cross"
    if columns.per is not None and not takes(task, "per"):
        yield "per", f"{on_metric}; it makes a ratio of `mean_loss` or `mean_score`"
    if settings.at is not None and not takes(task, "at"):
        yield "at", "without an `event`"
    for key, given in (
        ("series", columns.series),
        ("history", columns.history),
        ("season", settings.season),
    ):
        if given is not None and columns.origin is None:
            yield key, "without an `origin`"
    others = settings.severity or columns.per is not None or columns.sites is not None
    if columns.labelling and (task != "items" or others):
        yield "human", "except on `mean_score` or `mean_loss`, without `severity`, `per` or sites"
    if settings.time_format and columns.time is None:
        yield "time_format", "without a time"


def with_units(truth: Sample, columns: Columns, settings: Settings) -> Sample:
    sites, names = (
        (None, ()) if columns.sites is None else distinct_values(told_apart(columns.sites), "site")
    )
    groups, crossed = [*(distinct_values(each, "group")[0] for each in columns.groups), None, None][
        :2
    ]
    partners = None
    if columns.pair:
        if columns.groups or settings.priors or columns.event is not None:
            raise SettingError("pair", "cannot go with groups, priors or an event. Keep one.")
        groups, partners = _members(*columns.pair)
    return replace(
        truth,
        weights=None if columns.weights is None else _amounts(columns.weights, "weight"),
        groups=groups,
        times=None if columns.time is None else _times(columns.time, settings.time_format),
        equal_groups=settings.aggregate == "groups",
        sites=sites,
        site_names=tuple(map(str, names)),
        crossed=crossed,
        partners=partners,
        per=None if columns.per is None else _amounts(columns.per, "denominator"),
    )


def _members(first: pd.Series, second: pd.Series) -> list[Integers]:
    """Number the members of both columns as one pool, in which 7 and "7" are the same."""
    sides = [distinct_values(each, "member") for each in (first, second)]
    names = [as_text(pd.Series(distinct)).to_numpy(object) for _, distinct in sides]
    pool = pd.Index(np.unique(np.concatenate(names)))
    return [pool.get_indexer(own)[index] for own, (index, _) in zip(names, sides, strict=True)]


def _amounts(column: pd.Series, role: str) -> Floats:
    what = f"The {role} `{column.name}`"
    weights = numbers(what, column.to_frame())[:, 0]
    if (weights < 0).any():
        raise DataError(f"{what} is negative in {which_rows(column, weights < 0)}. Correct those.")
    if not weights.any():
        raise DataError(f"{what} is 0 in every row. Name another column.")
    return weights


def _times(column: pd.Series, time_format: str | None) -> Floats:
    from heldonce.core.tables.times import as_numbers, parse_times

    times = as_numbers(parse_times(column, time_format))
    if (blank := ~np.isfinite(times)).any():
        raise DataError(
            f"The time `{column.name}` is blank in {which_rows(column, blank)}. "
            "Fill or remove those rows."
        )
    return times


def _prediction(name: str, columns: Columns, settings: Settings, problem: Problem) -> Prediction:
    table, threshold = columns.models[name], settings.threshold
    if isinstance(table.columns, pd.RangeIndex) and table.shape[1] == len(problem.classes) > 1:
        # Columns without names are in sorted order, as `predict_proba` returns them.
        table = table.set_axis(pd.factorize(pd.Series(problem.classes), sort=True)[1], axis=1)
    if threshold is not None:
        scored = [
            other for other, each in columns.models.items() if not holds_labels(each, problem)
        ]
        threshold = None if scored and name not in scored else threshold
    return prediction_from(
        name, table, problem, threshold=threshold, bounds=columns.bounds.get(name)
    )


def _require_form(name: str, prediction: Prediction, metric: Metric, problem: Problem) -> None:
    if prediction.offers(metric.needs):
        return
    if metric.needs == "bounds":
        has, advice = "no interval", "Give it an `interval`"
    elif metric.needs == "quantiles":
        has, advice = "none", f"Give every model columns such as `{name}-lo-80` and `{name}-hi-80`"
    elif prediction.scores is None:
        has, advice = "labels", f"Give its {metric.needs}, or use a metric such as `f1`"
    else:
        has, advice = "scores outside 0 to 1", "Give probabilities, or use `roc_auc`"
        if metric.needs == "decisions" and problem.binary:
            advice = "Give a `threshold`, or use `roc_auc`"
    raise DataError(f"`{metric.name}` needs {metric.needs}, and `{name}` gives {has}. {advice}.")
