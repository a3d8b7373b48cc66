"""The gain against its margin, and the conditions of the rule."""

from collections.abc import Iterator

from heldonce.core.inference.conditions import Condition
from heldonce.core.inference.refits import Refits
from heldonce.errors import counted
from heldonce.report.blocks import Badge, Block, Facts, Notes, Table, Text
from heldonce.report.charts import Bar, Forest
from heldonce.report.wording import words
from heldonce.report.wording.figures import figure, number
from heldonce.report.wording.plain import (
    baseline_too,
    challenger_decision,
    decision_text,
    verdict_of,
)
from heldonce.results.evaluation import Evaluation

MOST_CONDITIONS, MOST_NOTES = 120, 30
_GAINS = {
    "pass": "enough",
    "fail": "not enough",
    "inconclusive": "undecided",
    "insufficient_data": "too little data",
}
_CHECKS = {
    "failed": "Data checks that failed",
    "waived": "Data checks that were waived",
    "warned": "Data checks that warned",
}


def reuse_warning(result: Evaluation) -> Iterator[Block]:
    if result.look and result.reused:
        yield Text(
            "Reused holdout. It was used before, so the result may flatter and is no independent "
            f"test. Reason given: {result.look.reason or 'none'}",
            "alarm",
        )


def gain_chart(result: Evaluation) -> Iterator[Block]:
    if not (rows := result.comparisons):
        return
    first = rows[0]
    bars = [Bar.of(row.challenger, row, row.verdict, _GAINS[row.verdict]) for row in rows]
    margin, asked = first.margin, "what you asked for" if first.margin else "no difference"
    yield Forest(
        f"How much better than {words.short(first.baseline)}, in {words.short(first.metric)}",
        bars,
        "The dot is the estimated gain, and the line is its range, or interval. To pass, "
        f"the whole line must lie to the right of the dashed margin: {asked}."
        + " The intervals hold for all challengers together."
        * (len(rows) > 1),
        zero=True,
        mark=(margin, f"margin {margin:g}" if margin else "zero, the margin"),
    )


def each_challenger(result: Evaluation) -> Iterator[Block]:
    if len(result.comparisons) > 1:
        verdicts = [verdict_of(result, each.challenger) for each in result.comparisons]
        rows: list[list[str | Badge]] = [
            [
                each.challenger,
                Badge(words.VERDICTS[verdict], verdict),
                challenger_decision(result, each),
            ]
            for each, verdict in zip(result.comparisons, verdicts, strict=True)
        ]
        yield Table("Each challenger", ["Model", "Verdict", "Taken alone"], rows, words=(0, 2))


def rule_blocks(result: Evaluation) -> Iterator[Block]:
    if result.conclusion and decision_text(result):
        yield Text(result.conclusion)
    if conditions := words.conditions(result):
        shown = conditions
        if len(shown) > MOST_CONDITIONS:
            shown = sorted(shown, key=lambda each: each[1].verdict == "pass")[:MOST_CONDITIONS]
        yield Table(
            "",
            ["Condition", "Result", "Required", "Found", "Why"],
            [_condition(result, *each) for each in shown],
            "Every condition must pass. A guardrail is a further requirement beside the gain."
            + words.first_of(shown, conditions, "condition"),
            words=(0, 2, 4),
        )
    if timing := result.timing:
        challenger, baseline = result.pair
        yield Text(
            f"Predicting {counted(timing.rows, 'row')} takes {challenger} "
            f"{number(timing.challenger_seconds)} s and {baseline} "
            f"{number(timing.baseline_seconds)} s, a ratio of {figure(timing)}: "
            f"the median of {counted(timing.rounds, 'interleaved round')} on one machine.",
            "soft",
        )
    if refits := result.refits:
        yield from _refits(refits)


def _condition(result: Evaluation, name: str, row: Condition) -> list[str | Badge]:
    said = (row.reason, words.action(row), baseline_too(result, row))
    why = (words.sentence(each) for each in said if each)
    return [
        name,
        Badge(words.VERDICTS[row.verdict], row.verdict),
        row.requirement,
        figure(row),
        words.short(" ".join(why), 400),
    ]


def _refits(refits: Refits) -> Iterator[Block]:
    how = "with new seeds"
    if refits.resample_training:
        how += " on resampled training units, which makes this a sensitivity analysis"
    yield Text(
        f"The verdict is on the methods' mean gain over {counted(refits.count, 'refit')} {how}. "
        "Refits share one holdout, so they add no test data."
    )
    yield Facts(refit_errors(refits))


def refit_errors(refits: Refits) -> list[tuple[str, str]]:
    gains = [each for each in refits.gains if each is not None]
    span = f"from {number(min(gains))} to {number(max(gains))}" if gains else "undefined"
    return [
        ("Gain of each refit", span),
        ("Standard error, refits", number(refits.refit_error)),
        ("Standard error, test rows", number(refits.test_error)),
        ("Delivered model's gain", number(refits.model_gain)),
    ]


def cautions(result: Evaluation) -> Iterator[Block]:
    """Say what a reader should know before trusting the figures."""
    found = list(result.notes[:MOST_NOTES])
    if len(result.notes) > MOST_NOTES:
        found.append(words.first_of(found, result.notes, "note").strip())
    for status, lead in _CHECKS.items():
        if ids := [f"`{check.id}`" for check in result.checks if check.status == status]:
            found.append(f"{lead}: {', '.join(ids)}.")
    if found:
        yield Notes(found)
