"""The operating systems that heldonce runs on."""

import sys

from heldonce.errors import HeldonceError


def require_posix() -> None:
    """Servers, workers and locks rest on process groups and signals, which Windows lacks."""
    if sys.platform == "win32":
        raise HeldonceError(
            "heldonce does not run on Windows itself. Use WSL: run `wsl --install`, and install "
            "heldonce inside it."
        )
