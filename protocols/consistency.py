"""Settings that are valid alone, but contradict another or would have no effect."""

from collections.abc import Iterator
from zoneinfo import available_timezones

from heldonce.errors import Key, SettingError, nearest
from heldonce.protocols.comparison_faults import comparison_faults, possible_challengers
from heldonce.protocols.forecast_faults import forecast_faults
from heldonce.protocols.schema import NAIVE, Candidate, Costs, Monitor, Source, Spec, ThresholdGoal
from heldonce.protocols.tasks import TASKS, takes

Faults = Iterator[SettingError]


def contradictions(spec: Spec) -> Faults:
    if spec.data:
        yield from source_faults(spec.data, ("data",))
    if spec.contract.deployment:
        yield from source_faults(spec.contract.deployment, ("contract", "deployment"))
    for name in spec.outcomes_among(spec.contract.nuisance):
        yield SettingError("contract.nuisance", f"`{name}` is the target. Remove it.")
    yield from _roles(spec)
    yield from _of_task(spec)
    if spec.forecast and (found := list(forecast_faults(spec, spec.forecast))):
        yield from found
        return
    if not spec.candidates:
        yield from _without_candidates(spec)
        return
    yield from _split(spec)
    for name, candidate in spec.candidates.items():
        yield from _candidate(spec, ("candidates", name), candidate)
    yield from comparison_faults(spec)
    for name, source in spec.compare.extra_sets.items():
        yield from source_faults(source, ("compare", "extra_sets", name))
    yield from _diagnostics(spec)
    yield from _final_fit(spec)
    yield from _monitor(spec)


def _without_candidates(spec: Spec) -> Faults:
    if not (spec.monitor and (spec.monitor.predictions or spec.watches_log)):
        yield SettingError("candidates", "is required. Add it.")
        return
    if not spec.watches_log:
        yield SettingError(
            "monitor.reference",
            "is required without `candidates`. Say which first part of the log the rest is "
            "compared with, such as `{until: 2026-01-01}` or `{rows: 10000}`.",
        )
    for key in ("data", "split", "cv", "slices", "compare", "diagnostics", "final_fit"):
        if key in spec.model_fields_set:
            yield SettingError(key, "has no effect without `candidates`. Remove it.")
    yield from _monitor(spec)


def source_faults(source: Source, key: Key) -> Faults:
    if (source.path is None) == (source.sql is None):
        yield SettingError(key, "give either `path` or `sql`.")
    if (source.sql is None) != (source.url_env is None):
        yield SettingError(
            key, "`sql` goes with `url_env`, the environment variable that holds the database URL."
        )
    if source.url_env and not source.url_env.isidentifier():
        yield SettingError((*key, "url_env"), "give the name of a variable, not the URL itself.")


def _roles(spec: Spec) -> Faults:
    columns = spec.columns
    for key in ("time_format", "label_delay"):
        if getattr(columns, key) and not columns.time:
            yield SettingError(("columns", key), "has no effect without `columns.time`.")
    for role in ("id", "group", "site", "series", "time", "weight"):
        for name in spec.outcomes_among([getattr(columns, role)]):
            yield SettingError(("columns", role), f"`{name}` is the target. Name another.")
    if columns.event == spec.target:
        yield SettingError("columns.event", "is the target, which holds the time. Name another.")
    for role in ("time", "weight"):
        if getattr(columns, role) in columns.categorical:
            yield SettingError("columns.categorical", f"lists the {role} column. Remove it.")
    if spec.target in columns.categorical and not takes(spec.task, "categorical"):
        yield SettingError(
            "columns.categorical", f"lists the target of a {spec.task} task. Remove it."
        )
    if columns.site and columns.site in (columns.id, columns.group, columns.time):
        yield SettingError("columns.site", f"`{columns.site}` has another role too. Keep one.")
    if spec.aggregate == "groups" and not columns.group:
        yield SettingError("aggregate", "`groups` needs `columns.group`.")


