"""The logs of Inspect, the framework for evaluating language models, as a row for each run."""

import hashlib
import json
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

import pandas as pd
import pyarrow as pa

from heldonce.errors import DataError

# Inspect's letters for a correct, partly correct, incorrect and missing answer.
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_ZSTANDARD = 93


def is_inspect_json(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(200)
    return bool(re.match(rb'\s*{\s*"version":\s*\d+,\s*"status":\s*"\w+",\s*"eval":', start))


def read_inspect(path: Path) -> pd.DataFrame:
    """Give `id`, `epoch`, a column for each scorer, and the metadata. A failed run has no score."""
    samples = _zipped(path) if path.suffix.lower() == ".eval" else _listed(path)
    # A sample that was run again after an error is in the archive twice.
    rows = {(each["id"], each["epoch"]): _row(each) for each in samples}
    if not rows:
        raise DataError("It has no samples. Run the evaluation with its samples logged.")
    return pd.DataFrame(rows.values()).infer_objects()


def _listed(path: Path) -> Iterator[dict[str, Any]]:
    yield from json.loads(path.read_bytes()).get("samples") or ()


def _zipped(path: Path) -> Iterator[dict[str, Any]]:
    with ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.startswith("samples/") and member.filename.endswith(".json"):
                is_zstandard = member.compress_type == _ZSTANDARD
                yield json.loads(_unpacked(path, member) if is_zstandard else archive.read(member))


def _unpacked(path: Path, member: ZipInfo) -> bytes:
    """Read a member that is compressed with Zstandard, which `zipfile` knows only from 3.14 on."""
    with path.open("rb") as file:
        file.seek(member.header_offset + 26)
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
        packed = pa.BufferReader(file.read(member.compress_size))
    return bytes(pa.CompressedInputStream(packed, "zstd").read(member.file_size))


def _row(sample: dict[str, Any]) -> dict[str, Any]:
    row = {"id": str(sample["id"]), "epoch": sample["epoch"]}
    # As in lm-evaluation-harness's logs, these show that an id is the same question in two logs.
    asked = sample.get("input")
    asked = asked if isinstance(asked, str) else [each.get("content") for each in asked or ()]
    row |= {"doc_hash": _hash(asked), "target_hash": _hash(sample.get("target"))}
    for scorer, score in (sample.get("scores") or {}).items():
        value = score["value"]
        parts = {f"{scorer}.{k}": v for k, v in value.items()} if isinstance(value, dict) else None
        row |= {name: _number(each) for name, each in (parts or {scorer: value}).items()}
    plain = ((k, v) for k, v in (sample.get("metadata") or {}).items() if pd.api.types.is_scalar(v))
    return row | {f"metadata.{key}": value for key, value in plain}


def _number(value: Any) -> Any:
    if isinstance(value, str):
        return _GRADES.get(value, {"yes": 1.0, "no": 0.0}.get(value.lower(), value))
    return float(value) if isinstance(value, bool) else value


def _hash(value: Any) -> str:
    return "sha256:" + hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
