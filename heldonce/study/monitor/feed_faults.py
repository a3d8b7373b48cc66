"""From each window's feed findings to faults, which last over windows in a row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from heldonce.adapters.storage.ledger import WindowRecord
from heldonce.core.monitoring.feed import FEWEST_ROWS, Feed, FeedFinding
from heldonce.core.monitoring.profiles import Profile
from heldonce.results.monitoring import Window
from heldonce.study.monitor.marks import Marks
from heldonce.study.monitor.windows import Arrivals

Findings = dict[int, list[FeedFinding]]
# These rules learn a change that is accepted. Any other is set aside for as long as it lasts.
_LEARNT = ("blank", "stuck", "jump", "volume")


@dataclass(frozen=True)
class Fault:
    """One kind of finding in one column, by step. It `lasts` if no later window is without it."""

    findings: Mapping[int, FeedFinding]
    lasts: bool

    @property
    def first(self) -> FeedFinding:
        return next(iter(self.findings.values()))

    def since(self, step: int) -> "Fault":
        return Fault({at: each for at, each in self.findings.items() if at >= step}, self.lasts)


def feed_findings(
    feed: Feed,
    records: Mapping[int, WindowRecord],
    windows: Mapping[int, Window],
    arrivals: Arrivals,
    marks: Marks,
) -> Findings:
    """Return the findings of each window, and of each period since in which no rows arrived."""
    found, first = Findings(), min(windows, default=1)
    accepted = [
        ((each["column"], each["rule"]), range(each["first"], step))
        for step, each in marks.accepted
        if "rule" in each
    ]
    for step, window in windows.items():
        kept = records[step].window.get("kept", {}).get("profiles", {})
        normal = {subject for subject, steps in accepted if step in steps}
        checked = feed.check(
            {name: Profile(**each) for name, each in kept.items()},
            window.rows,
            # The first may share its period with the reference, or with the time before the log.
            whole=step != first or step == 1,
            gap=arrivals.gaps.get(step),
            absent=[each.column for each in window.feed if each.kind in ("missing", "blank")],
            accepted=normal,
        )
        learnt = {subject for subject in normal if subject[1] in _LEARNT}
        both = (*window.feed, *checked)
        found[step] = [f for f in both if f.outage or (f.column, f.kind) not in learnt]
    for silent in arrivals.silent:
        if silent.step > max(windows, default=0):
            found[silent.step] = feed.check({}, 0, whole=True)
    for fault in list(faults_in(found, windows)):
        subject = fault.first.column, fault.first.kind
        ranges = [steps for each, steps in accepted if each == subject]
        if any(step in steps for steps in ranges for step in fault.findings):
            for step in fault.findings:
                found[step] = [f for f in found[step] if f.outage or (f.column, f.kind) != subject]
    return found


def faults_in(findings: Findings, windows: Mapping[int, Window]) -> Iterator[Fault]:
    """Join each finding over the windows in a row that have it."""
    subjects = dict.fromkeys(_subject(f) for each in findings.values() for f in each)
    for subject in subjects:
        said = {at: _first(each, subject) for at, each in findings.items()}
        # A window with next to no rows says nothing of a column, for better or worse.
        steps = [
            step
            for step, finding in said.items()
            if finding
            or subject[1] == "volume"
            or (step in windows and windows[step].rows >= FEWEST_ROWS)
        ]
        for _, members in groupby(steps, lambda step: said[step] is None):  # noqa: B023
            if run := {step: finding for step in members if (finding := said[step])}:
                yield Fault(run, max(run) == steps[-1])


def _subject(finding: FeedFinding) -> tuple[object, ...]:
    return finding.column, finding.kind, finding.outage


def _first(findings: Sequence[FeedFinding], subject: tuple[object, ...]) -> FeedFinding | None:
    return next((each for each in findings if _subject(each) == subject), None)
