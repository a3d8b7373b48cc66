"""Progress and questions, on standard error, and only where a person is watching."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TimeElapsedColumn


@contextmanager
def progress(doing: str, steps: int | None = None) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each step."""
    console = Console(stderr=True)
    # In a notebook, rich needs ipywidgets, and warns from a thread of its own without them.
    shown = bool(find_spec("ipywidgets")) if console.is_jupyter else console.is_terminal
    bar = Progress(
        SpinnerColumn(),
        "{task.description}",
        *([BarColumn(), TaskProgressColumn()] if steps else []),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not shown,
    )
    with bar:
        task = bar.add_task(doing, total=steps)
        yield lambda: bar.advance(task)


def declined(question: str) -> bool:
    """Without a terminal there is nobody to ask, and the work goes on."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    question = "".join(each if each.isprintable() or each == "\n" else " " for each in question)
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() not in ("y", "yes")
