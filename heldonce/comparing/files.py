"""`heldonce compare`: from its flags and a file to the columns that are compared."""

import argparse
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from heldonce.adapters.sources.tables import read_table
from heldonce.comparing.backtests import quantile_of, with_quantiles
from heldonce.comparing.columns import columns_from
from heldonce.comparing.compare import compare_columns
from heldonce.comparing.failed import NONE_FAILED
from heldonce.comparing.human_columns import labelling_of, sheet_among
from heldonce.comparing.humans import read_sheet
from heldonce.comparing.join import (
    Joined,
    aligned,
    by_position,
    from_long,
    kept_rows,
    names_of,
    one_column,
    require_columns,
    require_one_filter,
    shared,
)
from heldonce.comparing.runs import ranked_runs, run_names
from heldonce.comparing.settings import Settings, checked
from heldonce.core.inference.slices import slice_columns
from heldonce.core.kind import kind_named
from heldonce.core.metrics import CATALOG
from heldonce.core.sample import STEP_AHEAD
from heldonce.core.severities import NO_ERROR
from heldonce.core.tables.cells import Reading
from heldonce.core.tables.columns import as_text
from heldonce.core.tables.times import parse_times
from heldonce.errors import DataError, ProtocolError, SettingError, listed
from heldonce.protocols.own_code import importable
from heldonce.protocols.schema import AND, Rule, Source
from heldonce.protocols.tasks import takes
from heldonce.protocols.validation import validated
from heldonce.results.result import Result

_HASHES = ("doc_hash", "target_hash")
_AS_FLAGS = {
    r"`columns\.time_format`": "`--time-format`",
    r"`data\.(\w+)`": r"`--read \1=...`",
    r"^data\.(\w+):": r"--read \1:",
}


def compare_file(args: argparse.Namespace) -> Result:
    if args.origin:
        args = _with_forecast_columns(args)
    if not (args.model or args.qrels):
        raise ProtocolError("--model: is required. Name each model's column, as in `--model new`.")
    models, bounds = _once("model", args.model), _once("interval", args.interval)
    flags = {key: getattr(args, key, None) for key in Settings.model_fields | Rule.model_fields}
    flags |= {key: _once(key, flags[key]) or None for key in ("priors", "severity")}
    with suppress(TypeError, ValueError):
        flags["failed"] = float(args.failed)
    flags["guardrails"] = [_guardrail(each) for each in args.guardrail or ()]
    if args.qrels:
        settings, rule = checked(flags, run_names(args))
        ranked = ranked_runs(args, settings)
        return compare_columns(names_of(args.files)[0], ranked.columns, settings, rule, (), ranked)
    # The models' names are known only once the files are read, and other faults need not wait.
    early = checked(flags | {"baseline": None}, ["first", "second"])[0]
    guarded = [name for rail in early.guardrails for name in rail.columns]
    guarded = [name for name in guarded if not (args.origin and name == STEP_AHEAD)]
    groups, pair = args.group or [], _names(args.pair) if args.pair else []
    if len(set(groups)) < len(groups):
        raise ProtocolError("--group: a column is given twice. Keep one.")
    slices = list(dict.fromkeys([*(args.slice or ()), *guarded]))
    roles = {
        name: flag
        for flag in (
            "target",
            "event",
            "site",
            "time",
            "weight",
            "per",
            "query",
            "origin",
            "series",
        )
        if (name := getattr(args, flag))
    }
    roles = (
        dict.fromkeys(slices, "slice")
        | dict.fromkeys(pair, "pair")
        | dict.fromkeys(groups, "group")
        | roles
    )
    sheet_path = sheet_among(args)
    humans = [] if sheet_path else [column for _, column in args.human or ()]
    wanted = [*models.values(), *bounds.values(), *humans]
    files = {
        stem: _read(args, path, stem, roles, wanted, whole=bool(args.draw or sheet_path))
        for path, stem in zip(args.files, names_of(args.files), strict=True)
    }
    files = kept_rows(files, _once("where", args.where))
    if args.id and not any(args.id in each for each in files.values()) and "," in args.id:
        for name in _names(args.id):
            for stem, table in files.items():
                require_columns({stem: table}, "id", name)
        files = {
            s: t.rename(columns={AND.join(_names(args.id)): args.id}) for s, t in files.items()
        }
    joined, intervals = _joined(args, files, early, roles, models, bounds)
    settings, rule = checked(flags, list(joined.models))
    column = {name: each.reset_index(drop=True) for name, each in joined.roles.items()}
    grouping, weights = {name: column[name] for name in groups}, column.get(args.weight)
    if (items := joined.items) is not None:
        # An item's runs are one unit, and together weigh what one item does.
        grouping = grouping or ({} if pair else {args.id: items})
        runs = items.map(items.value_counts())
        weights = weights if runs.nunique() == 1 else (1 if weights is None else weights) / runs
    columns = columns_from(
        column.get(args.target),
        {name: each.reset_index(drop=True) for name, each in joined.models.items()},
        interval={name: each.reset_index(drop=True) for name, each in intervals.items()},
        groups=grouping,
        sites=column.get(args.site),
        time=column.get(args.time),
        weights=weights,
        per=column.get(args.per),
        pair=[column[name] for name in pair] or None,
        slices={name: column[name] for name in slices},
        event=column.get(args.event),
        query=column.get(args.query),
        origin=parse_times(column[args.origin], args.time_format) if args.origin else None,
        series=column.get(args.series),
        history=_history(args, roles) if args.history else None,
        first_row=1,
    )
    if args.human or args.draw:
        sheet = read_sheet(sheet_path) if sheet_path else None
        columns = replace(columns, labelling=labelling_of(args, files, joined, sheet))
    # The reader has already applied the format.
    if args.time:
        settings = settings.model_copy(update={"time_format": None})
    metrics = (settings.metric, *settings.also, *(rail.metric for rail in settings.guardrails))
    with importable([spec.function for spec in metrics], Path.cwd()):
        return compare_columns(Path(args.files[0]).stem, columns, settings, rule, joined.notes)


