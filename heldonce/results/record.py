"""What every kind of result has."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Self, TypeVar

from heldonce.core.checks.finding import Finding
from heldonce.core.records import Sparse, as_json, parsed
from heldonce.errors import HeldonceError
from heldonce.protocols.digest import digest_of

SCHEMA = 1
# These change when equal work is repeated.
_PASSING = ("id", "created_at", "attempts", "tuning", "previous")


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass(frozen=True)
class Tracking:
    uri: str
    run_id: str


@dataclass(frozen=True, kw_only=True)
class Record(Sparse):
    """`artifacts` are references into the store, until the result is handed to the user."""

    schema: int = SCHEMA
    kind: str
    id: str = ""
    name: str
    created_at: str = field(default_factory=now)
    digests: Mapping[str, str] = field(default_factory=dict)
    checks: Sequence[Finding] = ()
    conclusion: str | None = None
    notes: Sequence[str] = ()
    artifacts: Mapping[str, str] = field(default_factory=dict)
    tracking: Tracking | None = None

    def identified(self) -> Self:
        """Give equal work one id, and so one MLflow run, however often it is repeated."""
        lasting = {key: part for key, part in as_json(self).items() if key not in _PASSING}
        return replace(self, id=digest_of(lasting)[:12])

    def with_notes(self, *notes: str) -> Self:
        return replace(self, notes=[*self.notes, *notes])

    def with_artifacts(self, **artifacts: str) -> Self:
        return replace(self, artifacts={**self.artifacts, **artifacts})


Kind = TypeVar("Kind", bound=Record)


def read_record(kind: type[Kind], values: dict[str, Any]) -> Kind:
    if values["schema"] > SCHEMA:
        raise HeldonceError("A later heldonce wrote this result. Upgrade to read it.")
    return parsed(kind, values)


def dumps(value: Any) -> str:
    return json.dumps(as_json(value), indent=2, allow_nan=False)
