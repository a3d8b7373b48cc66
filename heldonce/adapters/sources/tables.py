"""A protocol's `data` as a table: which files, in which format, with which keys."""

import hashlib
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pyarrow as pa

from heldonce.adapters.sources.file_formats import PARQUET, format_of
from heldonce.adapters.sources.queries import read_query
from heldonce.adapters.sources.sizes import require_bytes, require_shape, require_total
from heldonce.adapters.sources.typed_sources import end_to_end, inferred
from heldonce.adapters.sources.unfinished import is_cut_short, newest, whole_lines
from heldonce.adapters.storage.store import Store
from heldonce.core.tables.cells import ABSENT, Part, Reading, as_table, named_columns
from heldonce.core.tables.columns import Cells, joined
from heldonce.core.tables.header import column_names
from heldonce.core.tables.numerals import Marks
from heldonce.core.tables.table import Table
from heldonce.errors import DataError, HeldonceError, SettingError, listed
from heldonce.protocols.buckets import Object
from heldonce.protocols.files import File, files_of, in_natural_order, local_copy, partition_of
from heldonce.protocols.schema import Source

# Each file's name and columns, and what its layout says of the decimal mark.
Files = list[tuple[str, Part, Marks]]

FILES_A_BLOCK = 16
_OF_QUERIES = {"SQL": {"sql", "url_env", "missing"}}


def read_table(
    source: Source,
    folder: Path,
    reading: Reading,
    store: Store | None = None,
    unfinished: dict[str, int] | None = None,
) -> Table:
    """Read a source. A relative path starts at `folder`. A `store` caches a long list of files.

    With `unfinished`, the newest file may be half written. Its name and size are then put there.
    """
    parts, marks = [], Marks(source.decimal)
    if source.sql:
        _refuse_idle_keys(source, _OF_QUERIES)
        if not source.url_env:
            raise SettingError("data.sql", "A query needs a database. Add `data.url_env`.")
        rows = 0
        for batch in read_query(source.sql, source.url_env):
            require_shape(rows := rows + len(batch), batch.shape[1])
            part = named_columns(batch, reading, None, typed=True)
            part.own = {name: inferred(each) for name, each in (part.own or {}).items()}
            parts.append(("the query", part))
    else:
        paths = files_of(source, folder)
        _refuse_idle_keys(source, _keys_of(paths))
        if len(paths) > 1 and not store:
            require_total(p for p in paths if isinstance(p, Path) and format_of(p) is PARQUET)
        paths = in_natural_order(paths) if reading.in_order else paths
        read = partial(_read_files, source, folder, reading)
        if store and len(paths) > FILES_A_BLOCK:
            read = partial(_in_blocks, partial(_cached, store, read, source, reading))
        if unfinished is None:
            found = read(paths)
        else:
            at = newest(paths)
            last = _read_growing(source, folder, reading, paths[at], unfinished)
            found = [*read(paths[:at]), *last, *read(paths[at + 1 :])]
            del last
        parts = [(name, part) for name, part, _ in found]
        marks = reduce(Marks.with_hint, (hint for _, _, hint in found), marks)
        del found
    part = _stacked(parts, reading, source.decimal)
    del parts
    return as_table(part, reading, source.missing, marks)


def _read_growing(
    source: Source, folder: Path, reading: Reading, file: File, unfinished: dict[str, int]
) -> Files:
    """Read what is complete of a file that another program may be writing."""
    try:
        return _read_files(source, folder, reading, [file])
    except DataError:
        with local_copy(file) as path:
            if not is_cut_short(path, format_of(file).name):
                raise
            unfinished[file.name] = path.stat().st_size
            with whole_lines(path, format_of(file).name) as copy:
                return _read_files(source, folder, reading, [file], copy) if copy else []


def _read_files(
    source: Source, folder: Path, reading: Reading, paths: Sequence[File], copy: Path | None = None
) -> Files:
    """Read files, or the `copy` that stands for a single one."""
    found, rows = [], 0
    for file in paths:
        with _about(file, source):
            frame, hint = _read_file(copy or file, source, reading)
            require_shape(rows := rows + len(frame), frame.shape[1])
            part = named_columns(frame, reading, source.decimal, typed=format_of(file) is PARQUET)
        _add_partition(part, partition_of(file, source, folder), reading)
        found.append((file.name, part, hint))
        del frame
    return found


def _place(file: File) -> bytes:
    return file.key.encode() if isinstance(file, Object) else bytes(file)


def _in_blocks(read: Callable[[Sequence[File]], Files], paths: Sequence[File]) -> Files:
    """Cut where the names say, so that the blocks stay the same while files come and go."""
    cuts = [at for at, e in enumerate(paths) if not zlib.crc32(_place(e)) % FILES_A_BLOCK]
    blocks = pairwise(sorted({0, *cuts, len(paths)}))
    return [each for start, end in blocks for each in read(paths[start:end])]


def _cached(
    store: Store,
    read: Callable[[Sequence[File]], Files],
    source: Source,
    reading: Reading,
    paths: Sequence[File],
) -> Files:
    """Read a block of files as one part, unless their bytes were read before in the same way."""
    content = hashlib.sha256(repr((source, reading, paths)).encode())
    # An object's `repr` has its ETag, so it need not be fetched.
    for path in (each for each in paths if isinstance(each, Path)):
        with _about(path, source), path.open("rb") as file:
            content.update(hashlib.file_digest(file, "sha256").digest())
    key = "files-" + hashlib.sha256(_place(paths[0])).hexdigest()
    before, found = store.recall(key) or (None, [])
    if before != content.digest():
        files = read(paths)
        part = _stacked([(name, each) for name, each, _ in files], reading, source.decimal)
        marks = reduce(Marks.with_hint, (hint for _, _, hint in files))
        found = [(listed(name for name, _, _ in files), part, marks)]
        store.create().remember(key, (content.digest(), found))
    return found


