"""Fitting on a Dask cluster. Only fits go there, so its workers need neither store nor Prefect."""

import threading
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import cloudpickle

from heldonce.adapters.compute.cluster_worker import Parcel, fit_parcel
from heldonce.adapters.compute.workers import Outcome
from heldonce.adapters.quiet import hushed, without_secrets
from heldonce.adapters.storage import pickles
from heldonce.core.fitting.tuning import Job
from heldonce.core.fitting.workbench import Workbench
from heldonce.errors import PoolError, SettingError

WAIT_SECONDS = 120
MOST_JOBS_IN_FLIGHT = 64


class Cluster:
    """Connects when the first fit is needed. `code` holds the user's modules by their paths."""

    slots = MOST_JOBS_IN_FLIGHT

    def __init__(
        self,
        bench: Callable[[], Workbench],
        address: str,
        code: Mapping[str, bytes],
        libraries: Mapping[str, str],
    ) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise SettingError((), "`--dask` needs heldonce's extra `dask`. Install it.") from None
        self._new_client = partial(Client, address, timeout=10, set_as_default=False)
        self._client: Any = None
        self._name = f"The Dask cluster at {without_secrets(address)}"
        self._bench, self._code, self._libraries = bench, code, libraries
        self._stack, self._turn = ExitStack(), threading.Lock()
        self._stack.enter_context(hushed("distributed"))
        self._parcel: Any = None
        self._fault: PoolError | None = None

    def close(self) -> None:
        self._fault = PoolError("The run was stopped before this fold began.")
        self._stack.close()

    def expect(self, pieces: int) -> None:
        """A cluster is used however few they are."""

    def _connect(self) -> None:
        try:
            client = self._client = self._stack.enter_context(self._new_client())
        except (OSError, ValueError):
            raise PoolError(
                f"{self._name} does not answer. Give its scheduler's address, such as "
                "tcp://HOST:8786, or leave `--dask` out."
            ) from None
        self._require_worker()
        parcel = Parcel.of(self._bench(), self._code, self._libraries)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # As a task, not scattered: the scheduler can make it again if its workers die.
            self._parcel = client.submit(bytes, cloudpickle.dumps(parcel), pure=False)

    def _require_worker(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=WAIT_SECONDS)
        except TimeoutError:
            raise PoolError(f"{self._name} has no worker. Start one, and run again.") from None

    def _answer(self, future: Any) -> Any:
        """The scheduler would wait for good if its last worker died."""
        while True:
            with suppress(TimeoutError):
                future.exception(timeout=WAIT_SECONDS)
                break
            self._require_worker()
        return future.result()

    def run(self, work: Callable[..., Outcome], job: Job, *arguments: Any) -> Outcome:
        from distributed import KilledWorker

        with self._turn:
            try:
                if self._parcel is None and not self._fault:
                    self._connect()
            except PoolError as error:
                self._fault = error
            if self._fault:
                raise self._fault
        sent = cloudpickle.dumps((work, job, *arguments))
        try:
            future = self._client.submit(fit_parcel, self._parcel, sent, pure=False)
            answer = self._answer(future)
        except (KilledWorker, CancelledError, OSError, ImportError, RuntimeError) as error:
            raise PoolError(
                f"{self._name} failed ({type(error).__name__}: {str(error)[:200]}). Check that its "
                "scheduler and workers have heldonce and enough memory. Finished folds are kept."
            ) from None
        outcome: Outcome = pickles.loads(answer)
        return outcome
