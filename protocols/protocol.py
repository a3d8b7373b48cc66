"""A validated protocol that knows where it was written."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from inspect import Parameter, Signature, cleandoc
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


class _Listed(type(Spec)):  # type: ignore[misc]
    def __dir__(cls) -> list[str]:
        """Keep pydantic's methods out of `help`."""
        return ["__init__"]


class Protocol(Spec, metaclass=_Listed):
    """What to evaluate and how, with the keys of the protocol file.

    `data` may be a DataFrame, and an `estimator`, a `forecaster` and a metric's `function` may be
    objects. Paths are relative to the working folder.

        Protocol(data=frame, task="regression", target="price", metric="mae",
                 candidates={"ridge": Ridge()})

    The keys:

    """

    _origin: Origin = PrivateAttr(default_factory=Origin)
    _frame: Any = PrivateAttr(None)

    def __init__(self, /, **keys: Any) -> None:
        frame = keys.pop("data") if hasattr(keys.get("data"), "columns") else None
        self._fill(keys, Origin())
        self._frame = frame

    def __dir__(self) -> list[str]:
        return list(Spec.model_fields)

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        return ((key, getattr(self, key)) for key in dir(self) if key in self.model_fields_set)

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


# Pydantic's own signature spells out every type, in thousands of characters.
Protocol.__signature__ = Signature(
    [
        Parameter(
            key, Parameter.KEYWORD_ONLY, default=Parameter.empty if each.is_required() else ...
        )
        for key, each in Spec.model_fields.items()
    ]
)
Protocol.__doc__ = cleandoc(Protocol.__doc__ or "") + "".join(
    f"\n    {key}: {' '.join(str(each.description).split())}"
    for key, each in Spec.model_fields.items()
)


def frame_of(protocol: Protocol) -> Any:
    """Return the DataFrame that was given as `data`, if one was."""
    return protocol._frame


def origin_of(protocol: Protocol) -> Origin:
    return protocol._origin


def name_of(protocol: Protocol) -> str:
    path = protocol._origin.path
    return protocol.name or (path.stem if path else protocol.target)
