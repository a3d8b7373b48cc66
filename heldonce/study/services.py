"""Asking the team's services at the start, so that one that is down costs no work.

Every command imports this, so each adapter is loaded only for a service that is in use.
"""

import os

from heldonce.protocols.protocol import name_of
from heldonce.study.request import Request
from heldonce.waiting import answer_of


def require_services(request: Request, *, monitoring: bool = False) -> None:
    """Refuse unless the ledger, MLflow and, for a promotion, its registry all answer.

    Monitoring does not ask MLflow, since no post may wait for it.
    """

    def ask() -> None:
        if request.store.shared:
            _require_ledger(request)
        if not monitoring:
            _require_mlflow(request)

    request.once("services", ask)


def _require_ledger(request: Request) -> None:
    from heldonce.adapters.storage import ledger
    from heldonce.adapters.storage.database import LEDGER

    def read() -> None:
        with ledger.reading(request.store):
            pass

    # A pooler accepts the connection even when the database behind it is down.
    answer_of(LEDGER, read)


def _require_mlflow(request: Request) -> None:
    tracking, registry = map(os.environ.get, ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"))
    if tracking:
        from heldonce.adapters.mlflow.tracking import require_tracking

        require_tracking(request.store, name_of(request.protocol))
    promote = request.protocol.compare.promote
    if promote and request.flags.looks and (tracking or registry):
        from heldonce.adapters.mlflow.registry import require_registry

        require_registry(request.store, promote.split("@")[0])
