"""Which sections the page, the summary and the terminal show, and in what order."""

from collections.abc import Iterator

from heldonce.core.views.records import Drawings
from heldonce.errors import counted
from heldonce.protocols.schema import Spec
from heldonce.report import brief_blocks as brief
from heldonce.report import monitoring_blocks
from heldonce.report.blocks import Block, Heading, Notes, Text
from heldonce.report.classifier_blocks import classifier_blocks
from heldonce.report.decision_blocks import (
    cautions,
    decision,
    gain_chart,
    reuse_warning,
    rule_blocks,
)
from heldonce.report.diagnostic_blocks import diagnostic_blocks
from heldonce.report.regression_blocks import regression_blocks
from heldonce.report.score_blocks import leaderboard_blocks, score_blocks
from heldonce.report.site_blocks import pooled_table, site_blocks
from heldonce.report.slice_blocks import slice_blocks
from heldonce.report.status_blocks import status_blocks
from heldonce.report.study_blocks import contract_blocks, record_blocks, study_blocks
from heldonce.results.evaluation import Evaluation
from heldonce.results.monitoring import Monitoring
from heldonce.results.record import Record
from heldonce.results.status import Status

_STRESS = (
    "A stress test. The rows were chosen to be hard, so no rate or count here says how often "
    "something happens in use."
)


def page(result: Evaluation, drawings: Drawings, spec: Spec | None) -> Iterator[Block]:
    """`spec` is the protocol, where there is one."""
    if spec and spec.study.claim:
        yield Text(f"Claim: {spec.study.claim}")
    yield from reuse_warning(result)
    yield decision(result)
    if spec and spec.study.sampling == "stress":
        yield Text(_STRESS, "caution")
    yield from gain_chart(result)
    yield from cautions(result)
    sections = {
        "The rule": rule_blocks(result),
        "Sites": site_blocks(result),
        "Scores": score_blocks(result),
        "Leaderboard": leaderboard_blocks(result, spec.compare.margin if spec else None),
        "Slices": slice_blocks(result),
        "Errors in detail": _errors(result, drawings),
        "Diagnostics": diagnostic_blocks(result),
        "The study": study_blocks(result, spec),
        "Data checks": contract_blocks(result),
        "Record": record_blocks(result, spec),
    }
    for title, blocks in sections.items():
        yield Heading(title)
        yield from blocks


def _errors(result: Evaluation, drawings: Drawings) -> Iterator[Block]:
    blocks = [*classifier_blocks(result, drawings), *regression_blocks(result, drawings)]
    if blocks and drawings.rows:
        rows = counted(drawings.rows, "row")
        source = {
            "develop": f"From out-of-fold predictions for {rows} of the development data.",
            "evaluate": f"From out-of-fold predictions for {rows}, so the curves mix several fits."
            if result.in_folds
            else f"From the holdout's {rows}.",
        }.get(result.kind, f"From all {rows}.")
        if drawings.weighted:
            source += f" Counts, shares and totals are weighted, and scaled to {rows}."
        if drawings.left_out:
            drawn = len(drawings.models)
            source += f" Shown: the first {drawn} of {drawn + drawings.left_out} models."
        yield Text(source, "soft")
    yield from blocks


def summary(result: Evaluation) -> Iterator[Block]:
    yield decision(result)
    yield from reuse_warning(result)
    yield from brief.rule_table(result)
    scored = {"evaluate": "holdout", "develop": "development"}.get(result.kind, "all")
    yield from brief.score_table(result, scored, directed=True)
    yield from cautions(result)
    digests = [f"{name} {value[:12]}" for name, value in result.digests.items()]
    yield Text(" · ".join([f"heldonce {result.kind}", result.created_at, *digests]))


def terminal(result: Record) -> Iterator[Block]:
    """The terminal ends with the decision, since its last lines are the ones that stay in view."""
    if isinstance(result, Status):
        yield from status_blocks(result)
    elif isinstance(result, Monitoring):
        yield from monitoring_blocks.brief(result)
    elif isinstance(result, Evaluation):
        for section in (
            brief.contract,
            brief.development,
            brief.scores,
            brief.slices,
            pooled_table,
        ):
            yield from section(result)
        if notes := brief.notes(result):
            yield Notes(notes)
        yield from brief.rule(result)
        if result.verdict:
            yield decision(result)
    else:
        yield from brief.findings(result.checks)
    yield from brief.next_steps(result)
