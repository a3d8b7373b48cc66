"""The three sentences on top of a result."""

from heldonce.core.checks.finding import DOMINATES
from heldonce.core.inference.conditions import Condition
from heldonce.errors import counted
from heldonce.protocols.schema import Boundary, Declaration
from heldonce.report.wording.figures import figure, interval, number
from heldonce.report.wording.words import MOST_NAMED, condition_phrase
from heldonce.results.evaluation import Evaluation

# These can do the most damage to a result. The other findings follow in the contract's order.
_THREATS = ("target_leak", "future_leak", "group_overlap", "temporal_order")
_NOT_MET = {"fail": "fails", "inconclusive": "is undecided", "insufficient_data": "lacks data"}


def conclusion(result: Evaluation, study: Declaration | None = None) -> str:
    """The result; the trade-off under the rule; the untested condition most likely to change it."""
    study = study or Declaration()
    return " ".join([_result(result, study), _trade_off(result), untested(result, study)])


def development_conclusion(result: Evaluation, study: Declaration) -> str:
    rows = {row.model: figure(row) for row in result.leaderboard}
    scored = [f"{name} {rows[name]}" for name in result.pair]
    metric = result.leaderboard[0].metric
    gain = figure(result.development_gain)
    return (
        f"In nested CV{_of_stress(study)}, {metric} is: {scored[0]}, against {scored[1]}, a paired "
        f"gain of {gain}. "
        f"No holdout was scored, so there is no verdict. {untested(result, study)}"
    )


def _of_stress(study: Declaration) -> str:
    stress = study.sampling == "stress"
    return " of a stress sample, which says nothing of rates in use" if stress else ""


def _result(result: Evaluation, study: Declaration) -> str:
    assert result.bootstrap is not None
    confidence, said = result.bootstrap.confidence, []
    what = f"mean gain, over {result.refits.count} refits," if result.refits else "gain"
    for row in result.comparisons[:MOST_NAMED]:
        gain, ends = interval(row)
        evidence = f"{gain} ({confidence * 100:g}% interval {ends})" if ends else gain
        said.append(
            f"the {what} of {row.challenger} over {row.baseline} in {row.metric} is "
            f"{evidence}, against a margin of {row.margin:g}: {row.reason}"
        )
    if rest := len(result.comparisons) - len(said):
        said.append(f"see the table for {counted(rest, 'more challenger')}")
    where = "these rows"
    if result.split:
        where = result.design.wording.where.format(rows=f"{result.split.holdout_rows:,}")
    if result.pooled_gains:
        where += f", pooled over {result.pooled_gains[0].sites} sites"
    if result.look and result.look.number > 1:
        where += f" and those of {counted(result.look.number - 1, 'earlier look')}"
    return f"On {where}{_of_stress(study)}, {'; '.join(said)}."


def _trade_off(result: Evaluation) -> str:
    others = [each for each in result.conditions if each.kind != "gain"]
    outcome = {
        "pass": "the rule is met",
        "fail": "the rule is not met",
        "inconclusive": "the decision is open",
        "insufficient_data": "there is too little data for a verdict",
    }[str(result.verdict)]
    if not others:
        gains = "each challenger's gain" if len(result.conditions) > 1 else "the gain"
        return f"No guardrail or budget was declared, so on {gains} alone {outcome}."
    gain = result.conditions[0].verdict
    unmet = [each for each in others if each.verdict != "pass"]
    named = sorted(unmet, key=lambda each: each.verdict != "fail") or others
    said = [
        f"{condition_phrase(each)} {_NOT_MET.get(each.verdict, 'holds')} ({_evidence(each)})"
        for each in named[:MOST_NAMED]
    ]
    if rest := len(named) - len(said):
        said.append(f"{counted(rest, 'more condition')} {'not shown to hold' if unmet else 'held'}")
    link = "and" if (gain == "pass") != bool(unmet) else "but"
    of_gain = _NOT_MET.get(gain, "clears the margin")
    return f"{outcome.capitalize()}: the gain {of_gain}, {link} {', and '.join(said)}."


def _evidence(condition: Condition) -> str:
    if condition.verdict == "insufficient_data":
        return str(condition.reason)
    found = figure(condition)
    if condition.kind == "budget":
        found = f"{number(condition.estimate)} times"
    return f"{found}, required: {condition.requirement}"


def untested(result: Evaluation, study: Declaration) -> str:
    """Only from what was declared or found."""
    said = []
    if result.reused:
        said.append("new rows, since this holdout was used before")
    if beyond := next(filter(_differs, study.boundary), None):
        said.append(_beyond(beyond))
    open_findings = {
        check.id: check.status
        for check in result.checks
        if check.status in ("warned", "waived")
        and check.id != "enough_units"
        and DOMINATES not in check.message
    }
    if threat := next(
        (each for each in (*_THREATS, *open_findings) if each in open_findings), None
    ):
        state = "warning" if open_findings[threat] == "warned" else "waiver"
        said.append(f"whether the {threat} {state} is harmless")
    if said:
        return f"Untested, and most likely to change this: {', and '.join(said)}."
    if not result.checks:
        return "How these predictions were made, and how they fare on other data, is untested."
    if result.split and result.split.by == "time":
        return "Seasons and trends that outlast the holdout's period are untested."
    return "No check or declared boundary names a limit, but data unlike these rows is untested."


def _differs(row: Boundary) -> bool:
    return not row.studied or row.studied.casefold() != (row.intended or "").casefold()


def _beyond(row: Boundary) -> str:
    said = {"studied": row.studied, "intended": row.intended, "question": row.question}
    ends = [f"{key}: {text.rstrip('.')}" for key, text in said.items() if text]
    return str(row.dimension).rstrip(".") + (f" ({'; '.join(ends)})" if ends else "")
