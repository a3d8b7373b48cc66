"""Helpers that several test files share."""

import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
REAL_DATA = Path(os.environ.get("PUBLIC_DATA_DIR") or ROOT.parent / "shared" / "data")


HAS_CATBOOST = sys.version_info < (3, 15)


def with_catboost(*values):
    """A case that is skipped on a Python for which CatBoost has no wheel."""
    return pytest.param(*values, marks=pytest.mark.skipif(not HAS_CATBOOST, reason="no CatBoost"))


def real_data(name):
    """A public data set that is kept outside the repository; docs/architecture.md says where."""
    if not REAL_DATA.is_dir():
        _skip_unless_in_ci(f"the public data sets are not in {REAL_DATA}; set PUBLIC_DATA_DIR")
    return REAL_DATA / name


def missing_program(name):
    _skip_unless_in_ci(f"{name} is not installed")


def _skip_unless_in_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
