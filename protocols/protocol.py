"""A validated protocol that knows where it was written."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr, ValidationError

from heldonce.errors import Key, ProtocolError, SettingError
from heldonce.protocols.consistency import contradictions
from heldonce.protocols.schema import Spec
from heldonce.protocols.validation import faults


@dataclass(frozen=True)
class Origin:
    folder: Path = field(default_factory=Path.cwd)
    path: Path | None = None
    lines: dict[Key, int] = field(default_factory=dict)

    def error(self, found: Iterable[SettingError]) -> ProtocolError:
        return ProtocolError("\n".join(map(self._located, found)))

    def _located(self, fault: SettingError) -> str:
        if self.path is None:
            return str(fault)
        parents = (fault.key[:depth] for depth in range(len(fault.key), 0, -1))
        line = next((self.lines[key] for key in parents if key in self.lines), None)
        return f"{self.path.name}{f', line {line}' if line else ''}: {fault}"

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Adds the file and line to a fault that is found after loading."""
        try:
            yield
        except SettingError as fault:
            raise self.error([fault]) from None


class Protocol(Spec):
    """What to evaluate and how, with the keys of the protocol file.

    `estimator` and a metric's `function` may be objects. Paths are relative to the working folder.
    """

    _origin: Origin = PrivateAttr(default_factory=Origin)

    def __init__(self, /, **keys: Any) -> None:
        self._fill(keys, Origin())

    @classmethod
    def _written_at(cls, origin: Origin, keys: dict[str, Any]) -> Self:
        protocol = cls.__new__(cls)
        protocol._fill(keys, origin)
        return protocol

    def _fill(self, keys: dict[str, Any], origin: Origin) -> None:
        try:
            super().__init__(**keys)
        except ValidationError as error:
            raise origin.error(faults(error, Spec)) from None
        if found := list(contradictions(self)):
            raise origin.error(found)
        self._origin = origin


def origin_of(protocol: Protocol) -> Origin:
    return protocol._origin


def name_of(protocol: Protocol) -> str:
    path = protocol._origin.path
    return protocol.name or (path.stem if path else protocol.target)
