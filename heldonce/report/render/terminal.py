"""Blocks on the terminal. Users' text is printed as text, never as markup or control codes."""

from collections.abc import Iterable, Sequence

import rich.table
import rich.text
from rich.console import Console
from rich.padding import Padding

from heldonce.report.blocks import Answer, Badge, Block, Heading, Location, Notes, Table, Text

_STYLES = {
    **dict.fromkeys(["pass", "passed", "ok"], "green"),
    **dict.fromkeys(["fail", "failed", "degraded", "alarm"], "red"),
    **dict.fromkeys(["inconclusive", "insufficient_data", "warned", "waived", "overdue"], "yellow"),
    **dict.fromkeys(["skipped", "soft"], "dim"),
    "strong": "bold",
}


def print_blocks(blocks: Iterable[Block]) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 100

    def line(words: str, style: str = "") -> None:
        console.print(_text(words, style), soft_wrap=not console.is_terminal)

    for block in blocks:
        match block:
            case Heading():
                console.print()
                line(block.text, "bold")
            case Text():
                line(block.text, _STYLES.get(block.tone, ""))
            case Location():
                console.print(_text(block.label + block.path), soft_wrap=True)
            case Table():
                console.print(_table(block.head, block.rows))
            case Notes():
                console.print()
                console.print(_table((), [("Note", each) for each in block.items]))
            case Answer():
                console.print()
                heading = f"Verdict: {block.headline.lower()}{block.standing}"
                line(heading, f"bold {_STYLES.get(block.tone, '')}")
                line(block.conclusion)
                if block.advice:
                    line(block.advice, "bold")


def _text(value: str | Badge, style: str = "") -> rich.text.Text:
    if isinstance(value, Badge):
        style, value = _STYLES.get(value.tone, ""), value.text
    return rich.text.Text("".join(each if each.isprintable() else " " for each in value), style)


def _table(head: Sequence[str], rows: Iterable[Sequence[str | Badge]]) -> Padding:
    columns = (rich.table.Column(_text(name)) for name in head)
    table = rich.table.Table(
        *columns, box=None, show_header=bool(head), header_style="dim", pad_edge=False
    )
    for row in rows:
        table.add_row(*map(_text, row))
    for column in table.columns:
        column.overflow = "fold"
    return Padding(table, (0, 0, 0, 2), expand=False)
