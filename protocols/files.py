"""The files that a source names."""

import glob
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from heldonce.errors import DataError, SettingError
from heldonce.protocols.protocol import Protocol, origin_of
from heldonce.protocols.schema import Source

_BLANK = "__HIVE_DEFAULT_PARTITION__"


def files_of(source: Source, folder: Path) -> list[Path]:
    if not source.path:
        raise SettingError("data", "No table is named. Give `path`, or `sql` and `url_env`.")
    pattern = Path(source.path).expanduser()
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


def _is_hidden(relative: Path) -> bool:
    return any(name.startswith((".", "_")) and "=" not in name for name in relative.parts)


def partition_of(path: Path, source: Source, folder: Path) -> dict[str, str | None]:
    """Return the values that folders such as `year=2025` give, below the source's fixed part."""
    named = Path(source.path or "").expanduser()
    fixed = takewhile(lambda part: not glob.has_magic(part), named.parts)
    base = folder / (named if (folder / named).exists() else Path(*fixed))
    pairs = (unquote(name).partition("=") for name in path.relative_to(base).parts[:-1])
    return {key: None if value == _BLANK else value for key, equals, value in pairs if equals}


def table_files(protocol: Protocol) -> Iterator[Path]:
    """Yield every file that the protocol reads rows from."""
    monitor, rule = protocol.monitor, protocol.compare
    sources = [protocol.data, protocol.split.holdout, protocol.contract.deployment]
    sources += [*rule.extra_sets.values(), *((monitor.data, monitor.labels) if monitor else ())]
    for source in sources:
        if source and source.path:
            with suppress(DataError):
                yield from map(Path.resolve, files_of(source, origin_of(protocol).folder))
