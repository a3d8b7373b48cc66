"""What each run found in the source. Only runs in a row can show that rows have stopped coming,
that more of them are being lost, or that a file stays half written."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from heldonce.adapters.storage.ledger import Event, Ledger
from heldonce.core.hashing import frame_hashes
from heldonce.core.records import parsed
from heldonce.core.tables.table import Table
from heldonce.study.study import Study

KIND = "intake"


@dataclass(frozen=True)
class Intake:
    """`fresh` counts all rows that belong in a window, and `sent` the source's rows that should.
    `lost` counts those that cannot be placed, by cause, and `earlier` those before the reference's
    end. `unfinished` has the size of each file that is half written, and `awaited` is the end of
    the first window that has closed without a row."""

    at: str
    fresh: int
    sent: int
    lost: Mapping[str, int]
    earlier: int = 0
    unfinished: Mapping[str, int] = field(default_factory=dict)
    awaited: float | None = None


def intakes(book: Ledger, watch: str, current: Intake) -> tuple[list[Intake], bool]:
    """Return each change up to this run, oldest first, and whether this run's is a new one."""
    known = [parsed(Intake, each.detail) for each in book.all(Event, watch=watch, kind=KIND)]
    is_new = not known or replace(current, at=known[-1].at) != known[-1]
    return known + [current] * is_new, is_new


def collisions(study: Study, sent: Table) -> int:
    """Count the rows that another case with the same id replaces, which no correction would."""
    key, time = study.protocol.columns.id, study.protocol.columns.time
    if key is None:
        return 0
    rows = sent.cells[sent.cells[key].duplicated(keep=False) & sent.cells[key].notna()]
    logged = study.protocol.monitor.predictions if study.protocol.monitor else None
    facts = pd.DataFrame({"case": frame_hashes(rows[list(study.data.features or logged or ())])})
    if time:
        facts["time"] = frame_hashes(rows[[time]])
    return int((facts != facts.groupby(rows[key].to_numpy()).transform("last")).all(axis=1).sum())
