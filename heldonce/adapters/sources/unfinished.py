"""Telling a file that is still being written from one that is faulty."""

import gzip
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import is_zipfile

from heldonce.protocols.files import File


def newest(paths: Sequence[File]) -> int:
    """Return the position of the file that was written last. A bucket's are in order of name."""
    times = [each.stat().st_mtime if isinstance(each, Path) else 0 for each in paths]
    return max(range(len(paths)), key=lambda at: (times[at], at))


def is_cut_short(path: Path, kind: str) -> bool:
    if kind in ("xlsx", "Inspect"):
        return not is_zipfile(path)
    size = path.stat().st_size
    if size and path.suffix.lower() == ".gz":
        try:
            with gzip.open(path) as packed:
                while packed.read(1 << 24):
                    pass
        except (EOFError, OSError) as error:
            return isinstance(error, EOFError)
        return False
    with path.open("rb") as file:
        file.seek(max(size - 4, 0))
        end = file.read()
    return size < 12 or end != b"PAR1" if kind == "Parquet" else not end.endswith((b"\n", b"\r"))


@contextmanager
def whole_lines(path: Path, kind: str) -> Iterator[Path | None]:
    """Yield a copy of a text file without its last line, or None if nothing can be saved."""
    is_lines = kind in ("CSV", "JSON Lines") and path.suffix.lower() != ".gz"
    content = path.read_bytes().rpartition(b"\n")[0] if is_lines else b""
    with TemporaryDirectory() as folder:
        (copy := Path(folder) / path.name).write_bytes(content)
        yield copy if content.strip() else None
