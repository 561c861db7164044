"""A function as it is deployed: its files and its settings."""

import ast
import os
import re
import symtable
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

import msgspec

from testbed.core.specs import DEFAULT_NETWORK, FunctionSpec
from testbed.errors import BadInputError
from testbed.quantities import Duration, Size

ENTRY = "main.py"
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
DEFAULT_MEMORY = Size.parse("256Mi")
DEFAULT_TIMEOUT = Duration.parse("60s")
NO_NETWORK = "none"
MIN_MEMORY = Size.parse("16Mi")  # the runtime itself takes about half of this
MAX_MEMORY = Size.parse("1Ti")
MAX_TIMEOUT = Duration.parse("24h")
MAX_CODE_SIZE = Size.parse("32Mi")
MAX_FILES = 10_000
NEVER_UPLOADED = {".git", ".venv", ".env", "__pycache__"}


class Package(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    files: dict[str, bytes]
    memory: int = int(DEFAULT_MEMORY)
    timeout_s: float = float(DEFAULT_TIMEOUT)
    network: str = DEFAULT_NETWORK

    def spec(self) -> FunctionSpec:
        revision = sha256(msgspec.msgpack.encode(self, order="sorted")).hexdigest()
        return FunctionSpec(self.name, revision, self.memory, self.timeout_s, self.network)

    def check(self) -> None:
        """Refuse what can be known to fail without running it."""
        check_name("function", self.name)
        if not MIN_MEMORY <= self.memory <= MAX_MEMORY:
            raise BadInputError(f"{self.name} needs memory between {MIN_MEMORY} and {MAX_MEMORY}")
        if not 0 < self.timeout_s <= MAX_TIMEOUT:
            raise BadInputError(f"{self.name} needs a timeout above zero, and at most 24h")
        _check_size(self.name, len(self.files), sum(map(len, self.files.values())))
        for path in self.files:
            if "\0" in path or {"", ".", ".."} & set(path.split("/")):
                raise BadInputError(f"{self.name}: {path!r} is not a path inside the function")
        if ENTRY not in self.files:
            raise BadInputError(f"{self.name} has no {ENTRY}, which a folder needs as its entry")
        _check_entry(self.name, self.files[ENTRY])


def check_name(kind: str, name: str) -> None:
    if not NAME.fullmatch(name):
        raise BadInputError(
            f"{name!r} is not a valid {kind} name: use up to 63 letters, digits, '-', '_' and '.',"
            " starting with a letter or digit"
        )


def read_code(path: Path) -> dict[str, bytes]:
    """The files of a function, given as one Python file or as a folder."""
    files: dict[str, bytes] = {}
    size = 0
    try:
        for name, file in _walk(path) if path.is_dir() else [(ENTRY, path)]:
            size += file.stat().st_size
            _check_size(str(path), len(files) + 1, size)
            files[name] = file.read_bytes()
    except OSError as error:
        raise BadInputError(f"cannot read {error.filename}: {error.strerror}") from None
    return files


def _walk(root: Path) -> Iterator[tuple[str, Path]]:
    for folder, subfolders, names in os.walk(root, followlinks=True):
        subfolders[:] = sorted(set(subfolders) - NEVER_UPLOADED)
        for name in sorted(set(names) - NEVER_UPLOADED):
            if (file := Path(folder, name)).is_file():
                yield file.relative_to(root).as_posix(), file


def _check_size(name: str, files: int, size: int) -> None:
    if files > MAX_FILES or size > MAX_CODE_SIZE:
        raise BadInputError(
            f"{name} is over the limit of {MAX_CODE_SIZE} and {MAX_FILES:,} files; "
            "give the function a folder of its own"
        )


def _check_entry(name: str, source: bytes) -> None:
    try:
        statements = ast.parse(source).body
        names = symtable.symtable(source, ENTRY, "exec").get_identifiers()  # type: ignore[arg-type]
    except SyntaxError as error:
        line = f" on line {error.lineno}" if error.lineno else ""
        raise BadInputError(f"{name} has a syntax error{line}: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise BadInputError(f"{name} is not Python source: {error}") from None
    if "main" not in names and b"import *" not in source:
        raise BadInputError(f"{name} defines no main; add `def main(params):`")
    for statement in statements:
        match statement:
            case (
                ast.AsyncFunctionDef(name="main", decorator_list=[])
                | ast.FunctionDef(
                    name="main",
                    decorator_list=[],
                    args=ast.arguments(posonlyargs=[], args=[], vararg=None),
                )
            ):
                raise BadInputError(f"{name}: line {statement.lineno} must be `def main(params):`")
