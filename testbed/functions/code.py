"""A function's folder as data: its files, their modes, its links and its empty folders."""

import os
import posixpath
import stat
from bisect import bisect_left
from collections.abc import Collection, Iterator
from functools import cached_property, partial
from itertools import islice
from operator import attrgetter
from pathlib import Path, PurePosixPath
from zipfile import is_zipfile

import msgspec

from testbed.functions.entry import entry_for_file
from testbed.functions.zips import Entry, read_zip, write_zip
from testbed.util.errors import BadInputError
from testbed.util.files import read_bytes, unreadable_error
from testbed.util.quantities import Size

MAX_CODE_SIZE = Size.parse("32Mi")
MAX_ZIP_SIZE = Size.parse("40Mi")  # An archive's headers add to the size of its code.
MAX_FILES = 10_000
NEVER_UPLOADED = {".git", ".venv", ".env", "__pycache__", ".DS_Store"}
VENV_MARKER = "pyvenv.cfg"  # A folder with this file is a virtual environment, and is left out too.
DEFAULT_MODE = 0o644
PERMISSION_BITS = 0o777
ROOT = "."


class Layout(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a folder holds besides the content of its files. Paths are relative to the folder."""

    modes: dict[str, int] = {}  # of the files that do not have DEFAULT_MODE
    links: dict[str, str] = {}  # the path that each symbolic link leads to
    empty_folders: list[str] = []

    def relative_links(self) -> dict[str, str]:
        """Return each link's target as it is written in the link."""
        return {
            path: posixpath.relpath(f"/{target}", posixpath.dirname(f"/{path}"))
            for path, target in self.links.items()
        }

    def apply(self, folder: Path) -> None:
        """Complete a folder to which the files have been written."""
        for path, mode in self.modes.items():
            (folder / path).chmod(mode)
        for path in self.empty_folders:
            (folder / path).mkdir(parents=True, exist_ok=True)
        for path, target in self.relative_links().items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).symlink_to(target)


class Code(msgspec.Struct, frozen=True, dict=True):
    files: dict[str, bytes]  # by path, relative to the function's folder
    layout: Layout = Layout()

    @cached_property
    def reachable_files(self) -> dict[str, bytes]:
        """The files, also under the names that one link gives them."""
        return self.files | dict(islice(self._linked_files(), MAX_FILES))

    def _linked_files(self) -> Iterator[tuple[str, bytes]]:
        paths = sorted(self.files)
        for link, target in self.layout.links.items():
            if target in self.files:
                yield link, self.files[target]
            first = bisect_left(paths, f"{target}/")
            end = bisect_left(paths, f"{target}0")  # "0" sorts just after "/".
            for path in paths[first:end]:
                yield link + path.removeprefix(target), self.files[path]

    def check(self, name: str) -> None:
        """Make sure that writing this code out stays within the limits and inside its folder."""
        layout = self.layout
        paths = [*self.files, *layout.links, *layout.empty_folders]
        _check_size(name, len(paths), sum(len(content) for content in self.files.values()))
        targets = [target for target in layout.links.values() if target != ROOT]
        for path in (*paths, *targets):
            if "\0" in path or any(part in ("", ".", "..") for part in path.split("/")):
                raise BadInputError(f"{name}: {path!r} is not a path inside the function")
        taken = {folder for path in paths for folder in _folders_above(path)}
        for path in paths:
            if path in taken:
                raise BadInputError(f"{name}: {path!r} is more than one of file, link and folder")
            taken.add(path)
        for path, mode in layout.modes.items():
            if path not in self.files or mode & ~PERMISSION_BITS:
                raise BadInputError(f"{name}: {mode:o} is not the mode of a file {path!r}")


def read_code(path: Path, excluded: Collection[Path] = (), keep_name: bool = False) -> Code:
    """Read a function's folder, a zip archive of that folder's contents, or a single file.

    The file becomes its runtime's entry file, unless a handler or a command needs its name kept.
    """
    try:
        if path.is_dir():
            return _FolderReader(path, excluded).read()
        # A command may run an archive as it is, as `java -jar` does.
        if path.suffix.lower() == ".zip" or (is_zipfile(path) and not keep_name):
            return unzip_code(str(path), read_bytes(path, MAX_ZIP_SIZE))
        _check_size(str(path), 1, path.stat().st_size)
        content = path.read_bytes()
        if keep_name:
            mode = _uploaded_mode(path.stat().st_mode)
            modes = {} if mode == DEFAULT_MODE else {path.name: mode}
            return Code({path.name: content}, Layout(modes))
    except OSError as error:
        raise unreadable_error(Path(error.filename or path), error) from None
    return Code({entry_for_file(path, content): content})


def unzip_code(name: str, archive: bytes) -> Code:
    """Read a zip archive, which messages call `name`. This can take a second."""
    entries = read_zip(name, archive, partial(_check_size, name))
    parents = {folder for entry in entries for folder in _folders_above(entry.path)}
    files = {}
    layout = Layout()
    for entry in entries:
        if stat.S_ISLNK(entry.mode):
            layout.links[entry.path] = entry.target
        elif stat.S_ISREG(entry.mode):
            files[entry.path] = entry.content
            if _uploaded_mode(entry.mode) != DEFAULT_MODE:
                layout.modes[entry.path] = _uploaded_mode(entry.mode)
        elif entry.path not in parents:
            layout.empty_folders.append(entry.path)
    if not files:
        raise BadInputError(f"{name} holds no files")
    code = Code(files, layout)
    code.check(name)
    return code


