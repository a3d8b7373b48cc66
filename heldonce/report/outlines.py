"""Which sections the page, the summary and the terminal show, and in what order."""

from collections.abc import Iterator
from dataclasses import replace

from heldonce.core.views.records import Drawings
from heldonce.errors import counted
from heldonce.protocols.schema import Spec
from heldonce.report.answers import evaluation_answer
from heldonce.report.blocks import Block, Heading, Location, Notes, Text
from heldonce.report.sections import brief
from heldonce.report.sections import monitoring as monitoring_blocks
from heldonce.report.sections.classifier import classifier_blocks
from heldonce.report.sections.decision import (
    cautions,
    each_challenger,
    gain_chart,
    reuse_warning,
    rule_blocks,
)
from heldonce.report.sections.diagnostics import diagnostic_blocks
from heldonce.report.sections.forecasts import forecast_blocks, forecast_brief
from heldonce.report.sections.judges import judge_blocks, judge_brief, run_blocks
from heldonce.report.sections.ranks import rank_chart, rank_table
from heldonce.report.sections.regression import regression_blocks
from heldonce.report.sections.scores import leaderboard_blocks, score_blocks
from heldonce.report.sections.sites import pooled_table, site_blocks
from heldonce.report.sections.slices import slice_blocks
from heldonce.report.sections.status import status_blocks
from heldonce.report.sections.study import contract_blocks, record_blocks, study_blocks
from heldonce.report.sections.survival import survival_blocks
from heldonce.report.sections.weaknesses import weakness_blocks, weakness_brief
from heldonce.report.wording.incidents import service_blocks
from heldonce.report.wording.plain import decision_text, reason, warnings
from heldonce.results.card import Card
from heldonce.results.evaluation import Evaluation
from heldonce.results.maintenance import Maintenance
from heldonce.results.monitoring import Monitoring
from heldonce.results.record import Record
from heldonce.results.service import ServiceState
from heldonce.results.status import Status

_STRESS = (
    "A stress test. The rows were chosen to be hard, so no rate or count here says how often "
    "something happens in use."
)
_ROLES = "The challenger is the new model, and the baseline is the one that it must beat."
_OF_LOOK = (
    f"The rule was fixed before the test. {_ROLES} The holdout is the cases that were set aside "
    "for the test, and the development rows are the others. Square brackets hold an interval."
)
_OF_COMPARE = (
    f"{_ROLES} The rule was given with the predictions, so nothing shows that it was chosen "
    "before they were seen. Square brackets hold an interval."
)
_TERMS = {
    "Slices": "A slice is the cases that share a value, such as one region's.",
    "Leaderboard": (
        "Nested cross-validation tunes and scores each candidate several times, always on rows "
        "that it was not fitted on. Each of those parts is a fold."
    ),
}


def page(result: Evaluation, drawings: Drawings, spec: Spec | None) -> Iterator[Block]:
    """`spec` is the protocol, where there is one."""
    yield from reuse_warning(result)
    yield evaluation_answer(result, spec.study if spec else None)
    if spec and spec.study.sampling == "stress":
        yield Text(_STRESS, "caution")
    yield from gain_chart(result)
    yield from rank_chart(result)
    yield from each_challenger(result)
    if said := " ".join(reason(result)) or (result.conclusion if result.ranks else None):
        yield Text(said, lead="Why")
    yield from (Text(each, lead="Also") for each in warnings(result)[1:])
    if spec and spec.study.claim:
        yield Text(spec.study.claim, lead="Claim")
    yield from cautions(result)
    sections = {
        Heading("The rule"): rule_blocks(result) if not result.ranks else (),
        Heading("Forecasts"): forecast_blocks(result, drawings),
        Heading("The judge"): judge_blocks(result),
        Heading("The rankings"): run_blocks(result),
        Heading("Sites"): site_blocks(result),
        Heading("Where it fails"): weakness_blocks(result),
        Heading("Slices"): slice_blocks(result),
        Heading("Scores"): score_blocks(result),
        Heading("Errors in detail"): _errors(result, drawings),
        Heading("Leaderboard", folded=result.kind != "develop"): leaderboard_blocks(
            result, spec.compare.margin if spec else None
        ),
        Heading("Diagnostics", folded=True): diagnostic_blocks(result),
        Heading("The study", folded=True): study_blocks(result, spec),
        Heading("Data checks", folded=True): contract_blocks(result),
        Heading("Record", folded=True): record_blocks(result, spec),
    }
    terms = _TERMS | {"The rule": _OF_LOOK if result.split else _OF_COMPARE}
    for heading, section in sections.items():
        if blocks := list(section):
            yield heading
            yield from [Text(terms[heading.text], "soft")] if heading.text in terms else []
            yield from blocks


def _errors(result: Evaluation, drawings: Drawings) -> Iterator[Block]:
    blocks = [
        b
        for each in (survival_blocks, classifier_blocks, regression_blocks)
        for b in each(result, drawings)
    ]
    if blocks and drawings.rows:
        rows = counted(drawings.rows, "row")
        source = {
            "develop": f"From out-of-fold predictions for {rows} of the development data.",
            "evaluate": result.design.wording.drawn.format(rows=rows),
        }.get(result.kind, f"From all {rows}.")
        if drawings.weighted:
            source += f" Counts, shares and totals are weighted, and scaled to {rows}."
        if drawings.left_out:
            drawn = len(drawings.models)
            source += f" Shown: the first {drawn} of {drawn + drawings.left_out} models."
        yield Text(source, "soft")
    yield from blocks


def summary(result: Evaluation) -> Iterator[Block]:
    yield replace(evaluation_answer(result), risk=None)
    yield from reuse_warning(result)
    yield from map(Text, warnings(result))
    yield from each_challenger(result)
    yield from rank_table(result)
    yield from brief.rule_table(result)
    scored = {"evaluate": "holdout", "develop": "development"}.get(result.kind, "all")
    yield from brief.score_table(result, scored, directed=True)
    yield from cautions(result)
    digests = [f"{name} {value[:12]}" for name, value in result.digests.items()]
    yield Text(" · ".join([f"heldonce {result.kind}", result.created_at, *digests]))


def terminal(result: Record) -> Iterator[Block]:
    """The decision comes first. The verdict comes last too, since those lines stay in view."""
    if isinstance(result, Status):
        yield from status_blocks(result)
    elif isinstance(result, ServiceState):
        yield from service_blocks(result)
    elif isinstance(result, Card):
        yield Text(result.conclusion or "", "strong")
        yield Location("Card: ", result.artifacts["card"])
        yield Location("As a page: ", result.artifacts["card_page"])
    elif isinstance(result, Monitoring):
        yield from monitoring_blocks.brief(result)
        yield from monitoring_blocks.step(result) if isinstance(result, Maintenance) else ()
    elif isinstance(result, Evaluation):
        yield from [Text(said, "strong")] if (said := decision_text(result)) else []
        yield from map(Text, warnings(result))
        for section in (
            brief.contract,
            brief.development,
            rank_table,
            brief.scores,
            forecast_brief,
            judge_brief,
            brief.slices,
            pooled_table,
            weakness_brief,
        ):
            yield from section(result)
        if notes := brief.notes(result):
            yield Notes(notes)
        yield from brief.rule(result)
        yield from (
            each
            for table in each_challenger(result)
            for each in (Heading("Each challenger"), table)
        )
        if result.verdict:
            yield evaluation_answer(result)
        elif result.ranks:
            yield from map(Text, ("", result.conclusion or ""))
    else:
        yield from brief.findings(result.checks)
    yield from brief.next_steps(result)
