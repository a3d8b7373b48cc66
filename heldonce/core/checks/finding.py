"""What a check looks at, and what it reports."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from heldonce.core.arrays import Integers, Mask
from heldonce.core.dataset import Dataset
from heldonce.core.metrics import Metric
from heldonce.core.splits import DEVELOPMENT, HOLDOUT
from heldonce.protocols.schema import Spec

EXAMPLES = 5

Status = Literal["passed", "warned", "failed", "waived", "skipped"]


@dataclass(frozen=True)
class Finding:
    """`examples` are positions in the table as read, from 0."""

    id: str
    status: Status
    count: int
    message: str
    examples: tuple[int, ...] = ()
    reason: str | None = None


@dataclass(frozen=True, eq=False)
class Evidence:
    spec: Spec
    data: Dataset
    sides: Integers
    metric: Metric

    @property
    def development(self) -> Mask:
        return np.asarray(self.sides == DEVELOPMENT)

    @property
    def holdout(self) -> Mask:
        return np.asarray(self.sides == HOLDOUT)

    def about(self, check: str, status: Status, rows: Mask, message: str) -> Finding:
        examples = np.sort(self.data.rows[rows])[:EXAMPLES]
        return Finding(check, status, int(rows.sum()), message, tuple(examples.tolist()))


def skipped(check: str, reason: str) -> Finding:
    return Finding(check, "skipped", 0, reason, reason=reason)


def with_waivers(findings: Iterable[Finding], waivers: Mapping[str, str]) -> list[Finding]:
    return [
        replace(finding, status="waived", reason=waivers[finding.id])
        if finding.id in waivers and finding.status in ("failed", "warned")
        else finding
        for finding in findings
    ]
