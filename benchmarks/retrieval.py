"""Two simulated TREC runs of 7,000 queries by 1,000 documents, beside ir-measures scoring them."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import pyarrow as pa
from pyarrow import csv

QUERIES, DEPTH, JUDGED = 7000, 1000, 20
PEER = """
import ir_measures as ir
qrels = list(ir.read_trec_qrels("qrels"))
for name in "ab":
    print(ir.calc_aggregate([ir.nDCG @ 10], qrels, ir.read_trec_run(name)))
"""


def write(folder):
    rng, queries = np.random.default_rng(0), np.arange(QUERIES).repeat(DEPTH)
    places = np.tile(np.arange(DEPTH), QUERIES)
    documents = (queries * 1237 + places * 8837) % 8_800_000
    grades = np.where(places < JUDGED, rng.integers(3, size=len(places)), 0)
    options = csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none")
    zeros, judged = np.zeros(len(places), int), places < JUDGED
    qrels = pa.table([each[judged] for each in (queries, zeros, documents, grades)], list("abcd"))
    csv.write_csv(qrels, folder / "qrels", options)
    for name, skill in (("a", 1.0), ("b", 1.05)):
        scores = (skill * grades + rng.normal(size=len(places))).round(5)
        order = np.lexsort((-scores, queries))
        columns = [queries, zeros, documents[order], places + 1, scores[order], zeros]
        csv.write_csv(pa.table(columns, list("abcdef")), folder / name, options)


def timed(command, folder):
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), perf_counter()
    said = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(said)
    return (
        perf_counter() - start,
        after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        flags = ["compare", "a", "b", "--qrels", "qrels", "--metric", "ndcg:k=10"]
        ours = timed([sys.executable, "-m", "heldonce", *flags], scratch)
        theirs = timed([sys.executable, "-c", PEER], scratch)
    for what, own, peer in zip(("Elapsed", "CPU"), ours, theirs, strict=True):
        print(f"{what}: {own:.1f} s against {peer:.1f} s, a ratio of {own / peer:.2f}")
