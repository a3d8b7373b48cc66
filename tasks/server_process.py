"""The program of the embedded Prefect server."""

import asyncio
import gc
import os
import socket
import sys
from pathlib import Path

from heldonce.adapters.servers.server_process import end_with_parent


def serve_prefect(descriptor: str, what: str) -> None:
    # Collecting during the imports only finds objects that must stay, and takes a third longer.
    gc.disable()
    import uvicorn
    from filelock import FileLock
    from prefect.server.api.server import create_app
    from prefect.server.database import provide_database_interface

    with FileLock(Path(os.environ["PREFECT_HOME"]) / "migration.lock"):
        asyncio.run(provide_database_interface().create_db())
        app = create_app(ephemeral=what == "api")
    gc.freeze()
    gc.set_threshold(100_000, 20, 100)
    gc.enable()
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    server.run([socket.socket(fileno=int(descriptor))])


if __name__ == "__main__":
    end_with_parent()
    serve_prefect(*sys.argv[1:])
