"""Helpers that several test files share."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
REAL_DATA = ROOT.parent / "shared" / "data"


def real_data(name):
    """A public data set that is kept outside the repository; docs/architecture.md lists them."""
    if not REAL_DATA.is_dir():
        pytest.skip(f"the public data sets are not in {REAL_DATA}")
    return REAL_DATA / name
