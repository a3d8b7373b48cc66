"""What a judge says beside the humans, and what a ranking's scores rest on."""

from collections.abc import Iterator

from heldonce.errors import counted
from heldonce.report.blocks import Block, Heading, Table, Text
from heldonce.report.wording.figures import figure, number, percent
from heldonce.results.evaluation import Evaluation


def judge_blocks(result: Evaluation) -> Iterator[Block]:
    if not (judges := result.judges):
        return
    rows = [[e.model, *map(figure, (e.score, e.gain, e.bias, e.agreement))] for e in judges]
    yield Table("", ["Model", "Judge's score", "Judge's gain", "Bias", "Agreement"], rows)
    saved = [each.saved or 0 for each in judges if each.gain] or [e.saved or 0 for e in judges]
    yield Text(
        "All other figures are on the humans' scale, from "
        f"{counted(judges[0].labelled, 'labelled item')}. The bias is the judge's score less the "
        "humans', and the agreement is their correlation. The judge saves "
        f"{'at most' if saved[1:] else 'about'} {max(saved):.0%} of the labels.",
        "soft",
    )


def run_blocks(result: Evaluation) -> Iterator[Block]:
    if not (runs := result.runs):
        return
    rows = [
        [
            each.model,
            percent(each.unjudged),
            f"{each.missing_queries:,}",
            "no change"
            if each.worst == each.best
            else f"{number(each.worst)} to {number(each.best)}",
        ]
        for each in runs
    ]
    head = [f"Unjudged in the first {runs[0].depth}", "Queries missing", "With ties reordered"]
    yield Table("", ["Model", *head], rows)
    yield Text(
        "An unjudged document counts as not relevant, which is unfair to a model that finds new "
        "ones. A missing query scores 0.",
        "soft",
    )


def judge_brief(result: Evaluation) -> Iterator[Block]:
    for title, section in (("The judge", judge_blocks), ("The rankings", run_blocks)):
        if blocks := list(section(result)):
            yield from (Heading(title), *blocks)
