"""The files that a source names."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from itertools import islice, takewhile
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from urllib.parse import unquote

from heldonce.errors import DataError, SettingError
from heldonce.protocols.buckets import S3, Object, download, is_remote, objects_at
from heldonce.protocols.schema import Source

_BLANK = "__HIVE_DEFAULT_PARTITION__"
_PARQUET = (".parquet", ".pq")
_MANAGED = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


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
        _refuse_managed(url, {part for each in below for part in each.key.split("/")})
        parts = (each for each in below if each.name.endswith(_PARQUET))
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
        parts = sorted(each for each in path.rglob("*") if each.name.endswith(_PARQUET))
        if parts := [p for p in parts if p.is_file() and not _is_hidden(p.relative_to(path))]:
            return _unmanaged(parts)
        raise DataError(f"{path} is a folder. Name a file, or a glob such as {pattern / '*.csv'}.")
    found = sorted(glob.glob(str(pattern), root_dir=folder, recursive=True))
    # Excel keeps a lock file, ~$name.xlsx, beside an open workbook.
    paths = [folder / name for name in found if not Path(name).name.startswith("~$")]
    if not (paths := [path for path in paths if path.is_file()]):
        raise DataError(f"No file matches {path}. Correct the path; it starts at {folder}.")
    return _unmanaged(paths)


def _unmanaged(paths: list[Path]) -> list[Path]:
    folders = {each for path in paths if path.name.endswith(_PARQUET) for each in path.parents}
    for folder in folders:
        with suppress(OSError):
            names = {name for name in _MANAGED if (folder / name).is_dir()}
            names |= {each.name for each in islice(folder.glob("metadata/*.metadata.json"), 1)}
            _refuse_managed(str(folder), names)
    return paths


def _refuse_managed(place: str, names: set[str]) -> None:
    """Such a table keeps deleted rows in its files, and only its log says which those are."""
    kinds = [_MANAGED[name] for name in names & _MANAGED.keys()]
    kinds += ["Iceberg"] * any(name.endswith(".metadata.json") for name in names)
    if kinds:
        raise DataError(
            f"{place} is a table of {kinds[0]}, whose files also hold deleted and replaced rows. "
            "Read it with its own library, and pass the DataFrame or save it as Parquet."
        )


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
