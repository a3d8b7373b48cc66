"""Progress and questions, on standard error, and only where a person is watching."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import count
from math import inf
from time import monotonic

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)


@contextmanager
def progress(doing: str, steps: int | None = None) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each step."""
    if (console := Console(stderr=True)).is_jupyter:
        with _in_notebook(doing, steps) as advance:
            yield advance
        return
    counted = [BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(compact=True), "left"]
    bar = Progress(
        SpinnerColumn(),
        "{task.description}",
        TimeElapsedColumn(),
        *(counted if steps else []),  # type: ignore[arg-type]
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
        speed_estimate_period=inf,
    )
    with bar:
        task = bar.add_task(doing, total=steps)
        bar.advance(task, 0)  # so that the first step already gives a speed
        yield lambda: bar.advance(task)


@contextmanager
def _in_notebook(doing: str, steps: int | None) -> Iterator[Callable[[], None]]:
    """Rewrite one line of the cell's output. Unlike rich's bar, that needs no widgets."""
    start, done = monotonic(), count(1)

    def show(text: str) -> None:
        print(f"\r{text:<79}\r", end="", flush=True)

    def advance() -> None:
        left = (monotonic() - start) * ((steps or 0) / (number := next(done)) - 1)
        show(f"{doing}: {number} of {steps}, about {timedelta(seconds=round(left))} left")

    show(f"{doing} ...")
    try:
        yield advance
    finally:
        show("")


def declined(question: str) -> bool:
    """Without a terminal there is nobody to ask, and the work goes on."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    question = "".join(each if each.isprintable() or each == "\n" else " " for each in question)
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() not in ("y", "yes")
