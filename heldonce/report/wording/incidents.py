"""The model in service and its incidents, in words."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from heldonce.core.inference.judged import JUDGE
from heldonce.errors import without_cells
from heldonce.report.blocks import Badge, Block, Heading, Table, Text
from heldonce.report.wording.figures import figure
from heldonce.report.wording.words import sentence
from heldonce.results.service import IncidentFacts, ServiceState, Serving

MOST_SHOWN = 20
# The rules whose incidents have a size, which can grow.
_MEASURED = ("scan", "blank", "left_out")
_SUBJECTS = {"performance": "worse performance", "feed": "broken feed", "blind": "cannot see"}
_CHANGES = {"reopened": "is open again", "worse": "has become worse", "opened": "opened"}
STEP_TITLES = {
    "none": "nothing to retrain",
    "waiting": "retraining waits",
    "kept": "the model in service was kept",
    "promoted": "a retrained model was promoted",
}
_TONES = {"open": "failed", "acknowledged": "warned", "resolved": "ok"}


def moment(start: str | int) -> str:
    """Say where a window starts: at a date, or after a number of fresh rows."""
    return start if isinstance(start, str) else f"fresh row {start:,}"


def subject(incident: IncidentFacts) -> str:
    return "the judge has drifted" if incident.model == JUDGE else _SUBJECTS[incident.kind]


def as_sent(incident: IncidentFacts) -> IncidentFacts:
    """Return an incident as it may leave the machine. One about performance quotes no cell."""
    if incident.kind == "performance":
        return incident
    return replace(incident, message=without_cells(incident.message))


def serving_text(serving: Serving) -> str:
    version = f", version {serving.version}" if serving.version else ""
    said = f"In service: {serving.model}{version}, since {serving.since[:10]} ({serving.why})."
    if (score := serving.reference) is None:
        return said
    return f"{said} Its reference {score.metric} is {figure(score)}."


def _standing(incident: IncidentFacts) -> str:
    """Say what has become of an incident, or what to do about it."""
    if incident.state == "open":
        return f"Next: {incident.next}"
    if incident.state == "resolved":
        return f"Resolved: {sentence(str(incident.ended))} Nothing more is needed."
    until = f" until {incident.until}" if incident.until else ""
    reopens = ["then"] * bool(until) + ["if it gets clearly worse"] * (incident.rule in _MEASURED)
    again = f" It opens again {', or '.join(reopens)}." * bool(reopens)
    return f"Acknowledged{until}: {sentence(str(incident.why))}{again}"


def notification(
    study: str, change: str, incident: IncidentFacts, version: str | None, report: str | None
) -> tuple[str, str]:
    """Return the title and the text of the post about one change."""
    what = _CHANGES.get(change, f"is {change}")
    title = f"heldonce, {study}: incident {incident.id} {what} ({subject(incident)})"
    model = incident.model + f", version {version}" * bool(version)
    lines = [f"Model {model}, since {moment(incident.since)}.", incident.message]
    lines.append(_standing(incident))
    if incident.state == "open":
        lines.append(
            f"To acknowledge it, run `heldonce ack` with the protocol, {incident.id} and `--why`."
        )
    return title, "\n".join(lines + [f"Report: {report}"] * bool(report))


def incident_table(incidents: Sequence[IncidentFacts]) -> Iterator[Block]:
    """Show those that stand first, and then the latest that are resolved."""
    ordered = [each for state in _TONES for each in reversed(incidents) if each.state == state]
    rows: list[list[str | Badge]] = [
        [
            each.id,
            Badge(each.state, _TONES[each.state]),
            each.kind,
            moment(each.since),
            f"{each.message} {_standing(each)}",
        ]
        for each in ordered[:MOST_SHOWN]
    ]
    if rows:
        cut = f"Shown: {len(rows)} of {len(ordered)}." * (len(ordered) > len(rows))
        yield Table("Incidents", ["Id", "State", "Kind", "Since", ""], rows, cut, words=(4,))


def incident_lines(incidents: Sequence[IncidentFacts], said: str = "") -> Iterator[Block]:
    """List the incidents that stand, for a terminal. What was just `said` is not repeated."""
    for each in [each for each in incidents if each.stands][:MOST_SHOWN]:
        head = f"Incident {each.id} ({each.kind}, {each.state}, since {moment(each.since)})"
        message = "" if each.message.split(": ", 1)[-1] in said else f": {each.message}"
        yield Text(head + message, "alarm" if each.state == "open" else "caution")
        yield Text(f"  {_standing(each)}")


def service_blocks(result: ServiceState) -> Iterator[Block]:
    yield Heading(f"{result.name}: {result.conclusion}")
    yield Text(serving_text(result.serving))
    yield from incident_lines(result.incidents, said=result.conclusion or "")
