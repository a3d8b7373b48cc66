"""Keeping the frameworks off the network, and their noise and secrets off the terminal."""

import gc
import logging
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

# Read once, when each library is imported. MLflow accepts "true" but not "1".
_SETTINGS = {
    "DO_NOT_TRACK": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_UV_AUTO_DETECT": "false",
    "MLFLOW_LOG_UV_FILES": "false",
    # A kept connection would outlive a store that was deleted, and fail every later call.
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",
    # The default keeps a user waiting for minutes on a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
}


def configure_frameworks() -> None:
    for name, value in _SETTINGS.items():
        os.environ.setdefault(name, value)


@contextmanager
def loading() -> Iterator[None]:
    """Round the first import of Prefect, MLflow or Great Expectations, to turn telemetry off."""
    configure_frameworks()
    collects = gc.isenabled()
    gc.disable()  # an import makes millions of lasting objects, which collecting only rescans
    try:
        yield
    finally:
        if collects:
            gc.enable()


def framework(name: str) -> Any:
    """Load a module of MLflow or Great Expectations, whose types mypy is told not to follow."""
    with loading():
        return import_module(name)


@contextmanager
def hushed(*libraries: str) -> Iterator[None]:
    """Faults reach the user as errors; the libraries' running commentary does not."""
    within = [name for name in list(logging.root.manager.loggerDict) if name.startswith(libraries)]
    levels = {logger: logger.level for logger in map(logging.getLogger, [*libraries, *within])}
    _set_levels(dict.fromkeys(levels, logging.CRITICAL + 1))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        _set_levels(levels)


def _set_levels(levels: dict[logging.Logger, int]) -> None:
    # Each `setLevel` clears the cache of every logger, and there are hundreds. Once is enough.
    for logger, level in levels.items():
        logger.level = level
    logging.root.setLevel(logging.root.level)


def without_secrets(text: str) -> str:
    # A password may hold a slash; a path may hold an @, but has no `user:` before it.
    text = re.sub(r"(?<=://)(?:[^/\s:]*:\S*|[^/\s]*)@", "", text)
    return re.sub(r"(?i)([?&][\w-]*(?:password|token|secret|key)[\w-]*=)[^&\s]*", r"\1***", text)
