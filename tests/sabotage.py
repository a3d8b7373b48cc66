"""Runs the command, and strikes just before or after a named function of it.

python sabotage.py kill|interrupt|fill|PID before|after DOTTED.NAME COMMAND...
"""

import os
import pkgutil
import resource
import signal
import sys
import time

from heldonce.cli import main


def strike(action):
    if action == "fill":
        # From here on every write to a file fails, as on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    elif action.isdigit():
        os.killpg(int(action), signal.SIGKILL)
    else:
        os.kill(os.getpid(), signal.SIGKILL if action == "kill" else signal.SIGINT)
        time.sleep(120)


if __name__ == "__main__":
    action, when, target, *words = sys.argv[1:]
    owner, _, name = target.rpartition(".")
    owner = pkgutil.resolve_name(owner)
    original = getattr(owner, name)

    def sabotaged(*args, **kwargs):
        if when == "before":
            strike(action)
        value = original(*args, **kwargs)
        if when == "after":
            strike(action)
        return value

    setattr(owner, name, sabotaged)
    sys.exit(main(words))
