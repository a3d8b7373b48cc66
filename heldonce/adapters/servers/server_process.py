"""The program of the local MLflow server, and how any of our servers ends."""

import os
import signal
import sys
import threading


def end_with_parent() -> None:
    """End this process and its children as soon as its standard input closes."""

    def watch() -> None:
        os.read(0, 1)
        # The parent has waited for all that it sent, and SQLite survives a kill.
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    end_with_parent()
    from mlflow.cli import cli

    cli(sys.argv[1:])
