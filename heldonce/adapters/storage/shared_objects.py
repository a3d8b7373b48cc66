"""Stored files in the team's database, so that what the ledger refers to is on every machine."""

from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path

import sqlalchemy as sa

from heldonce.adapters.storage.database import create_tables, take_lock, transaction
from heldonce.errors import HeldonceError

PIECE_BYTES = 8 * 2**20

_tables = sa.MetaData()
_pieces = sa.Table(
    "heldonce_objects",
    _tables,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("file", sa.Text, primary_key=True),
    sa.Column("piece", sa.Integer, primary_key=True),
    sa.Column("content", sa.LargeBinary),
)


def upload(url: str, digest: str, folder: Path, files: Iterable[Path]) -> None:
    """All of an object or none of it."""
    create_tables(url, _tables)
    with transaction(url) as connection:
        take_lock(connection, digest)
        if connection.scalar(sa.select(sa.exists().where(_pieces.c.digest == digest))):
            return
        for path in files:
            place = {"digest": digest, "file": path.relative_to(folder).as_posix()}
            with path.open("rb") as file:
                read = partial(file.read, PIECE_BYTES)
                for piece, content in enumerate(chain([read()], iter(read, b""))):
                    connection.execute(
                        _pieces.insert(), place | {"piece": piece, "content": content}
                    )


def download(url: str, digest: str, folder: Path) -> bool:
    """False if the database does not hold the object."""
    query = sa.select(_pieces.c.file, _pieces.c.content).filter_by(digest=digest)
    query = query.order_by(_pieces.c.file, _pieces.c.piece).execution_options(yield_per=1)
    with transaction(url) as connection:
        if not sa.inspect(connection).has_table(_pieces.name):
            return False
        for name, content in connection.execute(query):
            path = (folder / name).resolve()
            if not path.is_relative_to(folder.resolve()):
                raise HeldonceError(f"The shared object {digest} is damaged. Restore the database.")
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(content)
    return any(folder.iterdir())


def forget(url: str, digest: str) -> None:
    with transaction(url) as connection:
        if sa.inspect(connection).has_table(_pieces.name):
            connection.execute(_pieces.delete().filter_by(digest=digest))
