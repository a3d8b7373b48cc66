"""Model evaluation with a data contract, nested CV, a one-time holdout and honest intervals.

The public API is `__all__` and the flows' entrypoints. Every other module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from heldonce.errors import ContractError, DataError, HeldonceError, HoldoutUsedError, ProtocolError

if TYPE_CHECKING:
    from heldonce.api.records import card, scrub, status, verify
    from heldonce.api.running import check, develop, evaluate, load, maintain, monitor
    from heldonce.api.serving import ack, rollback
    from heldonce.api.starting import init
    from heldonce.comparing.compare import compare
    from heldonce.protocols.protocol import Protocol

# Imported on first use, so that `import heldonce` and `--help` load no heavy library.
_HOMES = {
    "Protocol": "protocols.protocol",
    "ack": "api.serving",
    "card": "api.records",
    "check": "api.running",
    "compare": "comparing.compare",
    "develop": "api.running",
    "evaluate": "api.running",
    "init": "api.starting",
    "load": "api.running",
    "maintain": "api.running",
    "monitor": "api.running",
    "rollback": "api.serving",
    "scrub": "api.records",
    "status": "api.records",
    "verify": "api.records",
}

__all__ = [
    "ContractError",
    "DataError",
    "HeldonceError",
    "HoldoutUsedError",
    "Protocol",
    "ProtocolError",
    "ack",
    "card",
    "check",
    "compare",
    "develop",
    "evaluate",
    "init",
    "load",
    "maintain",
    "monitor",
    "rollback",
    "scrub",
    "status",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'heldonce' has no attribute {name!r}")
    return getattr(import_module(f"heldonce.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
