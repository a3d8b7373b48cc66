"""A starter protocol for a table."""

import os
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from heldonce.adapters.tables import read_table
from heldonce.core.starter import starter_protocol
from heldonce.core.tables.cells import Reading
from heldonce.errors import ProtocolError, nearest
from heldonce.protocols.buckets import is_remote
from heldonce.protocols.schema import Source
from heldonce.protocols.validation import validated
from heldonce.results.record import Record
from heldonce.results.result import Result


def init(
    data: str | PathLike[str],
    *,
    target: str,
    group: str | None = None,
    site: str | None = None,
    time: str | None = None,
    out: str | PathLike[str] | None = None,
    read: Mapping[str, Any] | None = None,
) -> Result:
    """Write a commented protocol for a table. `read` takes the keys of a protocol's `data`."""
    path = Path(out or f"{Path(data).name.split('.')[0].strip('*') or 'protocol'}.yaml")
    if path.exists():
        raise ProtocolError(f"{path} exists, and was left alone. Choose another file with `--out`.")
    options = dict(read or {})
    time_format = options.pop("time_format", None)
    source = validated(Source, {"path": str(data), **options}, ("read",))
    named = tuple(filter(None, (target, group, site, time)))
    groups = tuple(filter(None, (group, site)))
    reading = Reading(named, keys=groups, labels=groups, time=time, time_format=time_format)
    table = read_table(source, Path.cwd(), reading).cells
    for name in named:
        if name not in table:
            raise ProtocolError(f"The data has no column `{name}`. {nearest(name, table.columns)}")
    relative = str(data)
    if not is_remote(relative):
        relative = os.path.relpath(Path(data).expanduser(), path.absolute().parent)
    keys = source.model_dump(exclude_defaults=True) | {"path": relative}
    path.parent.mkdir(parents=True, exist_ok=True)
    roles = {"group": group, "site": site, "time": time, "time_format": time_format}
    text, notes = starter_protocol(table, keys, target, roles)
    path.write_text(text, encoding="utf-8")
    artifacts = {"protocol": str(path.absolute())}
    return Result(
        Record(kind="init", name=path.stem, notes=notes, artifacts=artifacts).identified()
    )
