"""The one answer of a result. Its page, summary, last lines and exit code all come from it.

A green answer never has an objection, and a red one always has.
"""

from dataclasses import replace

from heldonce.core.inference.verdicts import Verdict
from heldonce.errors import counted, listed
from heldonce.protocols.schema import Declaration
from heldonce.report.blocks import Answer
from heldonce.report.wording import words
from heldonce.report.wording.conclusion import untested
from heldonce.report.wording.incidents import moment, subject
from heldonce.report.wording.monitoring import doubt, lasting_faults, still_degraded
from heldonce.report.wording.plain import decision_text, warnings
from heldonce.results.evaluation import Evaluation
from heldonce.results.maintenance import Maintenance
from heldonce.results.monitoring import Monitoring
from heldonce.results.service import IncidentFacts, ServiceState
from heldonce.results.status import Status

_BLIND = {
    "rows": "no rows are arriving",
    "labels": "labels are overdue",
    "window": "a window could not be scored",
    "unscorable": "the latest rows could not be scored",
    "left_out": "many rows are left out",
    "file": "a file is incomplete",
}
_UNSCORED = "Score the model in service on new rows with `heldonce evaluate --fresh`."
_MUTED = "It opens no incident, because of `alarm_on` or a renewal, so nobody was told."


def answer_of(result: Evaluation | Monitoring | ServiceState | Status) -> Answer:
    if isinstance(result, Evaluation):
        return evaluation_answer(result)
    return status_answer(result) if isinstance(result, Status) else monitoring_answer(result)


def evaluation_answer(result: Evaluation, study: Declaration | None = None) -> Answer:
    label, tone = words.VERDICTS.get(result.verdict or "", ""), str(result.verdict or "grey")
    objection = None if result.passed else f"the verdict is {result.verdict or 'missing'}"
    if result.reused:
        label, objection = (
            f"{label}, on a reused holdout",
            "a reused look never passes. Use new rows",
        )
    elif result.leak:
        label += ", but the target may have leaked" * (result.verdict == Verdict.PASS)
        objection = leak_objection(result)
    if result.verdict == Verdict.PASS and objection:
        tone = "inconclusive"
    if not result.verdict:
        label = "Development only: no verdict" if result.kind == "develop" else "Scores only"
        label = "Ranks only" if result.ranks else label
    return Answer(
        label,
        tone,
        result.created_at,
        result.conclusion or "",
        sentence=decision_text(result),
        risk=next(iter(warnings(result)), untested(result, study or Declaration())),
        advice=result.advice or _without_verdict(result),
        standing=_standing(result),
        objection=objection,
    )


def leak_objection(result: Evaluation) -> str:
    unspent = " No look was spent" * (result.look is None)
    return f"target_leak is not waived. {result.leak}{unspent}".rstrip(".")


def _without_verdict(result: Evaluation) -> str | None:
    if result.verdict:
        return None
    if result.kind == "develop":
        return "`heldonce evaluate` scores the holdout, once."
    if not result.ranks:
        return "For a verdict, name the model to beat with `--baseline`."
    return "Before you replace a model, test the leader against it with `--baseline`, on new items."


def _standing(result: Evaluation) -> str:
    """Say which look this was."""
    if not (look := result.look):
        return ""
    said = {
        "first": "on unused rows" if look.planned > 1 else "first look",
        "replayed": f"replayed from {result.created_at}",
        "reused": f"REUSED: {look.reason}",
    }[look.status]
    return f" ({f'look {look.number} of {look.planned}, ' * (look.planned > 1)}{said})"


