"""The model card. Everything but the protocol's `card` section comes from the record."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from heldonce.core.inference.conditions import Condition
from heldonce.errors import counted, listed
from heldonce.protocols.digest import plain
from heldonce.protocols.schema import Spec
from heldonce.report.answers import evaluation_answer
from heldonce.report.blocks import Answer, Block, Facts, Heading, Table, Text
from heldonce.report.sections.sites import pooled_table
from heldonce.report.sections.study import study_blocks
from heldonce.report.sections.weaknesses import weak_slice_table
from heldonce.report.wording import words
from heldonce.report.wording.conclusion import untested
from heldonce.report.wording.figures import figure, number
from heldonce.report.wording.incidents import moment, subject
from heldonce.report.wording.plain import decision_text, warnings
from heldonce.results.card import Card
from heldonce.results.evaluation import Evaluation

MOST_ROWS = 40
_OF_SEARCH = ("search", "trials", "tuner")
NOT_GIVEN = "Not given."


@dataclass(frozen=True, eq=False)
class Tested:
    """The look that scored the model, the protocol as it was then, and the model's name there."""

    result: Evaluation
    spec: Spec
    model: str
    # It was fitted again on all rows after the look.
    refitted: bool

    @property
    def is_challenger(self) -> bool:
        return self.model == self.result.pair[0]

    @property
    def guardrails(self) -> list[Condition]:
        """With this model's own figures. A baseline has them where the challenger fell short."""
        found = [each for each in self.result.conditions if each.kind == "guardrail"]
        if self.is_challenger:
            return found
        return [
            replace(
                e, estimate=e.baseline_estimate, low=None, high=None, verdict=e.baseline_verdict
            )
            for e in found
            if e.baseline_verdict
        ]


def headline(card: Card, tested: Tested | None) -> str:
    serving = card.serving
    name = f"`{serving.model}`" + f", version {serving.version}," * bool(serving.version)
    if after := card.replaced_by:
        return f"{name} left service on {after.since[:10]}, for `{after.model}` ({after.why})."
    if tested and tested.is_challenger and not tested.result.passed:
        return f"{name} did not pass its test. It is watched only because nothing else serves."
    return f"{name} has been in service since {serving.since[:10]}."


def card_blocks(card: Card, tested: Tested | None) -> Iterator[Block]:
    yield Answer(
        headline(card, tested).replace("`", ""),
        "grey",
        card.created_at,
        _standing(tested),
        risk=_risk(card, tested),
        advice="`heldonce status` shows how it does today, and `heldonce card` renews this card.",
    )
    yield Heading("Intended use")
    names = {key: key.replace("_", " ").capitalize() for key in card.stated}
    yield Facts([(names[key], text or NOT_GIVEN) for key, text in card.stated.items()])
    if tested:
        yield Heading("The model")
        yield _model(tested)
        yield Heading("Data")
        yield _data(tested)
        yield Heading("Design")
        yield from study_blocks(tested.result, tested.spec)
        yield Heading("Results")
        yield from _results(tested)
        yield from pooled_table(tested.result)
        yield Heading("Weak slices")
        yield _weak_slices(tested)
    yield from _history(card)


def _standing(tested: Tested | None) -> str:
    if tested is None:
        return "No look has scored this model, so the card has no data, design or results."
    result, (challenger, baseline) = tested.result, tested.result.pair
    role = f"the challenger, against `{baseline}`"
    if not tested.is_challenger:
        role = f"the baseline, against `{challenger}`"
    verdict = evaluation_answer(result).headline.lower()
    refitted = " It was then fitted again on all rows, and that fit has no score of its own."
    return (
        f"It was tested on {result.created_at[:10]} as {role}, and the challenger's verdict was: "
        f"{verdict}.{refitted * tested.refitted}"
    )


def _risk(card: Card, tested: Tested | None) -> str:
    if not card.replaced_by and (standing := [each for each in card.incidents if each.stands]):
        first = standing[0]
        return (
            f"Incident {first.id} is {first.state}: {subject(first)} since {moment(first.since)}."
        )
    if tested is None:
        return "How well it does on rows that it never saw is not on record."
    own = [
        f"It {'fails' if each.verdict == 'fail' else 'is not shown to meet'} "
        f"{words.condition_phrase(each)}: {figure(each)}, where {each.requirement} is required."
        for each in sorted(tested.guardrails, key=lambda each: each.verdict != "fail")
        if each.verdict != "pass"
    ]
    if tested.is_challenger:
        own += [str(decision_text(tested.result))] * (not tested.result.passed)
        own += warnings(tested.result)
    return next(iter(own), untested(tested.result, tested.spec.study))