def _split(spec: Spec) -> Faults:
    by, holdout, columns = spec.split_by, spec.split.holdout, spec.columns
    undecided = not (spec.split.by or spec.brings_split)
    if columns.site and (columns.group or columns.time) and undecided:
        other = "group" if columns.group else "time"
        yield SettingError(
            "split.by",
            f"is required with both a site and a {other}. Choose `site` to test on new sites, or "
            f"`{other}` to test within the known ones.",
        )
    elif columns.group and columns.time and undecided:
        yield SettingError(
            "split.by",
            "is required with both a group and a time. Choose `time` (groups may return), "
            "`group` (time is ignored) or `group_time` (later rows of unseen groups).",
        )
    for role in ("group", "site", "time"):
        if role in by and not getattr(columns, role):
            yield SettingError("split.by", f"`{by}` needs `columns.{role}`.")
    if (by == "column") != (spec.split.column is not None):
        yield SettingError("split.column", "goes with `by: column`; give both or neither.")
    forms = {
        "random": {"fraction": "a fraction", "folds": "`folds`"},
        "group": {"fraction": "a fraction", "folds": "`folds`", "groups": "`{groups: [...]}`"},
        "site": {"folds": "`folds` to leave out each in turn", "sites": "`{sites: [...]}`"},
        "time": {"fraction": "a fraction", "start": "`{from: TIME}`"},
        "group_time": {"fraction": "a fraction", "start": "`{from: TIME}`"},
        "column": {"value": "`{value: test}`, the value that marks holdout rows"},
        "file": {"source": "`{path: test.csv}`, the file that holds them"},
    }[by]
    if spec.task == "forecast":
        return
    keys = holdout.model_dump(exclude_defaults=True)
    given = list({"source" if key in Source.model_fields else key for key in keys})
    if given == ["source"] and by == "file":
        yield from source_faults(holdout, ("split", "holdout"))
    only_folds = by == "site" and given == ["fraction"] and not spec.has_holdout
    if not only_folds and (len(given) != 1 or given[0] not in forms):
        yield SettingError("split.holdout", f"with `by: {by}`, give {' or '.join(forms.values())}.")
    if by == "site" and holdout.folds and spec.cv.repeats not in ("auto", 1):
        yield SettingError("cv.repeats", "has no effect: each site is one fold. Remove it.")
    if spec.orders_time and spec.cv.repeats not in ("auto", 1):
        yield SettingError("cv.repeats", "folds by time are the same each repeat. Remove it.")


def _of_task(spec: Spec) -> Faults:
    given = {
        "positive": spec.positive,
        "at": spec.at,
        "forecast": spec.forecast,
        "columns.series": spec.columns.series,
        "columns.query": spec.columns.query,
        "columns.event": spec.columns.event,
        "costs": spec.costs,
        "priors": spec.priors,
        "diagnostics.minutes_per_flag": spec.diagnostics.minutes_per_flag,
    }
    for key, value in given.items():
        name = key.rpartition(".")[2]
        if value is not None and not takes(spec.task, name):
            yield SettingError(key, f"has no effect on a {spec.task} task. Remove it.")
        elif value is None and name in TASKS[spec.task].needs:
            yield SettingError(key, f"is required for a {spec.task} task. Add it.")
    yield from cost_faults(spec.costs)
    if spec.task == "items" and (spec.candidates or not spec.watches_log):
        yield SettingError(
            "task",
            "`items` watches a judge's log, so it takes `monitor.reference` and no `candidates`. "
            "Judge models by their scores with `heldonce compare`.",
        )
    if spec.task == "retrieval" and (spec.split.holdout.folds or spec.columns.site):
        yield SettingError("split", "retrieval needs a holdout of queries, and takes no site.")
    for name, candidate in spec.candidates.items() if spec.task == "retrieval" else ():
        if candidate.early_stopping:
            yield SettingError(
                ("candidates", name, "early_stopping"), "is not for rankers. Search their size."
            )


def cost_faults(costs: Costs | None) -> Faults:
    forms = {"matrix"}, {"false_positive", "false_negative"}
    if costs and set(costs.model_dump(exclude_none=True)) not in forms:
        yield SettingError("costs", "give `false_positive` and `false_negative`, or `matrix`.")


def _candidate(spec: Spec, key: Key, candidate: Candidate) -> Faults:
    if key[-1] == NAIVE:
        yield SettingError(key, "`naive` is the built-in baseline. Choose another name.")
    allowed = {
        "estimator": set(Candidate.model_fields)
        - {"forecaster", "model", "classes", "predictions", "interval"},
        "forecaster": {"forecaster", "params", "search", "trials", "tuner", "features", "files"},
        "model": {"model", "classes", "features", "threshold"},
        "predictions": {"predictions", "interval", "threshold"},
    }
    kinds = [kind for kind in allowed if getattr(candidate, kind) is not None]
    if len(kinds) != 1:
        own = "`forecaster`, " * takes(spec.task, "forecaster")
        yield SettingError(key, f"give exactly one of `estimator`, {own}`model` and `predictions`.")
        return
    for setting in sorted(candidate.model_fields_set - allowed[kinds[0]]):
        yield SettingError((*key, setting), f"has no effect with `{kinds[0]}`. Remove it.")
    if candidate.chooses_threshold and kinds != ["estimator"]:
        yield SettingError(
            (*key, "threshold"),
            "can be chosen only for an `estimator`, in its folds. Give a number.",
        )
    goal = candidate.threshold
    if isinstance(goal, ThresholdGoal) and (goal.recall is None) == (goal.precision is None):
        yield SettingError((*key, "threshold"), "give either `recall` or `precision`.")
    for setting in ("interval", "calibrate", "threshold", "classes", "lags", "forecaster"):
        if getattr(candidate, setting) not in (None, ()) and not takes(spec.task, setting):
            yield SettingError((*key, setting), f"has no effect on a {spec.task} task. Remove it.")
    if candidate.tuner and not candidate.trials:
        yield SettingError((*key, "tuner"), "needs `trials` and a `search`. Add them.")
    if candidate.tuner and spec.diagnostics.curves:
        yield SettingError((*key, "tuner"), "cannot go with `diagnostics.curves`. Keep one.")
    if candidate.trials and not candidate.search:
        yield SettingError((*key, "trials"), "has no effect without `search`.")
    for setting in sorted(candidate.params.keys() & candidate.search.keys()):
        yield SettingError((*key, "params", setting), "is also in `search`. Keep one.")
    for setting in ("features", "predictions", "interval"):
        for name in spec.outcomes_among(getattr(candidate, setting) or ()):
            yield SettingError((*key, setting), f"`{name}` is the target. Remove it.")
    # A model that was fitted elsewhere may read a column that the others must not.
    excluded = set() if candidate.model else set(spec.columns.exclude)
    for column in sorted(set(candidate.features or ()) & excluded):
        yield SettingError((*key, "features"), f"`{column}` is in `columns.exclude`. Keep one.")


