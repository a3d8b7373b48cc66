"""One run of a command: its protocol, store and flags."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, TypeVar

from heldonce.adapters.storage.store import Store
from heldonce.errors import HeldonceError, ProtocolError
from heldonce.protocols.loading import read_protocol
from heldonce.protocols.own_code import importable, named_code
from heldonce.protocols.protocol import Protocol, origin_of

_handed_over: dict[str, "Request"] = {}


Value = TypeVar("Value")


@dataclass(frozen=True)
class Flags:
    """The command's flags. `now` is when the run was due, which a late start does not change."""

    looks: bool = False
    gated: bool = False
    yes: bool = False
    fresh: bool = False
    reuse: str | None = None
    resplit: str | None = None
    workers: int | None = None
    dask: str | None = None
    as_of: str | None = None
    renew: bool = False
    scheduled: bool = False
    maintains: bool = False
    now: str = field(default_factory=lambda: datetime.now(UTC).isoformat())

    def __post_init__(self) -> None:
        for flag, reason in (("reuse", self.reuse), ("resplit", self.resplit)):
            if reason is not None and not reason.strip():
                raise ProtocolError(
                    f"`--{flag}` needs a reason, which stays in the result. Give one."
                )
        if self.dask is not None and self.workers is not None:
            raise ProtocolError("`--workers` has no effect with `--dask`. Keep one.")
        if self.dask is not None and not self.dask.strip():
            raise ProtocolError("`--dask` needs a scheduler's address, such as tcp://HOST:8786.")


@dataclass(frozen=True, eq=False)
class Request:
    protocol: Protocol
    store: Store
    frame: Any = None
    flags: Flags = field(default_factory=Flags)
    _read: dict[object, Any] = field(default_factory=dict)

    def once(self, key: object, read: Callable[[], Value]) -> Value:
        """Keep what was read to decide whether a flow is needed, so that the flow has it too."""
        if key not in self._read:
            self._read[key] = read()
        value: Value = self._read[key]
        return value

    @contextmanager
    def handed_over(self) -> Iterator[str]:
        """Yield a name for this request. Prefect stores a flow's parameters as JSON, in clear, so
        a frame or an estimator object must never be one."""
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
            try:
                yield self
            except MemoryError:
                raise HeldonceError(
                    "This machine ran out of memory. Finished work is kept. Use fewer workers, "
                    "fewer columns or a sample of the rows, or a machine with more memory."
                ) from None


def is_handed_over(protocol_path: str) -> bool:
    return protocol_path in _handed_over or protocol_path.startswith("memory:")


@contextmanager
def opened(protocol_path: str, **flags: Any) -> Iterator[Request]:
    """Open the request that a flow's `protocol_path` stands for: a file, or one handed over."""
    if (request := _handed_over.get(protocol_path)) is None:
        protocol = read_protocol(protocol_path)
        request = Request(protocol, Store.near(origin_of(protocol).folder))
    # `heldonce.evaluate` applies the gate itself, after the flow.
    flags["gated"] = flags.get("gated") or request.flags.gated
    with replace(request, flags=Flags(**flags)).active() as active:
        yield active
