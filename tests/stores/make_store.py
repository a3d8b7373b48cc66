"""Writes the store of the current format, on simulated data. Run it once, when a format is new."""

import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import heldonce
from heldonce.adapters.storage.store import FORMAT

HERE = Path(__file__).parent
ROUNDED = dict.fromkeys(["x1", "x2", "x3"], 3)
sys.path.insert(0, str(HERE.parent))

if __name__ == "__main__":
    from projects import Project
    from simulated import LINEAR, patients

    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch))
        patients(310, seed=1, first=590).round(ROUNDED).to_csv(
            project.folder / "live.csv", index=False
        )
        path = project.write(
            patients(590).round(ROUNDED),
            columns={"id": "visit", "time": "day", "exclude": ["patient"]},
            candidates={"linear": LINEAR | {"calibrate": "sigmoid"}},
            monitor={"data": "live.csv", "tolerance": 0.05},
        )
        print(heldonce.evaluate(path, prefect=False).to_dict()["digests"])
        heldonce.monitor(path, as_of="2025-04-01", prefect=False)
        for rebuilt in ("cache", "locks", "mlflow", "owners", "prefect", "scratch"):
            shutil.rmtree(project.folder / ".heldonce" / rebuilt, ignore_errors=True)

        def anonymous(entry):
            entry.uid = entry.gid = 0
            entry.uname = entry.gname = ""
            return entry

        with tarfile.open(HERE / f"format-{FORMAT}.tar.xz", "w:xz") as archive:
            archive.add(project.folder, ".", filter=anonymous)
