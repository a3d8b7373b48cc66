"""The store's folder: files named by their content, and a cache of finished work."""

import hashlib
import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle
from filelock import FileLock

from heldonce.adapters.storage import pickles
from heldonce.errors import HeldonceError, ProtocolError
from heldonce.waiting import tell

FOLDER = ".heldonce"
FORMAT = 3
# From each older format to the next. One that a crash interrupts is run again. The files of each
# format are still read as they are, and `study/serve/upgrade.py` fills the ledger's new tables.
MIGRATIONS: dict[int, Callable[["Store"], None]] = {
    1: lambda store: None,
    2: lambda store: store.make_private(),
}


@dataclass(frozen=True)
class Store:
    """A reference is `DIGEST/NAME`. It holds no path, so the store can be moved."""

    root: Path
    # The URL of the team's database. It may hold a password, so it is never shown.
    shared: str | None = field(default=None, repr=False)

    @classmethod
    def near(cls, folder: Path) -> "Store":
        shared = os.environ.get("HELDONCE_LEDGER_URL", "").strip() or None
        if home := os.environ.get("HELDONCE_HOME"):
            return cls(Path(home).expanduser().absolute(), shared).checked()
        folder = folder.resolve()
        for root in filter(Path.is_dir, (each / FOLDER for each in (folder, *folder.parents))):
            # A store holds pickles, so opening one runs its owner's code.
            if root.stat().st_uid == os.getuid():
                return cls(root, shared).checked()
            said = f"The store {root} belongs to another user. To use it, set HELDONCE_HOME to it."
            if root.parent == folder:
                raise ProtocolError(f"{said} For one of your own, set it to another folder.")
            tell(f"{said} It is passed over, with its looks.")
        return cls(folder / FOLDER, shared)

    @property
    def exists(self) -> bool:
        return (self.root / "format").is_file()

    def checked(self) -> "Store":
        """Brings an older store up to date, a format at a time, and refuses a later one."""
        while self.exists and (found := self._format()) < FORMAT:
            with self.lock("format"):
                if self._format() == found:
                    MIGRATIONS[found](self)
                    self.write(self.root / "format", f"{found + 1}\n".encode())
        return self

    def _format(self) -> int:
        found = (self.root / "format").read_text().strip()
        if not found.isdigit() or not 1 <= int(found) <= FORMAT:
            raise HeldonceError(
                f"The store {self.root} has format {found[:20]}, and this heldonce reads up to "
                f"format {FORMAT}. Upgrade heldonce; the store was not changed."
            )
        return int(found)

    def create(self) -> "Store":
        if not self.exists:
            self.make_private()
            # The store holds a copy of the data, which must not be committed by accident.
            self.write(self.root / ".gitignore", b"*\n")
            self.write(self.root / "format", f"{FORMAT}\n".encode())
        return self

    @property
    def id(self) -> str:
        """Tells this store from others that use the same ledger."""
        if not (path := self.root / "id").exists():
            with self.create().lock("id"):
                if not path.exists():
                    self.write(path, uuid.uuid4().hex.encode())
        return path.read_text()

    def folder(self, name: str) -> Path:
        if not (self.root / name).is_dir():
            self.root.mkdir(0o700, parents=True, exist_ok=True)
            (self.root / name).mkdir(0o777 if self._is_shared() else 0o700, exist_ok=True)
        return self.root / name

    def _is_shared(self) -> bool:
        """A folder that hands its group on to new files was set up for a team."""
        mode = self.root.stat().st_mode
        return bool(mode & stat.S_ISGID and mode & stat.S_IWGRP)

    def make_private(self) -> None:
        """Close the folder to others, unless it is a team's or has other uses than the store."""
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        is_own = self.root.stat().st_uid == os.getuid() and not self._is_shared()
        others = {each.name for each in self.root.iterdir()} - {"scratch", "locks"}
        if is_own and (self.exists or self.root.name == FOLDER or not others):
            self.root.chmod(0o700)

    def lock(self, name: str) -> FileLock:
        return FileLock(self.folder("locks") / f"{name}.lock")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder on the store's disk, from which a rename is atomic."""
        with tempfile.TemporaryDirectory(dir=self.folder("scratch")) as folder:
            yield Path(folder)

    def write(self, path: Path, content: bytes) -> None:
        with self.scratch() as folder:
            (folder / "file").write_bytes(content)
            _flush(folder)
            (folder / "file").replace(path)

    def put(self, name: str, write: Callable[[Path], object]) -> str:
        """Keeps the file or folder that `write` makes at the path it is given."""
        with self.scratch() as scratch:
            folder = scratch / "object"
            folder.mkdir()
            write(folder / name)
            digest = self._keep(folder)
        if self.shared:
            from heldonce.adapters.storage.shared_objects import upload  # imports SQLAlchemy

            kept = self.root / "objects" / digest
            upload(self.shared, digest, kept, files_in(kept))
        return f"{digest}/{name}"

    def _keep(self, folder: Path) -> str:
        _flush(folder)
        digest = _digest(folder)
        target = self.folder("objects") / digest
        with self.lock("objects"):
            if target.exists() and _digest(target) != digest:
                shutil.rmtree(target)
            if not target.exists():
                folder.rename(target)
        return digest

    def put_text(self, name: str, text: str) -> str:
        return self.put(name, lambda path: path.write_text(text, encoding="utf-8"))

    def path(self, reference: str) -> Path:
        """Fetches what another machine stored."""
        path = self.root / "objects" / reference
        if self.shared and not path.parent.exists():
            from heldonce.adapters.storage.shared_objects import download

            with self.create().scratch() as scratch:
                (scratch / "object").mkdir()
                if download(self.shared, path.parent.name, scratch / "object"):
                    self._keep(scratch / "object")
        return path

    def fault(self, reference: str) -> str | None:
        path = self.path(reference)
        if not path.exists():
            return "missing"
        return None if _digest(path.parent) == path.parent.name else "changed"

    def verified(self, reference: str) -> Path:
        if fault := self.fault(reference):
            raise HeldonceError(
                f"The stored {self.path(reference)} is {fault}, so it was not opened. Restore it "
                "from a backup of the store."
            )
        return self.path(reference)

    def recall(self, key: str) -> Any:
        """None unless the work was finished and is intact."""
        try:
            content = (self.root / "cache" / key).read_bytes()
        except FileNotFoundError:
            return None
        intact = hashlib.sha256(content[32:]).digest() == content[:32]
        try:
            return pickles.loads(content[32:]) if intact else None
        except (ImportError, AttributeError):
            return None  # it names a class that has moved since

    def remember(self, key: str, value: Any) -> None:
        content = cloudpickle.dumps(value)
        self.write(self.folder("cache") / key, hashlib.sha256(content).digest() + content)


def files_in(folder: Path) -> list[Path]:
    # Loading a model compiles the user's modules inside its folder.
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path for path in files if "__pycache__" not in path.relative_to(folder).parts)


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in files_in(folder):
        with path.open("rb") as file:
            digest.update(path.relative_to(folder).as_posix().encode() + b"\0")
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _flush(folder: Path) -> None:
    for path in files_in(folder):
        with path.open("rb") as file:
            os.fsync(file.fileno())
