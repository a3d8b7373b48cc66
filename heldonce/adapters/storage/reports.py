"""A copy of each report under a name that a person can read and type."""

import re

from heldonce.adapters.storage.store import Store
from heldonce.results.record import Record


def readable_report(store: Store, record: Record, reference: str) -> str:
    """Return the copy's path. A monitor's page keeps its name, and always has the latest run."""
    name = re.sub(r"[^\w.-]+", "-", record.name).strip("-.")[:40] or "report"
    path = store.root / "reports" / f"{name}-{record.kind}-{record.id[:6]}.html"
    if (stored := store.path(reference)).exists():
        page = stored.read_bytes()
        if not path.exists() or path.read_bytes() != page:
            store.write(store.folder("reports") / path.name, page)
    return str(path)
