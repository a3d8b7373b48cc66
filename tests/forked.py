"""The command in a process of its own, forked from one that has already done the imports."""

import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["preloaded"])


class Forked:
    """As much of `subprocess.Popen` as the tests use. `strike` is for `sabotage.arm`."""

    def __init__(self, words, folder, environment, strike=()):
        self._outputs, ends = zip(*(CONTEXT.Pipe(duplex=False) for _ in "12"), strict=True)
        arguments = (words, folder, environment, strike, ends)
        self._process = CONTEXT.Process(target=_command, args=arguments)
        with pytest.MonkeyPatch.context() as patch:
            # The first start also starts the fork server, which does not inherit `sys.path`.
            patch.setenv("PYTHONPATH", os.path.dirname(__file__), prepend=os.pathsep)
            self._process.start()
        for end in ends:
            end.close()

    def communicate(self, timeout):
        with ThreadPoolExecutor() as threads:
            texts = threads.map(_read, self._outputs)
            self._process.join(timeout)
            self._process.kill()
            self.returncode = self._process.exitcode
            return tuple(texts)


def _read(output):
    with open(output.fileno(), closefd=False) as file:
        return file.read()


def _command(words, folder, environment, strike, ends):
    from prefect.context import SettingsContext, get_settings_context
    from prefect.settings import Settings

    from heldonce.cli import main
    from sabotage import arm

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, end in enumerate(ends, 1):
        os.dup2(end.fileno(), descriptor)
    if strike:
        arm(*strike)
    # Prefect read its settings when it was imported.
    with SettingsContext(profile=get_settings_context().profile, settings=Settings()):
        sys.exit(main(words))
