"""A simulated study in which some cells and files are marked, and a search for the marks."""

import io
import struct
from pathlib import Path

import numpy as np
import pandas as pd

from heldonce.core.hashing import cell_hashes
from simulated import LINEAR, patients

# A model learns the median of a column, so the marks are the highest values and some others.
MARKED = [0, 1, 2, 17, 333, 580, 600, 700, 950, 1199]
FEATURES, EXCLUDED = ["note", "salary", "hired"], ["email", "phone", "born"]
PRIVATE = ["visit", "patient", *FEATURES, *EXCLUDED]
FILES = {
    "secrets.env": "TOKEN=canary-token",
    "raw.csv": "canary-row",
    "keys.py": "K = 'canary-key'",
}
OWN = """\
import warnings

from sklearn.linear_model import LogisticRegression

from kit.settings import STRENGTH


class Own(LogisticRegression):
    def fit(self, X, y):
        self.C = STRENGTH
        warnings.warn(f"odd address {'CANARY'.lower()}-1 seen")
        return super().fit(X, y)
"""


def table():
    rows, rng = patients(1200), np.random.default_rng(1)
    number, marked = rows.visit, rows.visit.isin(MARKED)

    def dates(year):
        seconds = rng.integers(10**8, size=1200) + 2 * 10**8 * marked
        return pd.Timestamp(year, 1, 1) + pd.to_timedelta(seconds, "s")

    return rows.assign(
        visit=739_100_000_037 + 7919 * number,
        patient="canary-" + rows.patient,
        note="canary-note-" + number.astype(str),
        salary=(rng.uniform(3e4, 6e4, 1200) + 4e4 * marked).round(4),
        hired=dates(2003),
        email="canary-" + number.astype(str) + "@example.org",
        phone=rng.integers(4_700_000_000, 4_800_000_000, 1200),
        born=dates(1971),
    )


def plant(project, **changes):
    """Write the study. Its live rows have a stuck column, a bad cell and a failed expectation."""
    rows, kit = table(), project.folder / "kit"
    kit.mkdir(exist_ok=True)
    own = {"__init__.py": "", "model.py": OWN, "settings.py": "STRENGTH = 0.5\n"}
    for name, text in (own | FILES).items():
        (kit / name).write_text(text)
    live = rows[590:].astype({"x3": object})
    live.loc[live.day < "2025-04-01", "salary"] = rows.salary[600]
    live.loc[950, "x3"] = "canary-cell"
    live.to_csv(project.folder / "live.csv", index=False)
    some, top = {"mostly": 0.01}, {"max_value": 1, "severity": "warning"}
    expect = [
        {"type": "expect_column_values_to_match_regex", "column": "email", "regex": "5@"} | some,
        {"type": "expect_column_values_to_be_between", "column": "phone"} | top,
        {"type": "expect_column_max_to_be_between", "column": "salary"} | top,
    ]
    keys = {
        "columns": {"id": "visit", "time": "day", "exclude": ["patient", *EXCLUDED]},
        "candidates": {
            "own": {"estimator": "kit.model.Own"},
            "flat": LINEAR | {"features": ["x3"]},
        },
        "compare": {"baseline": "flat", "promote": "study@champion"},
        "contract": {"expect": expect},
        "monitor": {"data": "live.csv", "tolerance": 0.05, "notify": {"url_env": "HOOK"}},
    }
    return project.write(rows[:590], **keys | changes)


def _spellings():
    yield "a text", b"canary-"
    rows = table().iloc[MARKED]
    for name in PRIVATE:
        for value, hashed in zip(rows[name], cell_hashes(rows[name]), strict=True):
            forms = [struct.pack("<Q", hashed), str(hashed).encode()]
            if isinstance(value, pd.Timestamp):
                forms += [str(value.date()).encode(), struct.pack("<d", value.timestamp())]
                forms += [struct.pack("<q", value.value // each) for each in (1, 1000)]
            elif not isinstance(value, str):
                forms += [f"{value}".encode(), f"{value:,}".encode(), struct.pack("<d", value)]
                forms += [struct.pack("<q", value)] if isinstance(value, int) else []
            yield from ((name, each) for each in forms)


def _unpacked(content):
    if not content.startswith(b"PAR1"):
        return content
    frame = pd.read_parquet(io.BytesIO(content))
    numbers = (frame[name].to_numpy().tobytes() for name in frame.select_dtypes("number"))
    return b"".join([content, frame.to_csv().encode(), *numbers])


def found(*places):
    """Name each mark, with where it is, in folders, files or bytes."""
    contents = {}
    for place in places:
        if isinstance(place, bytes):
            contents[place[:60]] = place
        else:
            files = filter(Path.is_file, [place, *place.rglob("*")])
            contents |= {str(each): _unpacked(each.read_bytes()) for each in files}
    marks = list(_spellings())
    return {(at, name) for at, content in contents.items() for name, e in marks if e in content}
