"""Reads and writes zip archives in memory. An archive may come from any tool, or be hostile."""

import io
import posixpath
import re
import stat
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from testbed.util.errors import BadInputError

MAX_PATH_CHARS = 1024
MAX_DEPTH = 64
MAX_LISTED = 100_000  # far more than a function may have, since an archive may hold archives
LISTING_SIGNATURE = b"PK\x01\x02"  # begins each entry in an archive's table of contents
ENCRYPTED_FLAG = 0x1
UTF8_FLAG = 0x800
UNIX_MODE_SHIFT = 16
FINDER_FOLDER = "__MACOSX"  # where macOS puts the files' extended attributes
ABSOLUTE_PATH = re.compile(r"/|[A-Za-z]:/")
PROGRAM_SIGNATURES = (b"#!", b"\x7fELF")
BAD_ZIP_ERRORS = (BadZipFile, zlib.error, EOFError, ValueError, OverflowError, NotImplementedError)


class Entry(NamedTuple):
    """A file, a folder or a symbolic link."""

    path: str
    mode: int  # the type and the permissions, as in `os.stat`
    content: bytes = b""  # A link's content is its target.

    @property
    def target(self) -> str:
        """The path that a link leads to, from the top of the archive."""
        written = self.content.decode(errors="replace")
        return posixpath.normpath(posixpath.join(posixpath.dirname(self.path), written))


def read_zip(name: str, archive: bytes, check_size: Callable[[int, int], None]) -> list[Entry]:
    """Return the entries, all of which stay inside the archive's top folder.

    Before anything is unpacked, `check_size` gets the number of files and their total size.
    """
    listed = archive.count(LISTING_SIGNATURE)
    if listed > MAX_LISTED:  # Parsing a table this long would itself take seconds.
        check_size(listed, 0)
    try:
        with ZipFile(io.BytesIO(archive)) as reader:
            # A later entry replaces an earlier one of the same name, as it does under unzip.
            by_path = {_path_of(name, info): info for info in reader.infolist()}
            wanted = {path: info for path, info in by_path.items() if _is_wanted(path)}
            files = [info for info in wanted.values() if not _is_folder(info)]
            check_size(len(files), sum(info.file_size for info in files))
            if sum(info.compress_size for info in files) > len(archive):
                raise BadZipFile("its files overlap, or are cut short")
            return [_read_entry(name, reader, path, info) for path, info in wanted.items()]
    except BadInputError:
        raise
    except BAD_ZIP_ERRORS as error:
        raise BadInputError(
            f"{name} is not a zip archive, or is damaged ({error}); make it again with `zip -r`"
        ) from None


def write_zip(entries: Iterable[Entry]) -> bytes:
    archive = io.BytesIO()
    with ZipFile(archive, "w") as writer:
        for entry in entries:
            info = ZipInfo(f"{entry.path}/" if stat.S_ISDIR(entry.mode) else entry.path)
            info.external_attr = entry.mode << UNIX_MODE_SHIFT
            writer.writestr(info, entry.content, ZIP_DEFLATED)
    return archive.getvalue()


def _path_of(name: str, info: ZipInfo) -> str:
    path = info.filename
    if not info.flag_bits & UTF8_FLAG:
        with suppress(UnicodeError):  # macOS and `zip` write UTF-8, and do not say so.
            path = path.encode("cp437").decode()
    path = path.replace("\\", "/")  # PowerShell writes backslashes.
    _check_stays_inside(f"{name}: {path[:100]!r}", path)
    return posixpath.normpath(path)


def _check_stays_inside(subject: str, path: str) -> None:
    if len(path) > MAX_PATH_CHARS or path.count("/") > MAX_DEPTH:
        raise BadInputError(
            f"{subject} is over a path's limit of {MAX_PATH_CHARS:,} characters "
            f"and {MAX_DEPTH} folders"
        )
    if ABSOLUTE_PATH.match(path) or ".." in path.split("/"):
        raise BadInputError(
            f"{subject} leads out of the archive; run `zip -r` inside the function's folder"
        )


def _is_wanted(path: str) -> bool:
    return path.partition("/")[0] not in (".", FINDER_FOLDER)


def _is_folder(info: ZipInfo) -> bool:
    has_folder_mode = stat.S_ISDIR(info.external_attr >> UNIX_MODE_SHIFT)
    return has_folder_mode or info.filename.endswith(("/", "\\"))


def _read_entry(name: str, reader: ZipFile, path: str, info: ZipInfo) -> Entry:
    if _is_folder(info):
        return Entry(path, stat.S_IFDIR)
    # Python cannot bound what the other methods unpack.
    if info.flag_bits & ENCRYPTED_FLAG or info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise BadInputError(
            f"{name}: {path!r} has a password, or a compression other than Deflate; "
            "make the archive again with `zip -r`"
        )
    with reader.open(info) as file:
        content = file.read(info.file_size + 1)  # The bound holds even if the stated size is false.
    mode = info.external_attr >> UNIX_MODE_SHIFT
    if stat.S_ISLNK(mode):
        link = Entry(path, mode, content)
        _check_stays_inside(f"{name}: the link {path!r}", link.target)
        return link
    if not stat.S_IMODE(mode):  # Windows records no modes.
        mode = 0o755 if content.startswith(PROGRAM_SIGNATURES) else 0o644
    return Entry(path, stat.S_IFREG | stat.S_IMODE(mode), content)
