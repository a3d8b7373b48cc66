"""The program that `servers` starts."""

import asyncio
import gc
import os
import signal
import socket
import sys
import threading
from pathlib import Path


def end_with_parent() -> None:
    os.read(0, 1)
    # The parent has waited for all that it sent, and SQLite survives a kill.
    os.killpg(0, signal.SIGKILL)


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


def serve_mlflow(*arguments: str) -> None:
    from mlflow.cli import cli

    cli(list(arguments))


if __name__ == "__main__":
    threading.Thread(target=end_with_parent, daemon=True).start()
    if sys.argv[1] == "prefect":
        serve_prefect(*sys.argv[2:])
    else:
        serve_mlflow(*sys.argv[2:])