def zip_code(code: Code) -> bytes:
    layout = code.layout
    entries = [Entry(path, stat.S_IFDIR | 0o755) for path in layout.empty_folders]
    for path, content in code.files.items():
        entries.append(Entry(path, stat.S_IFREG | layout.modes.get(path, DEFAULT_MODE), content))
    for path, target in layout.relative_links().items():
        entries.append(Entry(path, stat.S_IFLNK | PERMISSION_BITS, target.encode()))
    return write_zip(entries)


def missing_from_zip_error(code: Code, wanted: str) -> BadInputError:
    """The usual cause is a zip of the function's folder, and not of that folder's contents."""
    message = f"the zip has no {wanted}"
    top_folders = {path.partition("/")[0] for path in code.files}
    if len(top_folders) == 1 and top_folders.isdisjoint(code.files):
        folder = top_folders.pop()
        message += f", but only the folder {folder}; run `zip -r ../function.zip .` in that folder"
    return BadInputError(message)


class _FolderReader:
    """Holds what has been read so far.

    A link to something that is uploaded anyway stays a link, since Node.js looks for a module's
    dependencies beside its real path. Any other link is replaced by what it leads to.
    """

    def __init__(self, root: Path, excluded: Collection[Path]) -> None:
        self._root = root
        self._excluded = [path.stat() for path in excluded if path.exists()]
        self._files: dict[str, bytes] = {}
        self._layout = Layout()
        self._total_bytes = 0
        self._uploaded_trees = {root.resolve(): PurePosixPath()}  # by their real paths

    def read(self) -> Code:
        self._read_folder(self._root, PurePosixPath())
        return Code(self._files, self._layout)

    def _read_folder(self, folder: Path, name: PurePosixPath) -> None:
        count_before = self._count()
        prefix = f"{name}/" if name.parts else ""
        for entry in sorted(os.scandir(folder), key=attrgetter("name")):
            # Most entries are plain files, and pathlib would take most of the time to read them.
            if entry.is_file(follow_symlinks=False):
                if entry.name not in NEVER_UPLOADED and not self._is_excluded(entry.stat()):
                    _check_name_is_text(entry.name, entry.path)
                    self._read_file(entry.path, prefix + entry.name, entry.stat())
            elif (path := Path(entry)).exists() and not self._is_left_out(path):
                _check_name_is_text(entry.name, entry.path)
                self._read_entry(path, name / path.name)
        if name.parts and self._count() == count_before:
            self._layout.empty_folders.append(str(name))

    def _read_entry(self, path: Path, name: PurePosixPath) -> None:
        uploaded_as = self._uploaded_name(path) if path.is_symlink() or path.is_dir() else name
        if uploaded_as is not None and uploaded_as != name:
            self._layout.links[str(name)] = str(uploaded_as)
        elif path.is_dir():
            if uploaded_as is None:
                self._uploaded_trees[path.resolve()] = name
            self._read_folder(path, name)
        elif path.is_file():
            self._read_file(str(path), str(name), path.stat())
        _check_size(str(self._root), self._count(), self._total_bytes)

    def _read_file(self, path: str, name: str, status: os.stat_result) -> None:
        self._total_bytes += status.st_size
        _check_size(str(self._root), self._count() + 1, self._total_bytes)
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            self._files[name] = file.read()
        mode = _uploaded_mode(status.st_mode)
        if mode != DEFAULT_MODE:
            self._layout.modes[name] = mode

    def _uploaded_name(self, path: Path) -> PurePosixPath | None:
        """Return the name under which a path's real file or folder is uploaded, if it is."""
        real_path = path.resolve()
        for ancestor in (real_path, *real_path.parents):
            if ancestor in self._uploaded_trees:
                return self._uploaded_trees[ancestor] / real_path.relative_to(ancestor).as_posix()
            if self._is_left_out(ancestor):
                break
        return None

    def _is_left_out(self, path: Path) -> bool:
        if path.name in NEVER_UPLOADED or (path / VENV_MARKER).exists():
            return True
        return bool(self._excluded) and self._is_excluded(path.stat())

    def _is_excluded(self, status: os.stat_result) -> bool:
        return any(os.path.samestat(status, other) for other in self._excluded)

    def _count(self) -> int:
        return len(self._files) + len(self._layout.links) + len(self._layout.empty_folders)


def _check_name_is_text(name: str, path: str) -> None:
    if os.fsencode(name) != name.encode(errors="ignore"):
        raise BadInputError(f"the name of {os.fsencode(path)!r} is not UTF-8; rename it")


def _uploaded_mode(mode: int) -> int:
    return mode & PERMISSION_BITS | stat.S_IRUSR


def _folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _check_size(name: str, file_count: int, total_bytes: int) -> None:
    if file_count > MAX_FILES or total_bytes > MAX_CODE_SIZE:
        raise BadInputError(
            f"{name} is over the limit of {MAX_CODE_SIZE} and {MAX_FILES:,} files; give the "
            "function a folder of its own, and put large files in an image (--image)"
        )
