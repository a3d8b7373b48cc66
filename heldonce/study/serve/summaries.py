"""A model's summary in each recorded window."""

from collections.abc import Iterable

from heldonce.adapters.storage.ledger import WindowRecord
from heldonce.core.monitoring.window_summary import Summary


def summaries_of(records: Iterable[WindowRecord], model: str) -> dict[int, Summary]:
    found = {}
    for record in records:
        # A record of format 1 has one summary, which is that of the first model that it scored.
        first = next((each["model"] for each in record.window.get("scores", ())), None)
        kept = record.window.get("kept", {"model": first, "summaries": {}})
        if summary := (kept["summaries"] | {kept["model"]: record.summary}).get(model):
            found[record.step] = Summary.from_json(summary)
    return found
