"""Where folds are fitted: in this process, until there is enough work to pay for more."""

import ctypes
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from math import inf
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import pyarrow
from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count

from heldonce.adapters.compute.memory import memory_limit
from heldonce.adapters.storage import pickles
from heldonce.adapters.storage.store import Store
from heldonce.core.fitting.tuning import Job
from heldonce.core.fitting.workbench import Workbench
from heldonce.errors import PoolError, SettingError

# A worker spends about half of this on its imports.
WORTH_WORKERS_SECONDS = 5.0
SLOW_JOB_SECONDS = 1.0
WORKER_BYTES, WORKER_BYTES_A_CELL = 200_000_000, 40
PLAINLY_LARGE_CELLS = 5_000_000

# glibc then returns a large column's memory when it is freed.
_WORKER_SETTINGS = {"MALLOC_MMAP_THRESHOLD_": "4000000", "MALLOC_TRIM_THRESHOLD_": "16000000"}

Outcome = TypeVar("Outcome")
_bench: Workbench


def _start(bench: Path, parent: int) -> None:
    global _bench
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    with bench.open("rb") as file:
        _bench = pickle.load(file)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _return_free_memory() -> None:
    """Arrow and glibc keep what was freed, which on a large table is as much as the table."""
    pyarrow.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _run(work: Callable[..., object], *arguments: Any) -> bytes:
    _return_free_memory()
    return bytes(cloudpickle.dumps(work(_bench, *arguments)))


def _affordable(cells: int) -> int:
    """As many workers as fit into half the memory."""
    return max(memory_limit() // 2 // (WORKER_BYTES + WORKER_BYTES_A_CELL * cells), 1)


class Workers:
    """Each worker gets the development rows once. Asking for a number starts them at once."""

    def __init__(
        self, bench: Callable[[], Workbench], cells: int, wanted: int | None, store: Store
    ) -> None:
        if wanted is not None and wanted < 1:
            raise SettingError((), "`workers` must be at least 1.")
        self._bench, self._cells, self._store, self._pieces_left = cache(bench), cells, store, 0
        # loky counts the cores that a container may use.
        self.slots = min(wanted or _affordable(cells), cpu_count())
        self._spread = bool(wanted)
        self._pool: Any = None
        self._stack = ExitStack()
        self._turn, self._starting = threading.Lock(), threading.Lock()
        self._busy_since = inf
        self._closed = False

    def close(self) -> None:
        with self._starting:
            self._closed = True
        self._stack.close()
        self._bench.cache_clear()

    def expect(self, pieces: int) -> None:
        self._pieces_left = pieces
        _return_free_memory()

    def run(self, work: Callable[..., Outcome], job: Job, *arguments: Any) -> Outcome:
        """Call `work` with the rows, a job and further arguments, here or in a worker."""
        settings = sum(len(recipe.settings) for recipe in job.recipes)
        self._spread |= self._cells * settings > PLAINLY_LARGE_CELLS
        if (outcome := self._run_here(work, job, *arguments)) is not None:
            return outcome
        with self._starting:
            self._require_open()
            self._pool = self._pool or self._started()
            future = self._pool.submit(_run, work, job, *arguments)
        try:
            return pickles.loads(future.result())  # type: ignore[no-any-return]
        except BrokenProcessPool:
            raise PoolError(
                "A worker process died, perhaps for lack of memory. Finished folds are kept: run "
                "again, with `--workers 1` if it recurs."
            ) from None

    def _started(self) -> Any:
        """The rows go through a file, so that this process need not keep a copy for the workers."""
        path = self._stack.enter_context(self._store.scratch()) / "bench"
        with path.open("wb") as file:
            cloudpickle.dump(self._bench(), file)
        self._bench.cache_clear()
        _return_free_memory()
        pool = ProcessPoolExecutor(
            self.slots, initializer=_start, initargs=(path, os.getpid()), env=_WORKER_SETTINGS
        )
        self._stack.callback(pool.shutdown, kill_workers=True)
        return pool

    def _run_here(self, work: Callable[..., Outcome], *arguments: Any) -> Outcome | None:
        """None once the work has proved worth spreading, which one slow job already does."""
        while not self._turn.acquire(timeout=0.05):
            self._spread |= time.process_time() - self._busy_since > SLOW_JOB_SECONDS
            if self._spread:
                return None
        try:
            self._require_open()
            if self.slots > 1 and self._spread:
                return None
            # In CPU seconds: on a busy machine, more processes would not help.
            self._busy_since = time.process_time()
            outcome = work(self._bench(), *arguments)
            self._pieces_left -= 1
            self._spread |= (
                time.process_time() - self._busy_since
            ) * self._pieces_left > WORTH_WORKERS_SECONDS
            return outcome
        finally:
            self._busy_since = inf
            self._turn.release()

    def _require_open(self) -> None:
        if self._closed:
            raise PoolError("The run was stopped before this fold began.")
