"""Tables of documents in one SQLite file, whose changes are staged and then committed together."""

import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from testbed.scheduler.responses import RefusedError
from testbed.scheduling.core.outcomes import ErrorKind
from testbed.util.errors import UnavailableError
from testbed.util.quantities import decode_quantity

FORMAT = 1  # SQLite's `user_version`. It covers the names of the tables, and their documents.
LOCK_TIMEOUT_S = 5.0
MAX_IDLE_WAL_BYTES = 2**23
CREATE = "CREATE TABLE documents (kind TEXT, key TEXT, document BLOB, PRIMARY KEY (kind, key))"
UPSERT = (
    "INSERT INTO documents VALUES (?, ?, ?) "
    "ON CONFLICT (kind, key) DO UPDATE SET document = excluded.document"
)
DELETE = "DELETE FROM documents WHERE kind = ? AND key = ?"
SELECT = "SELECT key, document FROM documents WHERE kind = ? ORDER BY rowid"

T = TypeVar("T")

logger = logging.getLogger(__name__)
encode = msgspec.msgpack.Encoder(enc_hook=str).encode


class Database:
    """Holds one file open and locked. With no path, the tables are in memory.

    A commit survives the death of this process. It does not wait for the disk, which would hold up
    every call, so a power cut may undo the last commits. With `may_be_damaged`, SQLite never waits
    for the disk, and a power cut may leave the file unreadable.
    """

    def __init__(self, path: Path | None, may_be_damaged: bool = False) -> None:
        self._path = path
        self._staged: dict[tuple[str, str], bytes | None] = {}  # None stands for a deletion
        self._after_commit: list[Callable[[], None]] = []
        self.is_failing = False  # The latest commit failed.
        with self._reading():
            self._connection = sqlite3.connect(path or ":memory:", timeout=LOCK_TIMEOUT_S)
            self._connection.executescript(f"""
                PRAGMA locking_mode = EXCLUSIVE;
                PRAGMA synchronous = OFF;
                PRAGMA journal_mode = WAL;
                PRAGMA journal_size_limit = {MAX_IDLE_WAL_BYTES};
                PRAGMA synchronous = {"OFF" if may_be_damaged else "NORMAL"};
            """)
            self._create_or_check_format()

    def table(self, kind: str, model: type[T]) -> "Table[T]":
        return Table(self, kind, model)

    def after_commit(self, action: Callable[[], None]) -> None:
        """Act once everything that is staged now has been committed."""
        self._after_commit.append(action)

    def commit(self) -> None:
        """Write the staged changes, or raise `RefusedError` and leave them all staged."""
        try:
            with self._connection:
                for (kind, key), document in self._staged.items():
                    if document is None:
                        self._connection.execute(DELETE, (kind, key))
                    else:
                        self._connection.execute(UPSERT, (kind, key, document))
        except sqlite3.Error as error:
            message = f"cannot write {self._path}: {error}"
            if not self.is_failing:
                logger.warning("%s", message)
            self.is_failing = True
            raise RefusedError(ErrorKind.STORAGE_FAILED, message) from None
        self.is_failing = False
        self._staged.clear()
        actions = self._after_commit
        self._after_commit = []
        for action in actions:
            action()

    def try_to_commit(self) -> None:
        """For changes that cannot be refused. If the disk is full, a later commit writes them."""
        with suppress(RefusedError):
            self.commit()

    def close(self) -> None:
        self._connection.close()

    def stage(self, kind: str, key: str, document: bytes | None) -> None:
        self._staged[kind, key] = document

    def read(self, kind: str, model: type[T]) -> dict[str, T]:
        decode = msgspec.msgpack.Decoder(model, dec_hook=decode_quantity).decode
        with self._reading():
            rows = self._connection.execute(SELECT, (kind,))
            return {key: decode(document) for key, document in rows}

    def _create_or_check_format(self) -> None:
        [version] = self._connection.execute("PRAGMA user_version").fetchone()
        if version == 0:
            self._connection.executescript(
                f"BEGIN; {CREATE}; PRAGMA user_version = {FORMAT}; COMMIT;"
            )
        elif version != FORMAT:
            raise UnavailableError(
                f"{self._path} has format {version}, and this release reads format {FORMAT}; "
                "use the release that wrote it, or delete its folder"
            )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise UnavailableError(
                f"cannot use {self._path}: {error}; if it is damaged, delete its folder, which "
                "drops the async calls, cordons, labels and taints, and keeps the functions"
            ) from None


class Table(Generic[T]):
    """Documents of one kind, by key. A change takes effect at the database's next commit."""

    def __init__(self, database: Database, kind: str, model: type[T]) -> None:
        self._database = database
        self._kind = kind
        self._model = model

    def load(self) -> dict[str, T]:
        """Return the committed documents, in the order that each key was first written."""
        return self._database.read(self._kind, self._model)

    def put(self, key: str, document: T) -> None:
        self._database.stage(self._kind, key, encode(document))

    def delete(self, key: str) -> None:
        self._database.stage(self._kind, key, None)
