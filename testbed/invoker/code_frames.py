"""The frames that deliver a function's folder and variables, to a runtime or to the relay."""

from collections.abc import Iterator, Mapping
from struct import Struct

from testbed.api.link.frames import HEADER, frame
from testbed.functions.code import DEFAULT_MODE, Code

FILE = ord("F")  # a path, a zero byte, the file's mode in two bytes, and its content
FOLDER = ord("D")  # a path and a zero byte
LINK = ord("S")  # a path, a zero byte, and the symbolic link's target
VARIABLE = ord("V")  # a name, a zero byte, and the value

FILE_MODE = Struct(">H")
MAX_COPIED_BYTES = 2**16


def code_frames(code: Code, variables: Mapping[str, str]) -> Iterator[bytes]:
    """Yield what to write. A large file is not joined, since copying it would hold up calls."""
    frames = []
    for path, content in code.files.items():
        prefix = path.encode() + b"\0" + FILE_MODE.pack(code.layout.modes.get(path, DEFAULT_MODE))
        frames.append(HEADER.pack(FILE, len(prefix) + len(content)) + prefix)
        if len(content) < MAX_COPIED_BYTES:
            frames.append(content)
        else:
            yield b"".join(frames)
            yield content
            frames = []
    for path in code.layout.empty_folders:
        frames.append(_named_frame(FOLDER, path, b""))
    for path, target in code.layout.relative_links().items():
        frames.append(_named_frame(LINK, path, target.encode()))
    for name, value in variables.items():
        frames.append(_named_frame(VARIABLE, name, value.encode()))
    if frames:
        yield b"".join(frames)


def join_words(words: list[str]) -> bytes:
    """Encode a command as the relay reads it."""
    return b"".join(word.encode() + b"\0" for word in words)


def _named_frame(kind: int, name: str, content: bytes) -> bytes:
    return frame(kind, name.encode() + b"\0" + content)
