"""Waiting for a service or a lock: not in silence, and not for minutes."""

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

from heldonce.errors import HeldonceError

NOTICE_SECONDS, ANSWER_SECONDS = 5, 10

Answer = TypeVar("Answer")
_announced = ContextVar("announced", default=False)


def tell(text: str) -> None:
    """Say something at once, also where standard error is a log."""
    # In one write, or two threads could mix their lines.
    print(f"{text}\n", end="", file=sys.stderr, flush=True)


@contextmanager
def waiting(what: str) -> Iterator[None]:
    """Say what is being waited for, if it takes more than a moment."""
    notice = threading.Timer(NOTICE_SECONDS, tell, [f"Waiting for {what} ..."])
    notice.daemon = True
    if not _announced.get():
        notice.start()
    token = _announced.set(True)
    try:
        yield
    finally:
        _announced.reset(token)
        notice.cancel()


def answer_of(service: str, ask: Callable[[], Answer], seconds: float = ANSWER_SECONDS) -> Answer:
    """Ask a service, and give up sooner than its client would."""
    answer: Future[Answer] = Future()

    def run() -> None:
        try:
            answer.set_result(ask())
        except BaseException as error:
            answer.set_exception(error)

    with waiting(service):
        # An executor's thread would keep the process from ending.
        threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
        if not wait([answer], seconds).done:
            raise HeldonceError(
                f"No answer came from {service} in {seconds:g} seconds. Nothing is lost. Run the "
                "same command again when it works."
            )
    return answer.result()
