"""A leaderboard: the ranks that the data leave possible."""

from collections.abc import Iterator

from heldonce.errors import counted
from heldonce.report.blocks import Block, Heading, Table
from heldonce.report.charts import Bar, Forest
from heldonce.report.wording.figures import figure, roughly
from heldonce.results.evaluation import Evaluation


def ranking_conclusion(result: Evaluation) -> str:
    found = result.separation
    assert found is not None
    pair = f"{found.first} and {found.second}"
    if found.reason:
        return f"There is too little data to tell any two models apart: {found.reason}."
    if found.separated:
        return f"The top two, {pair}, are told apart."
    if found.units_needed is None:
        return f"The top two, {pair}, are tied."
    size = counted(roughly(found.units_needed), "item" if found.unit == "row" else found.unit)
    return (
        f"The top two, {pair}, are not told apart. If their gap is right, about {size} would do it."
    )


def _scores(result: Evaluation) -> dict[str, str]:
    metric = result.metrics[0].name
    return {s.model: figure(s) for s in result.scores if s.metric == metric and not s.slice}


def _span(best: int, worst: int) -> str:
    return str(best) if best == worst else f"{best} to {worst}"


def rank_chart(result: Evaluation) -> Iterator[Block]:
    scores = _scores(result) if result.ranks else {}
    if bars := [
        Bar(e.model, _span(e.best, e.worst), e.rank, e.best, e.worst, "c0", scores[e.model])
        for e in result.ranks
    ]:
        reading = (
            "Each line spans the ranks that the data allow. They hold for all models together."
        )
        yield Forest(
            f"Possible ranks by {result.metrics[0].name} (1 is best)", bars, reading, whole=True
        )


def rank_table(result: Evaluation) -> Iterator[Block]:
    if result.ranks:
        scores = _scores(result)
        rows = [
            [str(e.rank), e.model, _span(e.best, e.worst), scores[e.model]] for e in result.ranks
        ]
        yield Heading("Ranks")
        yield Table("", ["Rank", "Model", "Possible ranks", result.metrics[0].name], rows)
