"""Sites: each one's result, their pooled value, and the range to expect at a new one."""

from collections.abc import Iterator

from heldonce.core.inference.intervals import Interval
from heldonce.core.inference.pooling import Pooled
from heldonce.errors import counted
from heldonce.report.blocks import Block, Heading, Table
from heldonce.report.charts import Bar, Forest
from heldonce.report.sections.slices import gain_bar, gain_title
from heldonce.report.wording import words
from heldonce.report.wording.figures import figure, interval
from heldonce.results.evaluation import Evaluation

MOST_SITES, MOST_CHARTS = 60, 4
_READING = (
    "The pooled value is the average over sites like these. A single new site may differ from it: "
    "the last range says roughly by how much, and is too narrow where the sites are few."
)


def _at_new_site(row: Pooled) -> Interval:
    return Interval(row.estimate, row.new_low, row.new_high)


def _summary(row: Pooled | None) -> list[Bar]:
    if row is None:
        return []
    new = _at_new_site(row)
    return [
        Bar.of("Pooled", row, "c2", counted(row.sites, "site")),
        Bar("At a new site", interval(new)[1], None, new.low, new.high, "grey", "approximate"),
    ]


def site_blocks(result: Evaluation) -> Iterator[Block]:
    """Draw a forest plot of each challenger's gain, and one of the first challenger's score."""
    if not (column := result.site_column):
        return
    scored = ("holdout", "all")
    for comparison in result.comparisons[:MOST_CHARTS]:
        name = comparison.challenger
        gains = [g for g in result.gains if g.set in scored and column in (g.slice or ())]
        if gains := [each for each in gains if each.challenger == name][:MOST_SITES]:
            pooled = next((each for each in result.pooled_gains if each.model == name), None)
            bars = [gain_bar(words.slice_name(g.slice), g, counted(g.rows, "row")) for g in gains]
            title = f"{gain_title(gains[0])}, by site"
            yield Forest(title, bars + _summary(pooled), _READING * bool(pooled), zero=True)
    for metric in words.metric_names(result)[:MOST_CHARTS]:
        wanted = result.pair[0], metric
        rows = [s for s in result.scores if s.set in scored and column in (s.slice or ())]
        if rows := [each for each in rows if (each.model, each.metric) == wanted][:MOST_SITES]:
            pooled = next((e for e in result.pooled if (e.model, e.metric) == wanted), None)
            bars = [
                Bar.of(words.slice_name(r.slice), r, detail=counted(r.rows, "row")) for r in rows
            ]
            title = f"{words.directed(result, metric)} of {words.short(wanted[0])}, by site"
            yield Forest(title, bars + _summary(pooled), "")


def pooled_table(result: Evaluation) -> Iterator[Block]:
    shown = [each for each in result.pooled if each.model in result.pair or not result.split]
    rows = [
        [label, row.metric, str(row.sites), figure(row), interval(_at_new_site(row))[1]]
        for label, row in (
            *((each.model, each) for each in shown),
            *((f"gain of {each.model}", each) for each in result.pooled_gains),
        )
    ]
    if rows:
        yield Heading("Pooled over sites")
        yield Table("", ["", "metric", "sites", "pooled", "at a new site"], rows)
