"""A starter protocol for a table."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from heldonce.adapters.sources.tables import read_table
from heldonce.core.starter import starter_protocol
from heldonce.core.starter_forecast import starter_forecast
from heldonce.core.tables.cells import Reading
from heldonce.errors import MixedColumnError, ProtocolError, nearest
from heldonce.protocols.buckets import is_remote
from heldonce.protocols.schema import Source
from heldonce.protocols.validation import validated
from heldonce.results.record import Record
from heldonce.results.result import Result

# One or two words among numbers, such as `unknown`, more likely stand for a blank.
FEWEST_CODES = 3


def init(
    data: str | PathLike[str],
    *,
    target: str,
    event: str | None = None,
    at: float | None = None,
    group: str | None = None,
    site: str | None = None,
    time: str | None = None,
    series: str | None = None,
    horizon: int | None = None,
    out: str | PathLike[str] | None = None,
    read: Mapping[str, Any] | None = None,
) -> Result:
    """Write a commented protocol for a table. `read` takes the keys of a protocol's `data`.

    With `horizon`, the task is to forecast so many steps of `time` ahead, for each `series`.
    """
    path = Path(out or f"{Path(data).name.split('.')[0].strip('*') or 'protocol'}.yaml")
    if path.exists():
        raise ProtocolError(f"{path} exists, and was left alone. Choose another file with `--out`.")
    if (event is None) != (at is None) or (at is not None and not 0 < at < math.inf):
        raise ProtocolError("Survival needs both `--event COL` and `--at T`, a time above 0.")
    if (series or horizon is not None) and not (
        time and (horizon or 0) > 0 and not (event or group or site)
    ):
        raise ProtocolError(
            "A forecast needs `--time COL` and `--horizon N`, the steps ahead, and takes "
            "`--series` in place of a group or site."
        )
    options = dict(read or {})
    time_format = options.pop("time_format", None)
    source = validated(Source, {"path": str(data), **options}, ("read",))
    named = tuple(filter(None, (target, event, group, site, series, time)))
    groups = tuple(filter(None, (group, site, series)))
    reading = Reading(named, keys=groups, labels=groups, time=time, time_format=time_format)
    table, codes = _read(source, reading, target)
    for name in named:
        if name not in table:
            raise ProtocolError(f"The data has no column `{name}`. {nearest(name, table.columns)}")
    relative = str(data)
    if not is_remote(relative):
        relative = os.path.relpath(Path(data).expanduser(), path.absolute().parent)
    keys = source.model_dump(exclude_defaults=True) | {"path": relative}
    path.parent.mkdir(parents=True, exist_ok=True)
    roles = {"event": event, "group": group, "site": site, "time": time, "time_format": time_format}
    if horizon:
        text, notes = starter_forecast(table, keys, target, roles | {"series": series}, horizon)
    else:
        text, notes = starter_protocol(table, keys, target, roles, codes, at)
    path.write_text(text, encoding="utf-8")
    artifacts = {"protocol": str(path.absolute())}
    return Result(
        Record(kind="init", name=path.stem, notes=notes, artifacts=artifacts).identified()
    )


def _read(source: Source, reading: Reading, target: str) -> tuple[pd.DataFrame, list[str]]:
    """Return the cells, and the columns that mix numbers with so many words that they are codes."""
    while True:
        try:
            return read_table(source, Path.cwd(), reading).cells, list(reading.categorical)
        except MixedColumnError as error:
            if error.column == target and target not in reading.labels:
                reading = replace(reading, labels=(*reading.labels, target))
            elif error.words >= FEWEST_CODES and error.column not in (
                *reading.named,
                *reading.categorical,
            ):
                reading = replace(reading, categorical=(*reading.categorical, error.column))
            else:
                raise
