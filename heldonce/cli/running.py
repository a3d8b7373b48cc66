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
from heldonce.errors import ContractError, HeldonceError, MismatchError

INTERRUPTED = 130
INTERRUPTION = "Interrupted. Finished work is kept: run the same command to go on."
GRACE_SECONDS = 8


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # The frameworks create millions of lasting objects on import, which collecting only rescans.
    gc.set_threshold(100_000, 20, 100)
    result, problem, code = None, None, 0
    try:
        args = parser().parse_args(words)
        with _stdout_to_stderr("--json" in words), _interruptible():
            result = args.run(args)
    except HeldonceError as error:
        result, problem, code = error.result, str(error), error.exit_code
        if isinstance(error, ContractError | MismatchError):
            problem = str(error).splitlines()[0]  # the findings are printed with the result
    except KeyboardInterrupt:
        problem, code = INTERRUPTION, INTERRUPTED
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
        print(problem, file=sys.stderr)


def show(result: Any) -> None:
    from heldonce.report import outlines
    from heldonce.report.terminal import print_blocks
    from heldonce.results.result import record_of

    print_blocks(outlines.terminal(record_of(result)))


@contextmanager
def _interruptible() -> Iterator[None]:
    """A fit in a thread cannot be interrupted. Ending at any moment is safe, so it gets only a
    few seconds."""

    def end() -> None:
        print(INTERRUPTION, file=sys.stderr, flush=True)
        os._exit(INTERRUPTED)

    deadline = threading.Timer(GRACE_SECONDS, end)

    def interrupt(*_: object) -> None:
        if deadline.is_alive():
            end()
        deadline.start()
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        deadline.cancel()
        signal.signal(signal.SIGINT, before)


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
