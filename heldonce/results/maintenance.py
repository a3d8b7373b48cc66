"""The result of `maintain`."""

from dataclasses import dataclass
from typing import Literal

from heldonce.core.inference.verdicts import Verdict
from heldonce.core.records import Sparse
from heldonce.results.evaluation import Fresh, Promotion
from heldonce.results.monitoring import Monitoring

# The kind of the ledger's event that holds a step.
STEP = "step"
Action = Literal["none", "waiting", "kept", "promoted"]


@dataclass(frozen=True)
class Step(Sparse):
    """What one run did about the model. A wait has its `cause`, and perhaps a likely end."""

    action: Action
    message: str
    cause: str | None = None
    until: str | None = None
    look: str | None = None


@dataclass(frozen=True)
class Try(Sparse):
    """A look of the loop, in brief."""

    id: str
    status: str
    verdict: Verdict | None
    conclusion: str | None
    fresh: Fresh | None
    promotion: Promotion | None
    report: str


@dataclass(frozen=True, kw_only=True)
class Maintenance(Monitoring):
    action: Action
    step: Step
    look: Try | None = None
    verdict: Verdict | None = None
