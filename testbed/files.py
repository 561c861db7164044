"""Reading the user's files, and writing our own."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.errors import BadInputError
from testbed.quantities import Size


def read_bytes(path: Path, limit: Size) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise BadInputError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > limit:
        raise BadInputError(f"{path} is over the limit of {limit}")
    return content


def read_text(path: Path, limit: Size) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise not_utf8(path, error) from None


def not_utf8(path: Path, error: UnicodeDecodeError, lines_before: int = 0) -> BadInputError:
    line = lines_before + error.object.count(b"\n", 0, error.start) + 1
    return BadInputError(f"{path}:{line}: this is not UTF-8 text; save it as UTF-8")


def check_writable(path: Path) -> None:
    """For a file that is written after long work, which a late refusal would waste."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInputError(f"cannot write {path}: {error.strerror}") from None
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        cause = "it is a folder" if path.is_dir() else "permission denied"
        raise BadInputError(f"cannot write {path}: {cause}")


def write_atomically(path: Path, content: bytes, mode: int = 0o600) -> None:
    """A reader, or a crash, finds the old file or the new one, never a part."""
    with TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
        draft = Path(folder, path.name)
        draft.touch(mode)
        draft.write_bytes(content)
        draft.replace(path)
