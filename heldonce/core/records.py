"""Turning frozen records into JSON values, and back."""

from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from math import isfinite
from typing import Any, TypeVar

import numpy as np
from pydantic import TypeAdapter

Kind = TypeVar("Kind")


class Sparse:
    """A record whose JSON leaves out the fields that are unset, but for notes and incidents."""


def as_json(value: Any) -> Any:
    """Return plain JSON values. What is not finite becomes None."""
    if is_dataclass(value) and not isinstance(value, type):
        sparse = isinstance(value, Sparse)
        held = ((field, getattr(value, field.name)) for field in fields(value))
        return {f.name: as_json(each) for f, each in held if not (sparse and _is_unset(f, each))}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, float):
        return value if isfinite(value) else None
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [as_json(item) for item in value]
    return str(value)


def _is_unset(field: Any, value: Any) -> bool:
    optional = field.default is not MISSING or field.default_factory is not MISSING
    empty = value is None or (isinstance(value, tuple | list | dict) and not value)
    return optional and empty and field.name not in ("notes", "incidents")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def parsed(kind: type[Kind], values: Any) -> Kind:
    """Read JSON values, of this release or an earlier one, into a record."""
    record: Kind = _adapter(kind).validate_python(values)  # type: ignore[arg-type]
    return record


def as_stored(record: Kind) -> Kind:
    """Return the record as it will be read back, so that a replay is worded as the first run."""
    return parsed(type(record), as_json(record))