def with_keys_of(source: Source, data: Source | None, folder: Path) -> Source:
    """Fill in the keys of `data` that apply to this source, where it does not set its own."""
    formats = _OF_QUERIES if source.sql else _keys_of(files_of(source, folder))
    keys = set.intersection(*formats.values()) - {"path", "sql", "url_env"}
    unset = keys - source.model_fields_set
    return source.model_copy(update={key: getattr(data, key) for key in unset} if data else {})


def _add_partition(part: Part, partition: dict[str, str | None], reading: Reading) -> None:
    """Add the columns that only the names of the file's folders hold, as in `year=2025`."""
    rows = len(next(iter(part.cells.values()), ()))
    for name, header in zip(column_names(partition, reading.named), partition, strict=True):
        if name not in part.cells:
            part.cells[name] = pa.repeat(pa.scalar(partition[header], pa.string()), rows)
            part.headers[name] = header


def _keys_of(files: Sequence[File]) -> dict[str, set[str]]:
    """Return the keys that apply to each format among these files."""
    return {each.name: {"path", "missing", *each.keys} for each in map(format_of, files)}


def _refuse_idle_keys(source: Source, formats: dict[str, set[str]]) -> None:
    useful = set[str]().union(*formats.values())
    for key, value in source:
        if value not in (None, ()) and key not in useful:
            kinds = " or ".join(sorted(formats))
            raise SettingError(("data", key), f"It has no effect on {kinds}. Remove it.")
    try:
        "".encode(source.encoding or "utf-8")
    except LookupError:
        raise SettingError(
            "data.encoding", f"`{source.encoding}` is no encoding. Name one like cp1252 or utf-16."
        ) from None


def _read_file(file: File, source: Source, reading: Reading) -> tuple[pd.DataFrame, Marks]:
    kind = format_of(file)
    require_bytes(file.size if isinstance(file, Object) else 0)
    with local_copy(file) as path:
        kind.require_size(path)
        return kind.read(path, source, reading)


@contextmanager
def _about(path: File, source: Source) -> Iterator[None]:
    """Turn what the libraries raise into a message that names the file."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{path.name}: {error}") from None
    except MemoryError:
        raise DataError(f"{path.name} does not fit in memory. Use a sample of it.") from None
    except UnicodeError:
        raise DataError(
            f"{path.name} is not {source.encoding or 'UTF-8'} text. Save it as UTF-8, or set "
            "`data.encoding`: Windows programs often write cp1252 or utf-16."
        ) from None
    except HeldonceError:
        raise
    except Exception as error:
        # A damaged file can make a parser raise anything.
        raise DataError(
            f"{path.name} cannot be read as {format_of(path).name} ({str(error)[:200]}). Check "
            "that the file is complete and readable, and that its name ends as its format asks."
        ) from None


def _stacked(parts: list[tuple[str, Part]], reading: Reading, decimal: str | None) -> Part:
    """Put files end to end, matched by column name, before any type is decided."""
    parts = [(name, part) for name, part in parts if any(map(len, part.cells.values()))]
    if len(parts) < 2:
        return parts[0][1] if parts else Part({}, {})
    first, names = parts[0][0], list(parts[0][1].cells)
    if reading.lenient:
        _mark_absent(parts, reading.needed)
        later = (
            n for _, part in parts for n in part.cells if n.removeprefix(ABSENT) in reading.needed
        )
        names = list(dict.fromkeys([*names, *later]))
    pieces: dict[str, list[Cells]] = {name: [] for name in names}
    own: dict[str, list[pd.Series | None]] = {name: [] for name in names}
    for file, part in parts:
        spelled = dict(zip(column_names(part.cells, names), part.cells, strict=True))
        odd = sorted(name for name in {*spelled} ^ {*names} if not reading.ignores(name))
        if odd and not reading.lenient:
            raise DataError(
                f"Only one of {first} and {file} has {listed(odd)}. Give all files the same "
                "columns, narrow the glob, or leave those columns out with `columns.exclude`."
            )
        absent = pa.nulls(len(next(iter(part.cells.values()))))
        for name in names:
            pieces[name].append(part.cells.get(spelled.get(name, ""), absent))
            own[name].append((part.own or {}).get(spelled.get(name, "")))
    return Part(
        {name: joined(cells, decimal) for name, cells in pieces.items()},
        {name: parts[0][1].headers.get(name, name) for name in names},
        {name: end_to_end(each) for name, each in own.items() if all(e is not None for e in each)},
    )


def _mark_absent(parts: list[tuple[str, Part]], needed: tuple[str, ...]) -> None:
    """Tell a column that a file lacks from one that is blank in it."""
    present = {name for _, part in parts for name in part.cells}
    for file, part in parts:
        rows = len(next(iter(part.cells.values())))
        for name in [each for each in needed if each in present and each not in part.cells]:
            part.cells[ABSENT + name] = pa.repeat(pa.scalar(file, pa.string()), rows)