def _diagnostics(spec: Spec) -> Faults:
    wanted = spec.diagnostics
    if all(each.estimator is None for each in spec.candidates.values()):
        for key in ("curves", "ablation", "importance"):
            if getattr(wanted, key):
                yield SettingError(("diagnostics", key), "needs a candidate with an `estimator`.")


def _final_fit(spec: Spec) -> Faults:
    if not spec.final_fit:
        return
    if not spec.has_holdout:
        yield SettingError(
            "final_fit", "has no effect with `holdout: 0`: it follows a look. Remove it."
        )
    for name in possible_challengers(spec):
        if name in spec.candidates and spec.candidates[name].code is None:
            yield SettingError(
                "final_fit",
                f"`{name}` cannot be fitted again. Name a `challenger` that has an `estimator`.",
            )


def _monitor(spec: Spec) -> Faults:
    if "retrain" in spec.model_fields_set and not (spec.monitor and spec.columns.time):
        yield SettingError(
            "retrain", "has no effect without `monitor` and `columns.time`. Add them."
        )
    if not (monitor := spec.monitor):
        return
    yield from _log(spec, monitor)
    if not monitor.alarm_on:
        yield SettingError("monitor.alarm_on", "is empty. List `performance`, `feed` or both.")
    if not spec.has_holdout and not spec.watches_log:
        yield SettingError(
            "monitor", "has no effect with `holdout: 0`: it follows a look. Remove it."
        )
    yield from source_faults(monitor.data, ("monitor", "data"))
    if monitor.labels:
        yield from source_faults(monitor.labels, ("monitor", "labels"))
        if not spec.columns.id:
            yield SettingError("monitor.labels", "are joined on `columns.id`. Declare it.")
    if isinstance(monitor.window, str) and not spec.columns.time:
        yield SettingError(
            "monitor.window", f"a {monitor.window} needs `columns.time`. Or give a number of rows."
        )
    if monitor.timezone != "UTC":
        yield from _timezone(monitor)
    if monitor.label_time and not spec.columns.id:
        yield SettingError(
            "monitor.label_time", "orders the labels of an id. Declare `columns.id`."
        )
    if monitor.threshold is not None and not (
        monitor.predictions and takes(spec.task, "threshold")
    ):
        yield SettingError(
            "monitor.threshold", "cuts a classifier's logged `predictions`. Remove it."
        )
    if monitor.notify and not monitor.notify.url_env.isidentifier():
        yield SettingError("monitor.notify.url_env", "give the name of a variable, not the URL.")


def _timezone(monitor: Monitor) -> Faults:
    if not isinstance(monitor.window, str):
        yield SettingError("monitor.timezone", "has no effect on windows of rows. Remove it.")
    elif monitor.timezone not in (zones := available_timezones()):
        offer = nearest(monitor.timezone, sorted(zones))
        offer = offer if offer.startswith("Did") else "Name one such as Europe/Oslo."
        yield SettingError("monitor.timezone", f"`{monitor.timezone}` is no time zone. {offer}")


def _log(spec: Spec, monitor: Monitor) -> Faults:
    names = [*spec.candidates, NAIVE, "champion"]
    if monitor.model and not spec.candidates:
        yield SettingError("monitor.model", "has no effect without `candidates`. Remove it.")
    elif monitor.model and monitor.model not in names:
        offer = nearest(monitor.model, spec.candidates)
        yield SettingError("monitor.model", f"`{monitor.model}` is no candidate. {offer}")
    for key, columns in (
        ("predictions", monitor.predictions or ()),
        ("version", [monitor.version]),
    ):
        for name in spec.outcomes_among(columns):
            yield SettingError(("monitor", key), f"`{name}` is the target. Name another.")
    if not (period := monitor.reference):
        return
    if not monitor.predictions:
        yield SettingError("monitor.reference", "needs `predictions`, the column that was logged.")
    if (period.until is None) == (period.rows is None):
        yield SettingError("monitor.reference", "give either `until` or `rows`.")
    elif period.until and not spec.columns.time:
        yield SettingError("monitor.reference.until", "needs `columns.time`. Or give `rows`.")