def _model(tested: Tested) -> Facts:
    """A champion that an earlier protocol described has no recipe in this one."""
    result, name = tested.result, tested.model
    recipe = plain(tested.spec.candidates.get(name)) or {}
    facts: dict[str, str] = {"task": tested.spec.task}
    facts |= {key: _shown(value) for key, value in recipe.items() if key not in _OF_SEARCH}
    if "estimator" in recipe and "features" not in recipe:
        facts["features"] = "Every column that has no other role and is not left out."
    if chosen := result.settings.get(name):
        facts["chosen settings"] = _shown(chosen)
    # A fit on all rows chooses a threshold of its own.
    if name in result.thresholds and not tested.refitted:
        facts["decides at"] = number(result.thresholds[name])
    if result.forecast:
        facts["horizon"] = counted(result.forecast.horizon, "step")
    return Facts([(key.replace("_", " ").capitalize(), text) for key, text in facts.items()])


def _shown(value: Any) -> str:
    """Write a part of a recipe as it would be in Python."""
    if isinstance(value, dict) and "class" in value:
        return f"{_shown(value['class'])}({_shown(value.get('params', {}))})"
    if isinstance(value, dict):
        return ", ".join(f"{k}={_shown(v)}" for k, v in value.items() if v is not None)
    return f"[{', '.join(map(_shown, value))}]" if isinstance(value, list) else str(value)


def _data(tested: Tested) -> Facts:
    result, split = tested.result, tested.result.split
    assert split is not None
    concerns = [f"`{c.id}` ({c.status})" for c in result.checks if c.status in ("warned", "waived")]
    passed = counted(sum(each.status == "passed" for each in result.checks), "check")
    return Facts(
        [
            ("Rows", f"{split.development_rows + split.holdout_rows + split.gap_rows:,}"),
            ("Data checks", f"{passed} passed." + f" See {', '.join(concerns)}." * bool(concerns)),
            ("Left out as features", listed(tested.spec.columns.exclude, 20) or "No column."),
            *((f"{key.capitalize()} digest", f"`{v[:16]}`") for key, v in result.digests.items()),
            ("Libraries", ", ".join(f"{k} {v}" for k, v in result.versions.items()) or None),
        ]
    )


def _results(tested: Tested) -> Iterator[Block]:
    result, deciding = tested.result, tested.result.metrics[0].name
    own = [s for s in result.scores if s.model == tested.model and s.set != "development"]
    own = [each for each in own if not each.slice or each.metric == deciding]
    shown = sorted(own, key=lambda each: bool(each.slice))[:MOST_ROWS]
    sets = {"holdout": result.design.wording.title}
    rows = [
        [
            words.directed(result, each.metric),
            words.slice_name(each.slice) or sets.get(each.set, words.set_name(each.set)),
            f"{each.rows:,}",
            figure(each),
            words.sentence(each.reason) if each.reason else "",
        ]
        for each in shown
    ]
    reading = "The brackets hold an interval for the true score." + words.first_of(
        shown, own, "score"
    )
    yield Table("", ["Metric", "On", "Rows", "Score", ""], rows, reading, words=(0, 1, 4))
    if guardrails := [
        [words.condition_phrase(e), e.requirement, figure(e), words.VERDICTS[e.verdict]]
        for e in tested.guardrails[:MOST_ROWS]
    ]:
        yield Table("", ["Guardrail", "Required", "This model", "Result"], guardrails, words=(0, 1))
    if tested.is_challenger:
        yield Text(result.conclusion or "")


def _weak_slices(tested: Tested) -> Block:
    result = tested.result
    if any(each.model == tested.model for each in result.weak_slices):
        return weak_slice_table(result)
    if tested.is_challenger and result.importance:
        return Text("The search found no group of cases with far more error than the rest.")
    return Text("No search for weak slices of this model is on record.")


def _history(card: Card) -> Iterator[Block]:
    tables = {
        ("Looks", "Date", "Look", "Challenger", "Baseline", "Verdict"): [
            [e.created_at[:10], e.id, e.challenger, e.baseline, e.verdict] for e in card.looks
        ],
        ("Service history", "Since", "Model", "Version", "Entered by", "Reason"): [
            [e.since[:10], e.model, e.version or "", e.why, e.reason or ""] for e in card.history
        ],
        ("Incidents", "Since", "Incident", "Model", "About", "State"): [
            [moment(e.since), e.id, e.model, subject(e), e.state] for e in card.incidents
        ],
    }
    for (title, *head), rows in tables.items():
        yield Heading(title)
        shown = rows[::-1][:MOST_ROWS]
        reading = "The latest is first." * (len(rows) > 1) + words.first_of(shown, rows, "row")
        yield Table("", head, shown, reading, words=(4,)) if rows else Text("None is on record.")
