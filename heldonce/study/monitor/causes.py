"""The causes of incidents in the recorded windows: worse performance, and a broken feed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from heldonce.core.inference.judged import JUDGE
from heldonce.core.monitoring.alarms import Health
from heldonce.core.monitoring.incidents import Cause, Kind
from heldonce.errors import listed
from heldonce.report.wording.incidents import moment
from heldonce.report.wording.monitoring import worsening_text
from heldonce.results.monitoring import Monitoring, Window
from heldonce.study.monitor.feed_faults import Fault
from heldonce.study.monitor.marks import Marks
from heldonce.study.monitor.reference import Reference
from heldonce.study.monitor.windows import Arrivals

_ACCEPT = "If the change is meant to last, acknowledge it with `--accept`."
_CHECK_JUDGE = (
    "Check the judge's model and prompt, and the humans' instructions. The model's own score is "
    f"corrected for this. {_ACCEPT}"
)
_MEND = {
    "missing": "Send the column again under its old name.",
    "skew": "Check which model production runs, and what inputs it gets.",
    "volume": "Check the export for rows that it drops.",
    "expectation": "Mend the rows at their source, or correct the expectation.",
}


@dataclass(frozen=True, eq=False)
class Series:
    """All that a run knows of its windows. `starts` also has those in which no rows arrived."""

    reference: Reference
    arrivals: Arrivals
    marks: Marks
    windows: Mapping[int, Window]
    starts: Mapping[int, str | int]

    def cause(self, kind: Kind, rule: str, steps: Sequence[int], **facts: Any) -> Cause:
        """Return a cause that lies in these windows, and is the model in service's unless told."""
        start = self.starts[steps[0]]
        usual = {"model": self.reference.in_service, "opened": start, "since": start}
        where = {"series": self.reference.watch, "first": steps[0], "last": steps[-1]}
        return Cause(kind=kind, rule=rule, **where | usual | facts)  # type: ignore[arg-type]

    def end_of(self, step: int) -> str | int:
        return self.windows[step].end if step in self.windows else self.starts[step]


def performance(
    series: Series, result: Monitoring, healths: Mapping[str, Health]
) -> Iterator[Cause]:
    service = series.reference.service
    back = " If an earlier model did better, use `heldonce rollback`." * bool(service.previous)
    retrain = (
        "with `heldonce evaluate --fresh`, or let `maintain` do it" if service.look else "the model"
    )
    advice = f"Check the feed and the labels. If they are right, retrain {retrain}.{back} {_ACCEPT}"
    for model, health in reversed(list(healths.items())):
        cleared = max([series.marks.scores, *series.marks.levels(model)])
        for spell in (each for each in health.spells if each.alarm >= cleared):
            windows, ended = series.windows, None
            if spell.ended is not None:
                renewed = any(
                    windows[s].new_version for s in windows if spell.last < s <= spell.ended
                )
                ended = (
                    "Another version of the model has taken over."
                    if renewed
                    else f"The {result.reference_of(model).metric} is within its tolerance "
                    "again from "
                    f"{moment(series.end_of(spell.last))}."
                )
            shown = (windows[step] for step in (spell.onset, spell.alarm, spell.last))
            yield series.cause(
                "performance",
                "scan",
                (spell.onset, spell.last),
                model=model,
                opened=series.starts[spell.alarm],
                message=worsening_text(result, model, *shown),
                next=_CHECK_JUDGE if model == JUDGE else advice,
                ended=ended,
                worsening=spell.worsening,
                error=float(spell.error),
            )


def feed(series: Series, faults: Sequence[Fault]) -> Iterator[Cause]:
    for fault in (each.since(series.marks.feed) for each in faults if not each.first.outage):
        if not (steps := list(fault.findings)):
            continue
        finding, latest = fault.first, fault.findings[steps[-1]]
        mended = f"The feed is as usual again from {moment(series.end_of(steps[-1]))}."
        said = finding.message
        if latest.share > 1.2 * finding.share:
            said += f" In the latest window, {latest.message}"
        yield series.cause(
            "feed",
            finding.kind,
            steps,
            column=finding.column,
            message=f"From {moment(series.starts[steps[0]])}: {said}",
            next=f"{_MEND.get(finding.kind, 'Mend the column at its source.')} {_ACCEPT}",
            ended=None if fault.lasts else mended,
            worsening=latest.share,
        )
    if files := series.arrivals.undated_files:
        time = series.reference.study.protocol.columns.time
        said = f"`{time}` is absent from {listed(files, 3)}, perhaps renamed."
        yield at_present(series)("feed", "missing", said, _MEND["missing"], column=time)


def at_present(series: Series) -> "partial[Cause]":
    return partial(present_cause, series.reference.in_service, series.arrivals.intake.at)


def present_cause(
    model: str, at: str, kind: Kind, rule: str, message: str, advice: str, **facts: Any
) -> Cause:
    """Return a cause that lies in no window, and is dated by the run that found it."""
    dated: dict[str, Any] = {"opened": at[:10], "since": at[:10]} | facts
    return Cause(kind=kind, rule=rule, model=model, message=message, next=advice, **dated)
