"""Running one command: its output, its errors and its exit code."""

import gc
import json
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from heldonce.cli.arguments import parser
from heldonce.errors import ContractError, HeldonceError, MismatchError, PrefectLostError
from heldonce.system import require_posix

STOPS = {signal.SIGINT: "Interrupted", signal.SIGTERM: "Stopped by SIGTERM"}
KEPT = "Finished folds and windows are kept, as is a claimed look: run the same command to go on."
GRACE_SECONDS = 8


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # The frameworks create millions of lasting objects on import, which collecting only rescans.
    gc.set_threshold(100_000, 20, 100)
    result, problem, code = None, None, 0
    try:
        args = parser().parse_args(words)
        require_posix()
        with _stdout_to_stderr("--json" in words), _interruptible():
            result = args.run(args)
    except HeldonceError as error:
        result, problem, code = error.result, str(error), error.exit_code
        if isinstance(error, ContractError | MismatchError):
            problem = str(error).splitlines()[0]  # the findings are printed with the result
        if isinstance(error, PrefectLostError):
            _report(result, problem, as_json="--json" in words)
            os._exit(code)  # at exit, Prefect's client would try each queued event for seconds
    except KeyboardInterrupt as stop:
        problem, code = _stopped_by(stop.args[0] if stop.args else signal.SIGINT)
    except OSError as error:
        problem, code = f"{error}\nNothing is lost. Mend that, and run the same command again.", 1
    except Exception as error:
        traceback.print_exc()
        problem, code = f"Unexpected {type(error).__name__}: {error}", 1
    _report(result, problem, as_json="--json" in words)
    if embedded := sys.modules.get("heldonce.tasks.embedded"):
        embedded.stop_embedded_server()
    if argv is None:
        gc.freeze()  # the process ends now, and collecting what it imported takes seconds
    return code


def _report(result: Any, problem: str | None, *, as_json: bool) -> None:
    try:
        if as_json:
            parts = (
                result.to_dict() if result else {"schema": 1, "kind": "error", "message": problem}
            )
            print(json.dumps(parts, indent=2, allow_nan=False), flush=True)
        elif result:
            show(result)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if problem:
        print(problem, file=sys.stderr, flush=True)


def show(result: Any) -> None:
    from heldonce.report import outlines
    from heldonce.report.render.terminal import print_blocks
    from heldonce.results.result import record_of

    print_blocks(outlines.terminal(record_of(result)))


def _stopped_by(number: int) -> tuple[str, int]:
    """Return the message and the exit code for a signal."""
    return f"{STOPS[signal.Signals(number)]}. {KEPT}", 128 + number


@contextmanager
def _interruptible() -> Iterator[None]:
    """A fit in a thread cannot be interrupted. Ending at any moment is safe, so it gets only a
    few seconds."""

    from heldonce.tasks.engine import on_termination

    deadlines: list[threading.Timer] = []

    def end(number: int) -> None:
        message, code = _stopped_by(number)
        print(message, file=sys.stderr, flush=True)
        os._exit(code)

    def interrupt(number: int, _frame: object) -> None:
        if deadlines:
            end(number)
        deadlines.append(threading.Timer(GRACE_SECONDS, end, [number]))
        deadlines[0].start()
        raise KeyboardInterrupt(number)

    before = {number: signal.signal(number, interrupt) for number in STOPS}
    token = on_termination.set(interrupt)
    try:
        yield
    finally:
        on_termination.reset(token)
        for deadline in deadlines:
            deadline.cancel()
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _stdout_to_stderr(wanted: bool) -> Iterator[None]:
    """A verbose estimator, in Python, in C or in a worker, must not write into the JSON."""
    if not wanted:
        yield
        return
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        import ctypes

        ctypes.CDLL(None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)
