"""The relay's frames, which docs/contributing.md specifies, and the connections that they carry."""

from collections.abc import Callable, Mapping
from itertools import count
from struct import Struct
from typing import Protocol

from testbed.api.link.frames import ProtocolError, frame
from testbed.functions.code import Code
from testbed.invoker.code_frames import code_frames, join_words

# To the relay, after those of `code_frames`. Every payload begins with NUMBER.
FIND_PORT = ord("P")  # the port that the program wants, or zero for any
LISTEN = ord("N")
START = ord("L")  # the command's words, each followed by a zero byte
PROBE = ord("W")  # the port to try until the program listens, as a TCP startup probe does
LIST_SOCKETS = ord("Q")
CONNECT = ord("C")  # a new connection's number, and its first bytes
TERMINATE = ord("T")

# From the relay. Every payload begins with NUMBER.
HELLO = ord("H")
PORT = ord("P")  # answers FIND_PORT and LISTEN
READY = ord("R")  # answers PROBE
SOCKETS = ord("Q")  # the kernel's tables of TCP sockets
ACCEPTED = ord("A")  # a new connection's number, and the port that it came to, in digits
FAILED = ord("I")  # why the program cannot start
REFUSED = ord("U")  # the number of a connection that the program refused
EXITED = ord("E")  # The program has exited, and the relay is about to.

# Both ways
DATA = ord("B")  # a connection's number, and bytes
CLOSE = ord("Z")  # a connection's number

NUMBER = Struct(">Q")
MAX_PAYLOAD_BYTES = NUMBER.size + 2**16
IMAGE_ENTRY_POINT = ""  # as a command's first word
MAX_CONNECTIONS = 2000  # Each holds memory here, and the program may open any number.


class ConnectionHandler(Protocol):
    def data_received(self, data: bytes) -> None: ...

    def connection_lost(self, was_refused: bool) -> None:
        """The program has closed the connection. This is not called after `RelayLink.close`."""


class RelayLink:
    """Holds the handler of each open connection, by the connection's number."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self.has_program_exited = False
        self._write = write
        self._handlers: dict[int, ConnectionHandler] = {}
        self._odd_numbers = count(1, 2)  # The relay gives even ones to those that it accepts.

    def send(self, kind: int, number: int = 0, body: bytes = b"") -> None:
        self._write(frame(kind, NUMBER.pack(number) + body))

    def install(self, code: Code) -> None:
        for data in code_frames(code, {}):
            self._write(data)

    def start(self, command: list[str], variables: Mapping[str, str]) -> None:
        for data in code_frames(Code({}), variables):
            self._write(data)
        self.send(START, body=join_words(command))

    def connect(self, handler: ConnectionHandler, first_bytes: bytes) -> int:
        """Open a connection to the program's server, and return its number."""
        number = next(self._odd_numbers)
        self._handlers[number] = handler
        self.send(CONNECT, number, first_bytes)
        return number

    def accept(self, number: int, handler: ConnectionHandler) -> None:
        if len(self._handlers) >= MAX_CONNECTIONS:
            raise ProtocolError(f"it has over {MAX_CONNECTIONS:,} connections open")
        self._handlers[number] = handler

    def close(self, number: int) -> None:
        if self._handlers.pop(number, None):
            self.send(CLOSE, number)

    def data_received(self, number: int, data: bytes) -> None:
        if number in self._handlers:  # It may have been closed here meanwhile.
            self._handlers[number].data_received(data)

    def connection_lost(self, number: int, was_refused: bool) -> None:
        if number in self._handlers:
            self._handlers.pop(number).connection_lost(was_refused)
