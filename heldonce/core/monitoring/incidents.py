"""An incident's life: which causes open one, and what acknowledges, reopens and resolves it."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

Kind = Literal["performance", "feed", "blind"]
State = Literal["open", "acknowledged", "resolved"]

# The rule of an incident about a run that could not finish.
RUN = "run"
# Clearly worse is this many standard errors, and this many times the worsening that was known.
CLEARLY = 4
TIMES_WORSE = {"acknowledged": 1.5, "open": 3}


@dataclass(frozen=True, kw_only=True)
class Cause:
    """Something that is wrong, or was, in the windows `first` to `last` of a series.

    `rule` names what found it. `opened` is where it was found and `since` where it probably began.
    `ended` says how it ended. One that `lingers` has ended, but left windows unscored: it stands
    until a window is scored that is later than those known when it was found.
    """

    kind: Kind
    rule: str
    model: str
    column: str | None = None
    opened: str | int
    since: str | int
    message: str
    next: str
    series: str = ""
    first: int = 0
    last: int = 0
    ended: str | None = None
    lingers: bool = False
    worsening: float = 0.0
    error: float = 0.0

    @property
    def subject(self) -> tuple[object, ...]:
        return self.kind, self.rule, self.model, self.column

    def overlaps(self, other: "Cause") -> bool:
        alike = (self.subject, self.series) == (other.subject, other.series)
        return alike and self.first <= other.last and other.first <= self.last


@dataclass(frozen=True, kw_only=True)
class Incident(Cause):
    """`why` and `until` are those of its acknowledgement. `told` is the worsening that people last
    heard of, and `found_at` the latest step when it opened."""

    id: str
    state: State
    why: str | None = None
    until: str | None = None
    told: float = 0.0
    found_at: int = 0

    @property
    def stands(self) -> bool:
        return self.state != "resolved"

    def acknowledged(self, why: str, until: str | None) -> "Incident":
        known = max(self.told, self.worsening)
        return replace(self, state="acknowledged", why=why, until=until, told=known)

    def resolved(self, how: str) -> "Incident":
        return replace(self, state="resolved", ended=how, until=None)


@dataclass(frozen=True)
class Change:
    """`what` is `opened`, `acknowledged`, `reopened`, `worse` or `resolved`; None where only the
    details have moved, which nobody is told."""

    incident: Incident
    what: str | None


def opening(cause: Cause, step: int = 0) -> Change:
    """A cause that came and went between two runs is told once, as resolved."""
    found = Incident(
        **vars(cause), id=uuid.uuid4().hex[:8], state="open", told=cause.worsening, found_at=step
    )
    if cause.ended and not cause.lingers:
        return Change(found.resolved(cause.ended), "resolved")
    return Change(replace(found, ended=None), "opened")


def changes(
    known: Sequence[Incident],
    causes: Sequence[Cause],
    *,
    now: str,
    scored: int,
    is_unseen: Callable[[Incident], bool] = lambda _: False,
) -> Iterator[Change]:
    """Hold the incidents on record against all that this run found.

    `now` is a time in ISO form, and `scored` the step of the latest scored window. An incident
    whose windows this run could not judge `is_unseen`. The absence of its cause then means nothing.
    """
    left = list(causes)
    for incident in (each for each in known if each.stands):
        own = _causes_of(incident, left)
        left = [each for each in left if each not in own]
        if not own and is_unseen(incident):
            if (change := _continued(incident, incident, now)).what:
                yield change
        elif not own:
            how = "A run has finished." if incident.rule == RUN else "Its cause is no longer found."
            yield Change(incident.resolved(how), "resolved")
        elif (cause := own[-1]).ended and not (cause.lingers and scored <= incident.found_at):
            yield Change(replace(incident, last=cause.last).resolved(cause.ended), "resolved")
        elif (change := _continued(incident, cause, now)).incident != incident:
            yield change
    for cause in left:
        if not (cause.ended and any(each.overlaps(cause) for each in known)):
            yield opening(cause, scored)


def _causes_of(incident: Incident, causes: Sequence[Cause]) -> list[Cause]:
    """Late labels or other settings can move a cause to other windows. It is still the same."""
    if found := [each for each in causes if each.overlaps(incident)]:
        return found
    return [each for each in causes if each.subject == incident.subject and not each.ended]


def _continued(incident: Incident, cause: Cause, now: str) -> Change:
    moved = ("series", "first", "last", "worsening", "error", "message", "next")
    incident = replace(incident, **{name: getattr(cause, name) for name in moved})
    bar = max(incident.told + CLEARLY * cause.error, incident.told * TIMES_WORSE[incident.state])
    worse, lapsed = cause.worsening > bar, incident.until is not None and now >= incident.until
    if not (worse or lapsed):
        return Change(incident, None)
    told = max(incident.told, cause.worsening)
    reopened = replace(incident, state="open", why=None, until=None, told=told)
    return Change(reopened, "worse" if worse else "reopened")
