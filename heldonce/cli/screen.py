"""Lines and tables. Users' text is printed as text, never as markup or control codes."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

COLOURS = {
    "pass": "green",
    "passed": "green",
    "fail": "red",
    "failed": "red",
    "inconclusive": "yellow",
    "insufficient_data": "yellow",
    "warned": "yellow",
    "waived": "yellow",
    "reused": "yellow",
    "ok": "green",
    "degraded": "red",
    "overdue": "yellow",
    "skipped": "dim",
}


def text(value: object, style: str = "") -> Text:
    printable = "".join(each if each.isprintable() else " " for each in str(value))
    return Text(printable, style=style or COLOURS.get(printable, ""))


class Screen:
    def __init__(self) -> None:
        self.console = Console(highlight=False)
        if not self.console.is_terminal:
            self.console.width = 100

    def line(self, words: str, style: str = "") -> None:
        self.console.print(text(words, style), soft_wrap=not self.console.is_terminal)

    def path(self, label: str, path: str) -> None:
        """Unbroken, so that it can be copied."""
        self.console.print(text(f"{label}{path}"), soft_wrap=True)

    def heading(self, words: str, style: str = "") -> None:
        self.console.print()
        self.line(words, f"bold {style}")

    def table(self, rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
        table = Table(
            *(Column(text(name)) for name in header),
            box=None,
            show_header=bool(header),
            header_style="dim",
            pad_edge=False,
        )
        for row in rows:
            table.add_row(*map(text, row))
        for column in table.columns:
            column.overflow = "fold"
        self.console.print(Padding(table, (0, 0, 0, 2), expand=False))
