"""What a flow's `protocol_path` stands for.

Prefect stores flow parameters as JSON, in clear. So a frame or an estimator object never becomes
one: the caller leaves it here, and passes the flow a name for it.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from heldonce.adapters.store import Store
from heldonce.protocols.loading import read_protocol
from heldonce.protocols.own_code import importable, named_code
from heldonce.protocols.protocol import Protocol, origin_of

_handed_over: dict[str, "Request"] = {}


@dataclass(frozen=True, eq=False)
class Request:
    protocol: Protocol
    store: Store
    frame: Any = None

    @contextmanager
    def handed_over(self) -> Iterator[str]:
        path = origin_of(self.protocol).path
        name = str(path) if path and str(path) not in _handed_over else f"memory:{uuid.uuid4()}"
        _handed_over[name] = self
        try:
            yield name
        finally:
            del _handed_over[name]

    @contextmanager
    def active(self) -> Iterator["Request"]:
        """The user's modules can be imported, and a fault in a setting gets its line."""
        origin = origin_of(self.protocol)
        with origin.locating(), importable(named_code(self.protocol), origin.folder):
            yield self


def request_for(protocol_path: str) -> Request:
    if protocol_path in _handed_over:
        return _handed_over[protocol_path]
    protocol = read_protocol(protocol_path)
    return Request(protocol, Store.near(origin_of(protocol).folder))
