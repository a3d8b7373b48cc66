"""Local servers, as child processes that cannot outlive this one."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heldonce.adapters.quiet import configure_frameworks
from heldonce.adapters.storage.store import Store
from heldonce.errors import HeldonceError

HOST = "127.0.0.1"
START_SECONDS = 300


@dataclass(frozen=True)
class Server:
    url: str
    health: str
    process: subprocess.Popen[bytes]
    log: Path

    def ask(self, path: str, body: object) -> Any:
        import httpx

        answer = httpx.post(self.url + path, json=body, timeout=START_SECONDS, trust_env=False)
        return answer.raise_for_status().json()

    def wait_until_ready(self) -> None:
        import httpx

        deadline = time.monotonic() + START_SECONDS
        with httpx.Client(timeout=START_SECONDS, trust_env=False) as direct:
            while self.process.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if direct.get(self.url + self.health).is_success:
                        return
                time.sleep(0.05)
        raise HeldonceError(
            f"A local server did not start: {self._cause()}. Check the space and permissions of "
            f"{self.log.parent}, and run the same command again. Its log is {self.log}."
        )

    def _cause(self) -> str:
        """Ask the disk first, since a full one keeps the server from writing its log too."""
        try:
            with tempfile.TemporaryFile(dir=self.log.parent, buffering=0) as probe:
                for _ in range(2):  # a write that only partly fits does not fail
                    probe.write(bytes(2**20))
        except OSError as error:
            return f"the store cannot be written ({error.strerror})"
        if self.process.poll() is None:
            return f"it gave no answer in {START_SECONDS} seconds"
        errors = re.findall(r"^[\w.]+(?:Error|Exception): .*", self.log.read_text(), re.M)
        return errors[-1][:300].rstrip(".") if errors else f"exit code {self.process.returncode}"


def listener_on(preferred: int) -> socket.socket:
    try:
        return socket.create_server((HOST, preferred))
    except OSError:
        return socket.create_server((HOST, 0))


@contextmanager
def child_process(
    arguments: list[str], settings: dict[str, str], log: Path, keep: int | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """The child ends when its standard input closes, which even `kill -9` of this process does."""
    configure_frameworks()
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")
    }
    with log.open("ab") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", *arguments],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=log.parent,
            env=inherited | settings,
            pass_fds=() if keep is None else (keep,),
            start_new_session=True,
        )
    try:
        yield process
    finally:
        process.communicate()


@contextmanager
def mlflow_server(store: Store, uri: str) -> Iterator[Server]:
    with listener_on(5000) as listener:
        port = listener.getsockname()[1]
    log = store.folder("mlflow") / "server.log"
    arguments = [
        "heldonce.adapters.servers.server_process",
        "server",
        "--host",
        HOST,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    settings = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with child_process(arguments, settings, log) as process:
        yield Server(f"http://{HOST}:{port}", "/health", process, log)
