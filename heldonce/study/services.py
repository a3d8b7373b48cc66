"""Asking the team's services at the start, so that one that is down costs no work."""

import os

from heldonce.adapters import ledger
from heldonce.adapters.database import VARIABLE
from heldonce.errors import HeldonceError
from heldonce.protocols.protocol import name_of
from heldonce.study.request import Request
from heldonce.waiting import answer_of, tell


def require_services(request: Request, *, monitoring: bool = False) -> None:
    """Refuse unless the ledger, MLflow and, for a promotion, its registry all answer.

    Monitoring only says that MLflow is down, since an alarm must go out all the same.
    """

    def open_ledger() -> None:
        with ledger.reading(request.store):
            pass

    def ask() -> None:
        if request.store.shared:
            # A pooler accepts the connection even when the database behind it is down.
            answer_of(f"the ledger at {VARIABLE}", open_ledger)
        try:
            _require_mlflow(request)
        except HeldonceError as error:
            if not monitoring:
                raise
            tell(f"{error}\nThe windows are assessed all the same.")

    request.once("services", ask)


def _require_mlflow(request: Request) -> None:
    theirs = {name for name in ("TRACKING", "REGISTRY") if os.environ.get(f"MLFLOW_{name}_URI")}
    if not theirs:
        return
    from heldonce.adapters.registry import require_registry  # loads scikit-learn
    from heldonce.adapters.tracking import require_tracking

    if "TRACKING" in theirs:
        require_tracking(request.store, name_of(request.protocol))
    if (promote := request.protocol.compare.promote) and request.flags.looks:
        require_registry(request.store, promote.split("@")[0])
