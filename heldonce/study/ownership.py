"""A protocol's own splits and looks. Neither name nor digest tells: two folders can share both."""

import os
from collections.abc import Sequence

from heldonce.adapters import ledger
from heldonce.adapters.store import Store
from heldonce.protocols.digest import digest_of, hashed_spec
from heldonce.protocols.protocol import Protocol, name_of, origin_of
from heldonce.results.record import now


def place_of(store: Store, protocol: Protocol) -> dict[str, str]:
    """A path means nothing to another machine, so on a shared ledger the name must tell."""
    if (path := origin_of(protocol).path) and not store.shared:
        return {"file": os.path.relpath(path.resolve(), store.root.resolve())}
    return {"name": name_of(protocol)}


def note_owner(store: Store, protocol: Protocol, owned: str) -> None:
    """A protocol owns a split that it was developed on, and a look that it took or replayed."""
    place = place_of(store, protocol)
    with ledger.writing(store) as book:
        if place not in [each.detail for each in book.all(ledger.Event, watch=owned, kind="owner")]:
            book.add(ledger.Event(owned, "owner", 0, now(), place))


def own_looks(store: Store, protocol: Protocol) -> list[ledger.Look]:
    """Oldest first, edited since or not."""
    with ledger.reading(store) as book:
        looks = book.all(ledger.Look)
    own = _own(store, protocol, [(look.id, look) for look in looks])
    return [look for look in looks if look.id in own]


def own_splits(store: Store, protocol: Protocol) -> set[str]:
    with ledger.reading(store) as book:
        attempts = book.all(ledger.Attempt)
    developed = _own(store, protocol, [(each.split, each) for each in attempts])
    return developed | {look.split for look in own_looks(store, protocol)}


def _own(
    store: Store, protocol: Protocol, records: Sequence[tuple[str, ledger.Look | ledger.Attempt]]
) -> set[str]:
    """A moved file, or a protocol in memory, finds its records by their digest, unless another file
    still owns them."""
    with ledger.reading(store) as book:
        events = book.all(ledger.Event, kind="owner")
    owners = {key: [e.detail or {} for e in events if e.watch == key] for key, _ in records}
    place = place_of(store, protocol)
    if (own := {key for key in owners if place in owners[key]}) or store.shared:
        return own

    def taken(key: str, name: str) -> bool:
        files = (store.root.resolve() / each["file"] for each in owners[key] if "file" in each)
        return any(file.exists() for file in files) and name != place.get("name")

    digest = digest_of(hashed_spec(protocol))
    found = {key for key, each in records if each.protocol == digest and not taken(key, each.name)}
    return found if len({str(owners[key][:1]) for key in found}) == 1 else set()


def own_logs(store: Store, protocol: Protocol) -> set[str]:
    """Return the series that this protocol watches against a log's own first part."""
    with ledger.reading(store) as book:
        logs = {each.watch for each in book.all(ledger.Event, kind="reference")}
        owners = book.all(ledger.Event, kind="owner")
    return logs & {each.watch for each in owners if each.detail == place_of(store, protocol)}
