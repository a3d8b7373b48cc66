"""What runs on a Dask worker. All travels as bytes, to be opened once the user's code is there."""

import pickle
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import cloudpickle

from heldonce.core.fitting.workbench import Workbench
from heldonce.errors import HeldonceError
from heldonce.protocols.own_code import importable

# Warning filters, thread limits and the import path belong to the whole process.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Parcel:
    bench: bytes
    code: Mapping[str, bytes]
    libraries: Mapping[str, str]

    @classmethod
    def of(
        cls, bench: Workbench, code: Mapping[str, bytes], libraries: Mapping[str, str]
    ) -> "Parcel":
        return cls(cloudpickle.dumps(bench), code, libraries)


def fit_parcel(packed: bytes, job: bytes) -> bytes:
    with _one_at_a_time:
        parcel: Parcel = pickle.loads(packed)
        _require_versions(parcel.libraries)
        with _unpacked(parcel.code):
            work, *arguments = pickle.loads(job)
            return bytes(cloudpickle.dumps(work(pickle.loads(parcel.bench), *arguments)))


def _require_versions(libraries: Mapping[str, str]) -> None:
    """Another version may fit another model, which would be kept as if it were the client's."""
    for name, wanted in libraries.items():
        if name == "python":
            found, wanted = "{}.{}".format(*sys.version_info), wanted.rpartition(".")[0]
        else:
            found = next((each.version for each in metadata.distributions(name=name)), "absent")
        if found != wanted:
            raise HeldonceError(
                f"{name} is {found} on a Dask worker and {wanted} here, so results could differ. "
                "Install the same versions on both."
            )


@contextmanager
def _unpacked(code: Mapping[str, bytes]) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as scratch:
        for name, source in code.items():
            (Path(scratch) / name).parent.mkdir(parents=True, exist_ok=True)
            (Path(scratch) / name).write_bytes(source)
        modules = [
            name.removesuffix(".py").replace("/", ".") for name in code if name.endswith(".py")
        ]
        with importable(modules, Path(scratch)):
            yield
