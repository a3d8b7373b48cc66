"""What a check reports."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

# A warning with these words has only found a strong feature, so it leads no report.
DOMINATES = "carries most of the signal"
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


def skipped(name: str, reason: str) -> Finding:
    return Finding(name, "skipped", 0, reason, reason=reason)


def with_waivers(findings: Iterable[Finding], waivers: Mapping[str, str]) -> list[Finding]:
    return [
        replace(finding, status="waived", reason=waivers[finding.id])
        if finding.id in waivers and finding.status in ("failed", "warned")
        else finding
        for finding in findings
    ]
