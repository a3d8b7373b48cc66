"""Where a model fails: its weak slices, the gaps between groups, and what it relies on."""

from collections.abc import Iterator

from heldonce.report.blocks import Badge, Block, Heading, Table, Text
from heldonce.report.charts import Bar, Forest
from heldonce.report.wording import words
from heldonce.report.wording.figures import figure, number
from heldonce.results.evaluation import Evaluation

MOST_GAPS, MOST_FEATURES, MOST_IN_BRIEF = 40, 20, 5
_STATES = {
    True: Badge("confirmed", "fail"),
    False: Badge("not confirmed", "grey"),
    None: Badge("not tested", "grey"),
}


def weakness_blocks(result: Evaluation) -> Iterator[Block]:
    if result.weak_slices:
        yield weak_slice_table(result)
    elif result.leaderboard:
        yield Text("A search of one and two features at a time found no group with far more error.")
    yield from _gaps(result, MOST_GAPS)
    if every := result.importance:
        shown = every[:MOST_FEATURES]
        yield Forest(
            f"What {words.short(shown[0].model)} relies on",
            [Bar.of(each.feature, each) for each in shown],
            f"How much worse its {result.metrics[0].name} gets when one column is shuffled, on the "
            "development rows. Columns that say the same thing hide each other."
            + words.first_of(shown, every, "column"),
            zero=True,
        )


def weakness_brief(result: Evaluation) -> Iterator[Block]:
    tables = [weak_slice_table(result)] if result.weak_slices else []
    tables += _gaps(result, MOST_IN_BRIEF)
    if shown := result.importance[:MOST_IN_BRIEF]:
        rows = [[each.feature, figure(each)] for each in shown]
        tables.append(Table(f"What {shown[0].model} relies on most", (), rows))
    for table in tables:
        yield from (Heading(table.title), table)


def weak_slice_table(result: Evaluation) -> Table:
    first = result.weak_slices[0]
    rows: list[list[str | Badge]] = [
        [e.where, f"{e.rows:,}", number(e.loss), number(e.loss_elsewhere), _STATES[e.confirmed]]
        for e in result.weak_slices
    ]
    reading = (
        "A weak slice is a group of cases with far more error than the rest. These were found on "
        "the development rows. A search always finds something, so trust only one that the "
        "holdout has confirmed."
    )
    head = ["Where", "Rows", words.sentence(first.loss_name)[:-1], "Elsewhere", ""]
    return Table(f"Weak slices of {words.short(first.model)}", head, rows, reading, words=(0,))


def _gaps(result: Evaluation, most: int) -> Iterator[Table]:
    """The gaps that are shown to be real come first, so that a cut list keeps them."""
    every = [each for each in result.gaps if each.model != "naive"]
    shown = sorted(every, key=lambda each: each.low == 0)[:most]
    rows = [
        [
            each.model,
            each.column,
            each.metric,
            *("(blank)" if value is None else str(value) for value in (each.highest, each.lowest)),
            figure(each),
        ]
        for each in shown
    ]
    if rows:
        reading = (
            "The largest difference between two groups. Chance alone makes groups differ, so a gap "
            "is shown to be real only if its interval starts above 0."
        )
        head = ["Model", "Column", "Metric", "Highest in", "Lowest in", "Gap"]
        cut = words.first_of(shown, every, "gap")
        yield Table("Gaps between groups", head, rows, reading + cut, words=(0, 1, 3, 4))