def monitoring_answer(result: Monitoring | ServiceState) -> Answer:
    """Only an open incident is red, and only a monitor that can see is green."""

    def answer(label: str, tone: str, advice: str, objection: str | None = None) -> Answer:
        when = result.as_of if isinstance(result, Monitoring) else result.created_at
        return Answer(
            label, tone, when, result.conclusion or "", advice=advice, objection=objection
        )

    if found := [each for each in result.incidents if each.state == "open"]:
        # Broken inputs may explain everything else, so they are mended first.
        first = min(found, key=lambda each: ("feed", "performance", "blind").index(each.kind))
        worse = first.kind == "feed" and any(each.kind == "performance" for each in found)
        label = {
            "feed": "Broken feed" + ", and worse performance" * worse,
            "performance": f"Alarm: {subject(first)}",
        }.get(first.kind, f"Cannot tell: {_BLIND.get(first.rule, 'a run did not finish')}")
        return answer(label, "fail", first.next, _open_incident(first, len(found)))
    if standing := [each for each in result.incidents if each.stands]:
        label = f"{counted(len(standing), 'incident')} acknowledged"
        return answer(label, "inconclusive", "Mend the cause, which is still there.")
    if isinstance(result, ServiceState):
        return answer("Cannot tell: no reference", "inconclusive", _UNSCORED)
    if lasting_faults(result):
        return answer("Broken feed", "inconclusive", f"Mend the feed at its source. {_MUTED}")
    if still_degraded(result):
        advice = f"Check the feed and the labels, and then retrain. {_MUTED}"
        return answer("Worse performance", "inconclusive", advice)
    if isinstance(result, Maintenance) and result.action == "promoted":
        advice = "Keep `heldonce maintain` running."
        return answer("A new model is in service, and is not monitored yet", "inconclusive", advice)
    if unsure := doubt(result):
        return answer(f"Cannot tell: {unsure[0]}", "inconclusive", unsure[1])
    return answer("No alarm", "pass", "Nothing is needed. Keep the monitor running.")


def _open_incident(first: IncidentFacts, count: int) -> str:
    start = moment(first.opened)
    about = {
        "labels": f": the window from {start} is overdue",
        "window": f": the window from {start} is failed",
    }.get(first.rule)
    whose = {"feed": "the feed", "blind": "a monitor that cannot see"}.get(first.kind)
    about = about or f" since {start}, for {whose or f'`{first.model}`'}"
    return f"incident {first.id} is open{about}" + f". {count} are open in all" * (count > 1)


def status_answer(status: Status) -> Answer:
    def answer(label: str, tone: str, advice: str, objection: str | None = None) -> Answer:
        when, said = status.created_at, _false_alarms(status)
        return Answer(label, tone, when, said, advice=advice, objection=objection)

    studies = counted(len(status.studies), "model")
    if troubled := [each for each in status.studies if each.in_trouble]:
        first = troubled[0]
        found = [each for each in first.incidents if each.state == "open"]
        risk = words.sentences(found[0].message)[0] if found else "Its monitor has stopped."
        alarmed = answer(
            f"{len(troubled)} of {studies} need{'s' * (len(troubled) == 1)} attention",
            "fail",
            found[0].next if found else "Check its schedule.",
            listed(f"{each.name} ({each.state})" for each in troubled),
        )
        return replace(alarmed, risk=f"The worst is `{first.name}`. {risk}")
    if not status.studies:
        advice = "`heldonce evaluate` puts the first model in service."
        return answer(
            "No model is in service", "fail", advice, f"no model serves in {status.store}"
        )
    label = f"No incident is open in {studies}"
    if unwatched := [each.name for each in status.studies if each.state == "unwatched"]:
        advice = f"Run `heldonce monitor` for {listed(unwatched)}."
        return answer(f"{label}, of which {len(unwatched)} unwatched", "inconclusive", advice)
    if known := [each.name for each in status.studies if each.state == "acknowledged"]:
        return answer(label, "inconclusive", f"Mend what was acknowledged in {listed(known)}.")
    return answer(label, "pass", "Nothing is needed.")


def _false_alarms(status: Status) -> str:
    if not (expected := status.false_alarms_a_year):
        return "None of them has been monitored." * bool(status.studies)
    if expected < 1:
        return f"With healthy models, expect at most one false alarm in {1 / expected:.2g} years."
    return f"With healthy models, expect up to {expected:.3g} false alarms a year."
