"""Everything that can be learnt without the holdout."""

from heldonce.results.result import Result
from heldonce.study.develop.fitting import Fitting
from heldonce.study.publish.gate import enforce_promise
from heldonce.study.request import opened
from heldonce.tasks.develop import nested_cv
from heldonce.tasks.engine import entrypoint
from heldonce.tasks.plan import check_contract, freeze_split, read_study
from heldonce.tasks.publish import track_development
from heldonce.tasks.services import require_services


def method(
    protocol_path: str,
    *,
    gate: bool = False,
    resplit: str | None = None,
    workers: int | None = None,
    dask: str | None = None,
) -> Result:
    """Check the contract, freeze the split and rank the candidates by nested CV."""
    with opened(protocol_path, resplit=resplit, workers=workers, dask=dask) as request:
        require_services(request)
        plan = freeze_split(check_contract(read_study(request)))
        with Fitting.of(plan).fitter() as fitter:
            development = nested_cv(plan, fitter)
        result = track_development(development)
    return enforce_promise(result, request.protocol.compare.margin) if gate else result


__getattr__ = entrypoint("develop", method)
