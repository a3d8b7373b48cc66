"""The commands that take a protocol. Each imports the frameworks only when it is called."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from functools import partial
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from heldonce.adapters.console import progress
from heldonce.adapters.quiet import framework
from heldonce.adapters.storage.store import Store
from heldonce.core.metrics.lookup import metrics_for
from heldonce.core.records import as_stored
from heldonce.errors import GateError, ProtocolError
from heldonce.protocols.loading import read_protocol
from heldonce.protocols.protocol import Protocol, origin_of
from heldonce.results.result import Result
from heldonce.study.publish.gate import enforce, enforce_promise, require_baseline
from heldonce.study.request import Flags, Request
from heldonce.study.services import require_services
from heldonce.system import require_posix
from heldonce.tasks.embedded import embedded_server, stop_embedded_server
from heldonce.tasks.engine import whole_errors, without_work
from heldonce.tasks.server import connected, has_users_server, in_users_flow

if TYPE_CHECKING:
    import pandas as pd

ProtocolOrPath = Protocol | str | PathLike[str]
_WATCHING = ("monitor", "maintain")


def load(path: str | PathLike[str]) -> Protocol:
    """Read and validate a protocol file."""
    return request_of(path).protocol


def request_of(protocol: ProtocolOrPath, data: Any = None, store: Store | None = None) -> Request:
    """Finds the faults that need no data, before any server is started."""
    require_posix()
    if not isinstance(protocol, Protocol):
        if not isinstance(protocol, str | PathLike):
            raise ProtocolError("Pass a `heldonce.Protocol`, or the path of a protocol file.")
        protocol = read_protocol(protocol)
    request = Request(protocol, store or Store.near(origin_of(protocol).folder), data)
    with request.active():
        if protocol.contract.waive:
            from heldonce.core.checks.catalog import require_known_waivers

            require_known_waivers(protocol)
        metrics_for(protocol.metric, protocol.also, protocol.task)
    return request


def check(
    protocol: ProtocolOrPath, *, data: "pd.DataFrame | None" = None, resplit: str | None = None
) -> Result:
    """Check the protocol, the contract and the proposed split. Records nothing."""
    request = replace(request_of(protocol, data), flags=Flags(resplit=resplit))
    with request.active(), progress("Checking the contract"):
        from heldonce.study.plan.contract import check_contract
        from heldonce.study.publish.results import contract_error, plan_result
        from heldonce.study.study import read_study

        plan = check_contract(read_study(request), record=False)
    result = as_stored(plan_result(plan, "check"))
    if plan.failed:
        raise contract_error(result)
    return Result(result)


def develop(
    protocol: ProtocolOrPath,
    *,
    data: "pd.DataFrame | None" = None,
    gate: bool = False,
    resplit: str | None = None,
    workers: int | None = None,
    dask: str | None = None,
    prefect: bool = True,
) -> Result:
    """Check, freeze the split and rank the candidates by nested CV. Spends no look.

    With `gate`, a gain whose whole interval is under the margin raises a `HeldonceError`. With
    `prefect=False`, the same steps run without a flow run or a server.
    """
    request = request_of(protocol, data)
    result = run_flow("develop", request, prefect, resplit=resplit, workers=workers, dask=dask)
    return enforce_promise(result, request.protocol.compare.margin) if gate else result


def evaluate(
    protocol: ProtocolOrPath,
    *,
    data: "pd.DataFrame | None" = None,
    yes: bool = False,
    gate: bool = False,
    fresh: bool = False,
    reuse: str | None = None,
    resplit: str | None = None,
    workers: int | None = None,
    dask: str | None = None,
    prefect: bool = True,
) -> Result:
    """Develop, then score the holdout once and compare the challenger with the baseline.

    On a terminal it asks before the look, unless `yes`. With `gate`, any result but a pass on a
    first look raises a `HeldonceError` whose `result` holds it.
    """
    flags: Any = {
        "yes": yes,
        "fresh": fresh,
        "reuse": reuse,
        "resplit": resplit,
        "workers": workers,
        "dask": dask,
    }
    request = request_of(protocol, data)
    if gate:
        with origin_of(request.protocol).locating():
            require_baseline(request.protocol)
    # The gate is the caller's concern, so the flow run completes whatever the verdict.
    result = run_flow("evaluate", replace(request, flags=Flags(gated=gate)), prefect, **flags)
    return enforce(result) if gate else result


def monitor(
    protocol: ProtocolOrPath,
    *,
    data: "pd.DataFrame | None" = None,
    as_of: str | float | date | None = None,
    gate: bool = False,
    renew: bool = False,
    prefect: bool = True,
) -> Result:
    """Score the model in service on every window of fresh data that is due. Spends no look.

    `data` replaces `monitor.data`. With `gate`, an open incident raises a `HeldonceError` whose
    `result` holds the result. A run that cannot finish opens an incident too.
    """
    return _attended("monitor", protocol, data, as_of, gate, prefect, renew=renew)


def maintain(
    protocol: ProtocolOrPath,
    *,
    as_of: str | float | date | None = None,
    gate: bool = False,
    prefect: bool = True,
) -> Result:
    """Monitor, and after a fall in performance retrain, judge on later rows and promote on a pass.

    The result is that of `monitor`, with the `action` that was taken.
    """
    return _attended("maintain", protocol, None, as_of, gate, prefect)


def _attended(
    name: str,
    protocol: ProtocolOrPath,
    data: Any,
    as_of: object,
    gate: bool,
    prefect: bool,
    **flags: Any,
) -> Result:
    """Run a flow that watches a model, and make an incident of a run that cannot finish."""
    when, request = None if as_of is None else str(as_of), None
    try:
        request = request_of(protocol, data)
        result = run_flow(name, request, prefect, as_of=when, **flags)
    except Exception as error:
        source = request or _unread(protocol)
        if source is None:
            raise
        from heldonce.study.monitor.attendance import report_failure

        if report_failure(source, error, Flags(as_of=when)) and gate:
            raise GateError(f"{error}\nThe gate is closed: this run could see nothing.") from error
        raise
    return enforce(result) if gate else result


def _unread(protocol: ProtocolOrPath) -> Path | None:
    if isinstance(protocol, Protocol):
        return origin_of(protocol).path
    return Path(protocol).expanduser() if isinstance(protocol, str | PathLike) else None


def run_flow(
    name: str, request: Request, prefect: bool, *, embedded: bool = False, **flags: Any
) -> Result:
    """Run a flow. A replay, a refusal or an idle `monitor` is worth no server of our own."""
    request = replace(request, flags=replace(request.flags, looks=name == "evaluate", **flags))
    ours = prefect and not in_users_flow() and (embedded or not has_users_server())
    with ExitStack() as stack:
        path = stack.enter_context(request.handed_over())
        if ours:
            # Before the seconds that our server takes to start.
            with request.active():
                require_services(request, monitoring=name in _WATCHING)
        if not prefect:
            return _plainly(name, path, flags)
        if (
            ours
            and _may_be_idle(name, request)
            and (found := without_work(partial(_plainly, name, path, flags)))
        ):
            return found
        with progress("Starting Prefect"):
            # It starts while the libraries load.
            server = embedded_server(request.store).server if ours else None
            flow: Callable[..., Result] = getattr(import_module(f"heldonce.flows.{name}"), name)
            if ours:
                _load_meanwhile(name, request)
            if not in_users_flow():
                stack.enter_context(connected(request.store, server))
                stack.enter_context(whole_errors())
        try:
            return flow(path, **flags)
        except KeyboardInterrupt:
            # In a notebook this process goes on, and nothing else of the run should.
            stack.close()
            stop_embedded_server()
            raise


def _plainly(name: str, path: str, flags: dict[str, Any]) -> Result:
    method: Callable[..., Result] = import_module(f"heldonce.flows.{name}").method
    return method(path, **flags)


def _may_be_idle(name: str, request: Request) -> bool:
    """Where work is certain, the server can start before the libraries load."""
    from heldonce.adapters.storage import ledger

    with ledger.reading(request.store) as book:
        return request.store.exists and (
            name in _WATCHING or (name == "evaluate" and bool(book.all(ledger.Look)))
        )


def _load_meanwhile(name: str, request: Request) -> None:
    """Use the seconds in which the server starts for what the flow will need first."""
    from heldonce.study.study import read_study

    if name not in _WATCHING and not request.flags.fresh:
        with request.active():
            read_study(request)
    if request.protocol.contract.expect or request.protocol.contract.suite:
        framework("great_expectations")
    for module in ("sklearn.ensemble", "mlflow.store.tracking.sqlalchemy_store", "mlflow.pyfunc"):
        framework(module)
