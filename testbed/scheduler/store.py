"""Keeps deployed functions on disk, so that they outlive the scheduler."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Generic, Literal, TypeVar
from zlib import crc32

import msgspec

from testbed.functions.package import Package
from testbed.util.files import TEMPORARY_PREFIX, write_atomically

logger = logging.getLogger(__name__)


T = TypeVar("T")


class DocumentFolder(Generic[T]):
    """Holds a folder with one JSON file for each name. The first `save` makes the folder."""

    def __init__(self, folder: Path, model: type[T], is_durable: bool = True) -> None:
        self._folder = folder
        self._model = model
        self._is_durable = is_durable
        # A scheduler that was killed may have left a write unfinished.
        for leftover in folder.glob(f"{TEMPORARY_PREFIX}*"):
            shutil.rmtree(leftover, ignore_errors=True)

    def load(self) -> Iterator[T]:
        for path in sorted(self._folder.glob("*.json")):
            try:
                yield msgspec.json.decode(path.read_bytes(), type=self._model)
            except (OSError, msgspec.DecodeError) as error:
                logger.warning("%s is kept, but cannot be loaded: %s", path, error)

    def save(self, name: str, document: T) -> None:
        self._folder.mkdir(exist_ok=True)
        write_atomically(self._path(name), msgspec.json.encode(document), durable=self._is_durable)

    def adopt(self, name: str, draft: Path) -> None:
        """Rename a draft into place. It must be on the same file system."""
        with _freed_in_background(self._path(name)):
            draft.replace(self._path(name))

    def delete(self, name: str) -> None:
        with _freed_in_background(self._path(name)):
            self._path(name).unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        # The checksum keeps `Resize` and `resize` apart on a case-insensitive file system.
        return self._folder / f"{name}-{crc32(name.encode()):08x}.json"


@contextmanager
def _freed_in_background(path: Path) -> Iterator[None]:
    """Keep the file open while it is replaced or deleted, and then close it in a thread.

    The last close frees the file's blocks, which is slow for a large file.
    """
    with ExitStack() as open_files:
        with suppress(OSError):
            open_files.enter_context(path.open("rb"))
        yield
        Thread(target=open_files.pop_all().close).start()


class StoredFunction(msgspec.Struct):
    format: Literal[1]
    package: Package


class FunctionStore:
    def __init__(self, folder: Path, is_durable: bool = True) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = folder
        self._is_durable = is_durable
        self._documents = DocumentFolder(folder, StoredFunction, is_durable)

    def load(self) -> Iterator[Package]:
        return (stored.package for stored in self._documents.load())

    def save(self, package: Package) -> None:
        self._documents.save(package.name, StoredFunction(format=1, package=package))

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Give a path for `write_draft`. What has not been adopted is removed afterwards."""
        self._folder.mkdir(exist_ok=True)
        with TemporaryDirectory(
            dir=self._folder, prefix=TEMPORARY_PREFIX, ignore_cleanup_errors=True
        ) as folder:
            yield Path(folder, "draft")

    def write_draft(self, draft: Path, package: Package) -> None:
        """This is the slow part of `save`. It changes nothing, and can run in any process."""
        document = msgspec.json.encode(StoredFunction(format=1, package=package))
        write_atomically(draft, document, durable=self._is_durable)

    def adopt(self, name: str, draft: Path) -> None:
        self._documents.adopt(name, draft)

    def delete(self, name: str) -> None:
        self._documents.delete(name)
