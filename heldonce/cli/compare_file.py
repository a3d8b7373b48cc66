"""`heldonce compare`: from its flags and a file to the columns that are compared."""

import argparse
import re
from pathlib import Path
from typing import Any

import pandas as pd

from heldonce.adapters.tables import read_table
from heldonce.api.compare_columns import columns_from
from heldonce.api.compare_settings import Settings, checked
from heldonce.api.comparing import compare_columns
from heldonce.core.inference.slices import slice_columns
from heldonce.core.items import NO_ERROR
from heldonce.core.metrics import CATALOG
from heldonce.core.tables.cells import Reading
from heldonce.errors import DataError, ProtocolError, SettingError, nearest
from heldonce.protocols.own_code import importable
from heldonce.protocols.schema import Rule, Source
from heldonce.protocols.validation import validated
from heldonce.results.result import Result

_AS_FLAGS = {
    r"`columns\.time_format`": "`--time-format`",
    r"`data\.(\w+)`": r"`--read \1=...`",
    r"^data\.(\w+):": r"--read \1:",
}


def compare_file(args: argparse.Namespace) -> Result:
    models, bounds = _once("model", args.model), _once("interval", args.interval)
    flags = {key: getattr(args, key, None) for key in Settings.model_fields | Rule.model_fields}
    flags |= {key: _once(key, flags[key]) or None for key in ("priors", "severity")}
    settings, rule = checked(flags, list(models))
    table = _read(args, settings, [*models.values(), *bounds.values()])

    def column(flag: str, name: str | None) -> pd.Series | None:
        if name is not None and name not in table:
            raise ProtocolError(
                f"--{flag}: {args.file} has no column `{name}`. {nearest(name, table.columns)}"
            )
        return None if name is None else table[name]

    def several(flag: str, text: str) -> pd.DataFrame:
        names = [text] if text in table else _names(text)
        return pd.concat([column(flag, name) for name in names], axis=1)

    columns = columns_from(
        column("target", args.target),
        {name: several("model", text) for name, text in models.items()},
        interval={name: several("interval", text) for name, text in bounds.items()},
        groups=column("group", args.group),
        sites=column("site", args.site),
        time=column("time", args.time),
        weights=column("weight", args.weight),
        slices={name: column("slice", name) for name in args.slice or ()},
        first_row=1,
    )
    if settings.severity:
        _refuse_invisible_rows(table, list(models.values()))
    # The reader has already applied the format.
    if args.time:
        settings = settings.model_copy(update={"time_format": None})
    with importable([spec.function for spec in (settings.metric, *settings.also)], Path.cwd()):
        return compare_columns(Path(args.file).stem, columns, settings, rule)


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


def _read(args: argparse.Namespace, settings: Settings, predictions: list[str]) -> pd.DataFrame:
    keys = read_options(args.read)
    source = validated(Source, {"path": None if "sql" in keys else args.file} | keys, ("--read",))
    roles = [args.target, args.group, args.site, args.time, args.weight, *(args.slice or ())]
    needed = (*filter(None, roles), *(name for text in predictions for name in _names(text)))
    metric = CATALOG.get(str(settings.metric.name).lower())
    classifies = metric is not None and metric.task == "classification"
    reading = Reading(
        needed=needed,
        keys=tuple(filter(None, [args.group, args.site])),
        labels=tuple(filter(None, [args.target if classifies else None, args.group, args.site])),
        time=args.time,
        time_format=args.time_format,
        only=(*needed, *predictions),
        amounts=tuple(name for name in needed if name not in (args.slice or ())),
    )
    try:
        table = read_table(source, Path.cwd(), reading)
        return table.cells.assign(
            **dict(
                slice_columns(table, [n for n in args.slice or () if n in table.columns]).items()
            )
        )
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
