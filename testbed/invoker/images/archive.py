"""Tar archives for the engine."""

import io
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile
from typing import IO

Contents = Mapping[PurePosixPath, Path | bytes]  # by absolute path in the archive


@contextmanager
def archive_of(contents: Contents) -> Iterator[IO[bytes]]:
    """Anyone may read what it holds, whatever the host's umask: containers run as nobody."""
    folders = {folder for path in contents for folder in path.parents if folder.name}
    with TemporaryFile() as archive:
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for path in sorted(folders | contents.keys()):
                _add(tar, path, contents.get(path))
        archive.seek(0)
        yield archive


def contents_of(folder: Path, place: str) -> dict[PurePosixPath, Path]:
    paths = (path for path in [folder, *folder.rglob("*")] if path.exists())
    return {PurePosixPath(place, path.relative_to(folder)): path for path in paths}


def _add(tar: tarfile.TarFile, path: PurePosixPath, source: Path | bytes | None) -> None:
    entry = tarfile.TarInfo(str(path.relative_to("/")))
    entry.mode = 0o755
    if isinstance(source, bytes):
        entry.size = len(source)
        tar.addfile(entry, io.BytesIO(source))
    elif source is None or source.is_dir():
        entry.type = tarfile.DIRTYPE
        tar.addfile(entry)
    else:
        # Compiled modules are valid only while their sources keep their times.
        entry.size, entry.mtime = source.stat().st_size, int(source.stat().st_mtime)
        with source.open("rb") as file:
            tar.addfile(entry, file)
