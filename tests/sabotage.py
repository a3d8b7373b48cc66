"""Striking just before or after a named function of the command."""

import os
import pkgutil
import resource
import signal
import time
from contextlib import suppress

import psutil


def strike(action):
    if action == "fill":
        # From here on every write to a file fails, as on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    elif action.isdigit():
        server = psutil.Process(int(action))
        for each in (*server.children(recursive=True), server):
            each.kill()
    elif action.startswith("quit "):
        # PostgreSQL then ends its sessions too, and leaves no shared memory behind.
        os.kill(int(action.split()[1]), signal.SIGQUIT)
        time.sleep(1)
    else:
        signals = {"kill": signal.SIGKILL, "interrupt": signal.SIGINT, "term": signal.SIGTERM}
        os.kill(os.getpid(), signals[action])
        time.sleep(120)


def arm(action, when, target):
    """`action` is kill, interrupt, term, fill, a server to kill, or `quit` and a process.

    `when` is before or after.
    """
    owner, _, name = target.rpartition(".")
    owner = pkgutil.resolve_name(owner)
    original = getattr(owner, name)

    def sabotaged(*args, **kwargs):
        with suppress(ProcessLookupError, psutil.NoSuchProcess):
            if when == "before":
                strike(action)
        value = original(*args, **kwargs)
        with suppress(ProcessLookupError, psutil.NoSuchProcess):
            if when == "after":
                strike(action)
        return value

    setattr(owner, name, sabotaged)