def _with_forecast_columns(args: argparse.Namespace) -> argparse.Namespace:
    """Give each model the columns of its quantiles. In Nixtla's table, all others are models."""
    if len(args.files) > 1 or args.long or args.id:
        raise ProtocolError("--origin: takes one file with a column for each model, and no `--id`.")
    [path], stem = args.files, names_of(args.files)[0]
    roles = dict.fromkeys(filter(None, [args.series]), "series")
    names = list(_read(args, path, stem, roles, [], whole=True).columns)
    target, models = args.target, args.model
    if (args.time, args.origin) == ("ds", "cutoff") and {"unique_id", "y"} <= {*names}:
        target, taken = (
            target or "y",
            {"unique_id", "ds", "cutoff", "y", args.weight, *(args.slice or ())},
        )
        models = models or [(n, n) for n in names if n not in taken and not quantile_of(n)]
    models = [
        (name, ",".join(with_quantiles(text, names)) if text in names else text)
        for name, text in models or ()
    ]
    return argparse.Namespace(**vars(args) | {"target": target, "model": models})


def _history(args: argparse.Namespace, roles: dict[str, str]) -> pd.DataFrame:
    own = {name: flag for name, flag in roles.items() if flag in ("series", "time", "target")}
    return _read(args, args.history, "history", own, [])


def _joined(
    args: argparse.Namespace,
    files: dict[str, pd.DataFrame],
    settings: Settings,
    roles: dict[str, str],
    models: dict[str, str],
    bounds: dict[str, str],
) -> tuple[Joined, dict[str, pd.DataFrame]]:
    """Return the items with each model's predictions, and the models' intervals."""
    if args.long and not args.id:
        raise ProtocolError("--id: is required with `--long`. Name the items' column.")
    if len(files) > 1 and not args.id:
        by_position(files, args.target)
    if args.long and (len(files) > 1 or len(models) > 1 or bounds):
        raise ProtocolError("--long: takes one file and one `--model` column, and no `--interval`.")
    long = args.long
    if long and args.query:
        # Each model has documents of its own, as if in a file of its own.
        [table], long = files.values(), None
        models_of = as_text(one_column(files, "long", args.long)[next(iter(files))])
        files = {
            str(n): each.reset_index(drop=True) for n, each in table.groupby(models_of, sort=False)
        }
    for stem, table in files.items() if args.id else ():
        require_one_filter(stem, table, list(filter(None, (args.id, long))))
    if args.id and not long and len(models) == 1 and not bounds and _has_epochs(files, args.id):
        long, [column] = "(model)", models
        logs = [t.assign(**{long: s if len(files) > 1 else column}) for s, t in files.items()]
        files = {listed(files): pd.concat(logs, ignore_index=True)}
    if args.id and not long:
        scored = {name for text in models.values() for name in _names(text)} - {args.target}
        whole = settings.failed in (None, NONE_FAILED) and not args.query
        files = aligned(files, args.id, None if whole else scored)
    # The same id with another hash is another question, as after the data set has changed.
    same = [name for name in _HASHES if all(name in each for each in files.values()) and args.id]
    shares = {
        name: shared(files, flag, name)
        for name, flag in (dict.fromkeys(same, "id") | roles).items()
    }
    found = {name: require_columns(files, "model", text) for name, text in models.items()}
    [(stem, table), *_] = files.items()
    if long:
        [values] = next(iter(found.values())).values()
        metric = CATALOG.get(str(settings.metric.name).lower())
        of_items = metric is not None and not takes(metric.task, "target") and not settings.severity
        keys = {
            "direction": metric.direction if metric and of_items else 0,
            "failed": settings.failed,
        }
        return from_long(stem, table, args.id, long, shares, values, **keys), {}
    if settings.severity and not args.id:
        _refuse_invisible_rows(table, list(models.values()))
    if args.target and len(files) > 1:
        truth = one_column(files, "target", args.target)
        for name, by_file in found.items():
            # The truth's file may have a column of the same name as the models' files.
            found[name] = {
                stem: each
                for stem, each in by_file.items()
                if stem not in truth or list(each) != [truth[stem].name]
            }
            if not found[name]:
                raise ProtocolError(f"--model: `{models[name]}` is the target. Name a prediction.")
    owners = Counter(stem for name, each in found.items() if name == models[name] for stem in each)
    named = {}
    for name, by_file in found.items():
        if len(files) == 1 or name != models[name]:
            named[name] = _only("model", models[name], by_file)
            continue
        for stem, each in by_file.items():
            named[stem if owners[stem] == 1 else f"{stem}.{name.removeprefix(f'{stem}.')}"] = each
    intervals = {
        n: _only("interval", t, require_columns(files, "interval", t)) for n, t in bounds.items()
    }
    return Joined(shares, named), intervals


