"""Sends large code to an invoker in pieces, so that warm calls need not wait behind it."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from testbed.api.link import messages
from testbed.scheduling.core import commands

PIECE_BYTES = 2**19
PIECE_INTERVAL_S = 0.001  # The invoker reads faster than this, so the link stays nearly empty.
# These may overtake code, unless an earlier message about their container is waiting.
URGENT = (
    messages.Invoke,
    messages.ForgetCall,
    messages.Tunnel,
    commands.Pause,
    commands.Resume,
    messages.Ping,
)


class Outbox:
    """Holds the messages that wait behind large code. All but the urgent keep their order."""

    def __init__(self, write: Callable[[Struct], None]) -> None:
        self.is_link_full = False
        self._write = write
        self._waiting = deque[Iterator[Struct]]()  # for each message, the parts not yet written
        self._waiting_by_container = Counter[str | None]()

    def send(self, message: Struct) -> None:
        if self._waiting:
            if self._may_overtake(message):
                self._write(message)
            else:
                self._enqueue(message)
        elif _has_large_code(message):
            self._enqueue(message)
            self._write_next_piece()
        else:
            self._write(message)

    def clear(self) -> None:
        self._waiting.clear()
        self._waiting_by_container.clear()

    def _may_overtake(self, message: Struct) -> bool:
        container = _container_of(message)
        is_blocked = container is not None and container in self._waiting_by_container
        return isinstance(message, URGENT) and not is_blocked

    def _enqueue(self, message: Struct) -> None:
        self._waiting.append(self._parts_of(message))
        self._waiting_by_container[_container_of(message)] += 1

    def _parts_of(self, message: Struct) -> Iterator[Struct]:
        if _has_large_code(message):
            assert isinstance(message, messages.WithCode)
            yield from _pieces_of(message.package.files)
            message = replace(message, package=replace(message.package, files={}))
        yield message
        # Subtracting a Counter also removes a key whose count reaches zero.
        self._waiting_by_container -= Counter([_container_of(message)])

    def _write_next_piece(self) -> None:
        while self._waiting and not self.is_link_full:
            part = next(self._waiting[0], None)
            if part is None:
                self._waiting.popleft()
                continue
            self._write(part)
            if isinstance(part, messages.CodePiece):
                break
        if self._waiting:
            asyncio.get_running_loop().call_later(PIECE_INTERVAL_S, self._write_next_piece)


def _container_of(message: Struct) -> str | None:
    return getattr(message, "container", None)


def _has_large_code(message: Struct) -> bool:
    return isinstance(message, messages.WithCode) and message.package.code_bytes > PIECE_BYTES


def _pieces_of(files: dict[str, bytes]) -> Iterator[messages.CodePiece]:
    parts = {}
    size = 0
    for path, content in files.items():
        for start in range(0, len(content) or 1, PIECE_BYTES):
            parts[path] = content[start : start + PIECE_BYTES]
            size += len(parts[path])
            if size >= PIECE_BYTES:
                yield messages.CodePiece(parts)
                parts = {}
                size = 0
    if parts:
        yield messages.CodePiece(parts)
