"""The files that a source names."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from urllib.parse import unquote

from heldonce.errors import DataError, SettingError
from heldonce.protocols.buckets import S3, Object, download, is_remote, objects_at
from heldonce.protocols.protocol import Protocol, origin_of
from heldonce.protocols.schema import Source

_BLANK = "__HIVE_DEFAULT_PARTITION__"


File = Path | Object


def files_of(source: Source, folder: Path) -> Sequence[File]:
    if not source.path:
        raise SettingError("data", "No table is named. Give `path`, or `sql` and `url_env`.")
    return _in_bucket(source.path) if is_remote(source.path) else _on_disk(source.path, folder)


def in_natural_order(files: Sequence[File]) -> list[File]:
    """Sort by name, with the numbers in it compared as numbers."""

    def key(file: File) -> list[str | int]:
        parts = re.split(r"([0-9]+)", file.key if isinstance(file, Object) else str(file))
        return [int(each) if at % 2 else each for at, each in enumerate(parts)]

    return sorted(files, key=key)


@contextmanager
def local_copy(file: File) -> Iterator[Path]:
    """Yield the file's path on this machine. An object is fetched into a temporary folder."""
    if isinstance(file, Path):
        yield file
        return
    with TemporaryDirectory() as folder:
        path = Path(folder) / f"table{PurePath(file.name).suffix}"
        download(file, path)
        yield path


def _in_bucket(url: str) -> list[Object]:
    key = url[len(S3) :].rstrip("/")
    found = objects_at(url)
    if below := [each for each in found if each.key.startswith(f"{key}/")]:
        parts = (each for each in below if each.name.endswith(".parquet"))
        if found := [each for each in parts if not _is_hidden(PurePath(each.key[len(key) + 1 :]))]:
            return found
        raise DataError(f"{url} is a folder. Name a file, or a glob such as {S3}{key}/*.csv.")
    # As on a disk, a wildcard skips what is hidden, and Excel's lock files.
    dotted = [part for part in key.split("/") if part.startswith(".")]

    def is_visible(each: Object) -> bool:
        hidden = (part for part in each.key.split("/") if part.startswith("."))
        named = all(any(fnmatchcase(part, pattern) for pattern in dotted) for part in hidden)
        return named and not each.name.startswith("~$")

    if found := [each for each in found if each.key == key or is_visible(each)]:
        return found
    raise DataError(f"No file matches {url}. Correct the bucket or the key.")


def _on_disk(name: str, folder: Path) -> list[Path]:
    pattern = Path(name).expanduser()
    path = folder / pattern
    if path.is_file():
        return [path]
    if path.is_dir():
        # Spark and Arrow write a table as a folder of Parquet files, and hide their own files.
        parts = sorted(path.rglob("*.parquet"))
        if parts := [p for p in parts if p.is_file() and not _is_hidden(p.relative_to(path))]:
            return parts
        raise DataError(f"{path} is a folder. Name a file, or a glob such as {pattern / '*.csv'}.")
    found = sorted(glob.glob(str(pattern), root_dir=folder, recursive=True))
    # Excel keeps a lock file, ~$name.xlsx, beside an open workbook.
    paths = [folder / name for name in found if not Path(name).name.startswith("~$")]
    if not (paths := [path for path in paths if path.is_file()]):
        raise DataError(f"No file matches {path}. Correct the path; it starts at {folder}.")
    return paths


def _is_hidden(relative: PurePath) -> bool:
    return any(name.startswith((".", "_")) and "=" not in name for name in relative.parts)


def partition_of(file: File, source: Source, folder: Path) -> dict[str, str | None]:
    """Return the values that folders such as `year=2025` give, below the source's fixed part."""
    if isinstance(file, Object):
        path, named, folder = Path(file.key), Path(str(source.path)[len(S3) :]), Path()
    else:
        path, named = file, Path(source.path or "").expanduser()
    fixed = takewhile(lambda part: not glob.has_magic(part), named.parts)
    base = folder / (named if path.is_relative_to(folder / named) else Path(*fixed))
    pairs = (unquote(name).partition("=") for name in path.relative_to(base).parts[:-1])
    return {key: None if value == _BLANK else value for key, equals, value in pairs if equals}


def table_files(protocol: Protocol) -> Iterator[Path]:
    """Yield every file on this machine that the protocol reads rows from."""
    monitor, rule = protocol.monitor, protocol.compare
    sources = [protocol.data, protocol.split.holdout, protocol.contract.deployment]
    sources += [*rule.extra_sets.values(), *((monitor.data, monitor.labels) if monitor else ())]
    for source in sources:
        if source and source.path:
            with suppress(DataError):
                yield from map(Path.resolve, _on_disk(source.path, origin_of(protocol).folder))