def _has_epochs(files: dict[str, pd.DataFrame], key: str) -> bool:
    """Tell whether each file is one model's log, with a row for each item and epoch."""
    if not all({key, "epoch"} <= {*each} for each in files.values()) or key == "epoch":
        return False
    repeats = any(each[key].duplicated().any() for each in files.values())
    return repeats and not any(each.duplicated([key, "epoch"]).any() for each in files.values())


def _only(flag: str, text: str, by_file: dict[str, pd.DataFrame]) -> pd.DataFrame:
    stem, *others = by_file
    if others:
        raise ProtocolError(
            f"--{flag}: {listed(by_file)} all have `{text}`. Say whose, as in `{stem}.{text}`."
        )
    return by_file[stem]


def _guardrail(text: str) -> Any:
    try:
        return YAML(typ="safe").load(text)
    except YAMLError:
        raise ProtocolError(
            f"--guardrail: `{text}` is no YAML. Write it like '{{metric: recall, at_least: 0.7}}'."
        ) from None


def _once(flag: str, pairs: list[tuple[str, str]] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in pairs or ():
        if name.strip() in found:
            raise ProtocolError(f"--{flag}: `{name}` is given twice. Keep one, or rename one.")
        found[name.strip()] = value
    return found


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def read_options(pairs: list[tuple[str, str]] | None) -> dict[str, Any]:
    keys: dict[str, Any] = _once("read", [pair for pair in pairs or () if pair[0] != "missing"])
    return keys | {"missing": [value for key, value in pairs or () if key == "missing"]}


def _read(
    args: argparse.Namespace,
    path: str,
    stem: str,
    roles: dict[str, str],
    predictions: list[str],
    *,
    whole: bool = False,
) -> pd.DataFrame:
    keys = read_options(args.read)
    source = validated(Source, {"path": None if "sql" in keys else path} | keys, ("--read",))

    def own(*names: str | None) -> tuple[str, ...]:
        """A name may have this file's stem before it."""
        spellings = ((name, name.removeprefix(f"{stem}.")) for name in filter(None, names))
        return tuple(dict.fromkeys(each for both in spellings for each in both))

    metric = CATALOG.get(args.metric.partition(":")[0].lower())
    outcomes, task = list(filter(None, (args.target, args.event))), metric and metric.task
    labels = kind_named("survival" if args.event else task).label_columns(outcomes) if task else ()
    codes = [
        name for name, flag in roles.items() if flag in ("group", "site", "pair", "query", "series")
    ]
    sliced = own(*(name for name, flag in roles.items() if flag == "slice"))
    parts = _names(args.id) if "," in (args.id or "") else []
    filters = [name for name, _ in args.where or ()]
    ids = own(args.id, AND.join(parts), args.long, *codes, *filters)
    needed = own(
        args.id, *parts, args.long, *roles, *(name for text in predictions for name in _names(text))
    )
    reading = Reading(
        needed=needed,
        keys=ids,
        labels=own(*labels, *codes),
        time=args.time,
        time_format=args.time_format,
        only=None if whole else (*needed, *own(*predictions)),
        amounts=tuple(name for name in needed if name not in sliced),
    )
    try:
        table = read_table(source, Path.cwd(), reading)
        slices = slice_columns(table, [name for name in sliced if name in table.columns])
        return table.cells.assign(**dict(slices.items()))
    except (DataError, SettingError) as error:
        message = str(error)
        for key, flag in _AS_FLAGS.items():
            message = re.sub(key, flag, message)
        raise (DataError if isinstance(error, DataError) else ProtocolError)(message) from None


def _refuse_invisible_rows(table: pd.DataFrame, models: list[str]) -> None:
    """Reading drops empty rows, and an item on which no model erred may be just that."""
    kinds = table[list(dict.fromkeys(models))]
    if table.drop(columns=models).notna().all().any():
        return
    spelled = kinds.astype(str).apply(lambda column: column.str.lower()).isin(NO_ERROR)
    if kinds.isna().any(axis=None) or not spelled.any(axis=None):
        raise DataError(
            "A blank cell means no error, so an item without errors is an empty row here, and "
            "cannot be counted. Add a column of item ids, or write `ok` in place of the blanks."
        )
