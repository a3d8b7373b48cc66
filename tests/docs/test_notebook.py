"""The example notebook, and an interrupted cell, in a real kernel."""

import re
import time

import nbformat
import psutil
import pytest
from nbclient import NotebookClient

from support import ROOT

SLOW = """
import time
from pathlib import Path
import numpy as np, pandas as pd

class Slow(Ridge):
    def fit(self, X, y):
        if Path("stall").exists() and len(Path("fits").read_text()) >= 3:
            Path("stalled").touch()
            time.sleep(3)
        with open("fits", "a") as file:
            file.write("x")
        return super().fit(X, y)

Path("fits").touch()
slow = heldonce.Protocol(
    data=pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=list("aby")),
    task="regression", target="y",
    metric="mae", cv={"outer": 5, "repeats": 1},
    candidates={"slow": {"estimator": Slow(), "preprocess": False}},
)
"""


@pytest.fixture
def kernel(tmp_path):
    notebook = nbformat.read(ROOT / "docs" / "example.ipynb", 4)
    client = NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}})
    with client.setup_kernel():
        yield client


def run(kernel, source):
    kernel.nb.cells.append(cell := nbformat.v4.new_code_cell(source))
    return kernel.execute_cell(cell, len(kernel.nb.cells) - 1)


def test_the_example_reaches_a_verdict_and_an_interrupt_loses_no_fit(kernel, tmp_path):
    cells = [kernel.execute_cell(cell, at) for at, cell in enumerate(list(kernel.nb.cells))]
    outputs = [each for cell in cells for each in cell.get("outputs", ())]
    printed = "".join(each.get("text", "") for each in outputs)
    assert re.search(r"1 of \d+, about 0:00:\d\d left", printed)
    assert "Ship " in cells[-2].outputs[-1].data["text/html"]
    assert cells[-1].outputs[-1].data["text/plain"].startswith("('pass'")
    assert run(kernel, 'gain = second.to_dict()["previous"]; assert gain["low"] < 0 < gain["high"]')

    run(kernel, SLOW + "heldonce.check(slow)")
    (tmp_path / "stall").touch()
    process = psutil.Process(kernel.km.provisioner.pid)
    kernel.kc.execute("heldonce.develop(slow, workers=1)")
    deadline = time.monotonic() + 90
    while not (tmp_path / "stalled").exists():
        assert time.monotonic() < deadline
        time.sleep(0.1)
    process.send_signal(2)
    kernel.allow_errors = True
    # The kernel drops the requests that were queued when a cell failed.
    while not run(kernel, "1").outputs:
        assert time.monotonic() < deadline
    kernel.allow_errors = False
    left = [" ".join(each.cmdline()) for each in process.children(recursive=True)]
    assert [each for each in left if each and "resource_tracker" not in each] == []

    assert (tmp_path / "fits").read_text() == "x" * 4
    (tmp_path / "stall").unlink()
    run(kernel, "heldonce.develop(slow, workers=1, prefect=False)")
    assert (tmp_path / "fits").read_text() == "x" * 5
