"""Starts a function's own program in its container, and carries its connections: `relay.py DIR`.

The relay copies bytes between loopback sockets and frames on its standard streams, and knows
nothing of HTTP. docs/contributing.md describes the frames. It exits as the program does.

Every cold start pays for every import here, so it uses the C modules behind `socket` and `signal`.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import errno
import os
import select
import sys

TYPE_CHECKING = False  # This avoids importing `typing`.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

# From the invoker
FILE = ord("F")
FOLDER = ord("D")
LINK = ord("S")
VARIABLE = ord("V")
FIND_PORT = ord("P")
LISTEN = ord("N")
START = ord("L")
PROBE = ord("W")
LIST_SOCKETS = ord("Q")
CONNECT = ord("C")
TERMINATE = ord("T")

# To the invoker
HELLO = ord("H")
PORT = ord("P")
READY = ord("R")
SOCKETS = ord("Q")
ACCEPTED = ord("A")
FAILED = ord("I")
REFUSED = ord("U")
EXITED = ord("E")

# Both ways
DATA = ord("B")
CLOSE = ord("Z")

LENGTH_BYTES = 4
HEADER_BYTES = 1 + LENGTH_BYTES
NUMBER_BYTES = 8
MODE_BYTES = 2
READ_BYTES = 2**16
PROBE_INTERVAL_MS = 2
PROBE_TIMEOUT_S = 0.05
SIGNAL_EXIT_OFFSET = 128
OWN_PROCESS_GROUP = 0

STDIN = 0
STDOUT = 1
STDERR = 2

LOOPBACK = "127.0.0.1"
LOOPBACKS = ((_socket.AF_INET, LOOPBACK), (_socket.AF_INET6, "::1"))
SOCKET_TABLES = ("/proc/net/tcp", "/proc/net/tcp6")
# The function's own variables, and its image's, win over these.
DEFAULT_VARIABLES = {
    "PYTHONUNBUFFERED": "1",  # Otherwise a Python program's prints would reach the log late.
    "GUNICORN_CMD_ARGS": "--timeout 0",  # gunicorn would kill a worker that has been paused.
}
OWN_FOLDER = os.path.dirname(__file__)


class Connection:
    """One socket to the program, and the bytes that the program has not yet taken."""

    def __init__(self, number: int, socket: _socket.socket) -> None:
        self.number = number
        self.socket = socket
        self.unsent = bytearray()
        self.closes_when_sent = False


class Relay:
    """Holds the program's process, and its connections by number.

    The invoker gives odd numbers to the connections that it opens, and the relay even ones to those
    that it accepts.
    """

    def __init__(self, code_dir: str) -> None:
        self._code_dir = code_dir
        self._input = os.dup(STDIN)
        self._output = os.dup(STDOUT)
        # The program gets an empty input, and whatever it prints goes to the log.
        os.dup2(os.open(os.devnull, os.O_RDONLY), STDIN)
        os.dup2(STDERR, STDOUT)
        self._received = bytearray()
        self._poller = select.poll()
        self._handlers: dict[int, Callable[[], None]] = {}  # by descriptor
        self._connections: dict[int, Connection] = {}
        self._last_accepted = 0
        self._program_pid = 0
        self._port_to_probe = 0
        self._server_address = (_socket.AF_INET, LOOPBACK, 0)

    def serve(self) -> NoReturn:
        self._watch(self._input, self._read_frames)
        self._watch_for_exit()
        self._send(HELLO)
        while True:
            for fd, _ in self._poller.poll(PROBE_INTERVAL_MS if self._port_to_probe else None):
                if fd in self._handlers:  # An earlier handler may have closed this socket.
                    self._handlers[fd]()
            if self._port_to_probe:
                self._probe()

    # Frames

    def _read_frames(self) -> None:
        data = os.read(self._input, READ_BYTES)
        if not data:  # The invoker is gone.
            os.killpg(OWN_PROCESS_GROUP, _signal.SIGKILL)
        received = self._received
        received += data
        while len(received) >= HEADER_BYTES:
            end = HEADER_BYTES + int.from_bytes(received[1:HEADER_BYTES], "big")
            if len(received) < end:
                return
            kind = received[0]
            payload = bytes(memoryview(received)[HEADER_BYTES:end])
            del received[:end]
            if kind in (FILE, FOLDER, LINK, VARIABLE):
                self._install(kind, payload)
            else:
                number = int.from_bytes(payload[:NUMBER_BYTES], "big")
                self._handle_command(kind, number, memoryview(payload)[NUMBER_BYTES:])

    def _handle_command(self, kind: int, number: int, body: memoryview) -> None:
        if kind in (DATA, CLOSE):
            connection = self._connections.get(number)
            if connection is not None:  # The program may have closed it meanwhile.
                connection.unsent += body
                connection.closes_when_sent = kind == CLOSE
                self._write(connection)
        elif kind == CONNECT:
            self._connect(number, body)
        elif kind == FIND_PORT:
            self._find_port(number)
        elif kind == LISTEN:
            self._listen()
        elif kind == START:
            self._start(split_words(bytes(body)))
        elif kind == PROBE:
            self._port_to_probe = number
        elif kind == LIST_SOCKETS:
            self._send(SOCKETS, body=b"".join(map(read_if_present, SOCKET_TABLES))[:READ_BYTES])
        elif kind == TERMINATE:
            os.kill(self._program_pid, _signal.SIGTERM)

    def _send(self, kind: int, number: int = 0, body: bytes = b"") -> None:
        length = (NUMBER_BYTES + len(body)).to_bytes(LENGTH_BYTES, "big")
        unsent = bytes((kind,)) + length + number.to_bytes(NUMBER_BYTES, "big") + body
        while unsent:
            written_bytes = os.write(self._output, unsent)
            unsent = unsent[written_bytes:]

    # The program

    def _install(self, kind: int, payload: bytes) -> None:
        name, _, content = payload.partition(b"\0")
        if kind == VARIABLE:
            os.environb[name] = content
            return
        path = os.path.join(os.fsencode(self._code_dir), name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.chdir(self._code_dir)  # A function with no files keeps its image's folder.
        if kind == FOLDER:
            os.mkdir(path)
        elif kind == LINK:
            os.symlink(content, path)
        else:
            with open(path, "wb") as file:
                file.write(content[MODE_BYTES:])
            os.chmod(path, int.from_bytes(content[:MODE_BYTES], "big"))

    def _start(self, words: list[bytes]) -> None:
        command = complete_command(words)
        if not command:
            self._send(FAILED, body=b"its image has no ENTRYPOINT or CMD; give it a --command")
            return
        for name, value in DEFAULT_VARIABLES.items():
            os.environ.setdefault(name, value)
        if "AWS_LAMBDA_RUNTIME_API" in os.environ:
            os.environ.setdefault("LAMBDA_TASK_ROOT", os.getcwd())
        if os.path.isdir("node_modules/.bin"):
            folders = [os.path.abspath("node_modules/.bin"), *os.get_exec_path()]
            os.environ["PATH"] = os.pathsep.join(folders)
        ignored_by_python = (_signal.SIGPIPE, _signal.SIGXFSZ)
        try:
            self._program_pid = os.posix_spawnp(
                command[0], command, os.environ, setsigdef=ignored_by_python
            )
        except OSError as error:
            self._send(FAILED, body=why_it_cannot_start(command[0], error))

    def _watch_for_exit(self) -> None:
        signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        _signal.set_wakeup_fd(wakeup)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)

        def on_sigchld() -> None:
            os.read(signals, READ_BYTES)
            if self._program_pid:
                pid, wait_status = os.waitpid(self._program_pid, os.WNOHANG)
                if pid:
                    self._exit(wait_status)

        self._watch(signals, on_sigchld)

    def _exit(self, wait_status: int) -> NoReturn:
        for connection in list(self._connections.values()):
            while self._read(connection):  # The program may have replied just before it exited.
                continue
        self._send(EXITED)
        _signal.signal(_signal.SIGTERM, _signal.SIG_IGN)
        os.killpg(OWN_PROCESS_GROUP, _signal.SIGTERM)
        if os.WIFSIGNALED(wait_status):
            os._exit(SIGNAL_EXIT_OFFSET + os.WTERMSIG(wait_status))
        os._exit(os.WEXITSTATUS(wait_status))

    # Ports

    def _find_port(self, wanted: int) -> None:
        """Make sure that the program, and nothing else, is what will answer on its port."""
        socket = _socket.socket()
        socket.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
        try:
            socket.bind((LOOPBACK, wanted))
            port = socket.getsockname()[1]
        except PermissionError:  # The program may have the right to a low port.
            port = wanted
        except OSError:
            self._send(FAILED, body=b"port %d is in use on the network that it shares" % wanted)
            return
        finally:
            socket.close()
        self._send(PORT, port)

    def _probe(self) -> None:
        for family, host in LOOPBACKS:
            if accepts_connections(family, host, self._port_to_probe):
                self._server_address = (family, host, self._port_to_probe)
                self._port_to_probe = 0
                self._send(READY)
                return

    def _listen(self) -> None:
        listener = _socket.socket()
        listener.bind((LOOPBACK, 0))
        listener.listen(_socket.SOMAXCONN)
        port = listener.getsockname()[1]

        def accept() -> None:
            try:
                fd, _ = listener._accept()  # type: ignore[attr-defined]
            except OSError:  # The client has given up, or there is no descriptor to spare yet.
                return
            self._last_accepted += 2
            self._add(self._last_accepted, _socket.socket(fileno=fd))
            self._send(ACCEPTED, self._last_accepted, b"%d" % port)

        self._watch(listener.fileno(), accept)
        self._send(PORT, port)

    # Connections. None may block, or one slow call would hold up the others.

    def _connect(self, number: int, first_bytes: memoryview) -> None:
        family, host, port = self._server_address
        socket = _socket.socket(family)
        connection = self._add(number, socket)
        try:
            socket.connect((host, port))
        except BlockingIOError:
            pass
        except OSError:
            self._drop(connection, REFUSED)
            return
        connection.unsent += first_bytes
        self._write(connection)

    def _add(self, number: int, socket: _socket.socket) -> Connection:
        socket.setblocking(False)
        socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        connection = Connection(number, socket)
        self._connections[number] = connection

        def read_and_write() -> None:
            self._read(connection)
            if connection.unsent and number in self._connections:
                self._write(connection)

        self._watch(socket.fileno(), read_and_write)
        return connection

    def _read(self, connection: Connection) -> bool:
        """Return whether there was anything to read."""
        try:
            data = connection.socket.recv(READ_BYTES)
        except BlockingIOError:
            return False
        except ConnectionRefusedError:
            self._drop(connection, REFUSED)
            return False
        except OSError:
            data = b""
        if data:
            self._send(DATA, connection.number, data)
        else:
            self._drop(connection, CLOSE)
        return bool(data)

    def _write(self, connection: Connection) -> None:
        try:
            sent_bytes = connection.socket.send(connection.unsent)
            del connection.unsent[:sent_bytes]
        except BlockingIOError:
            pass
        except ConnectionRefusedError:
            self._drop(connection, REFUSED)
            return
        except OSError as error:
            # A server may reply and close without reading the whole request. But ENOTCONN is
            # how macOS says that the connection is still being made.
            if error.errno != errno.ENOTCONN:
                connection.unsent.clear()
        if connection.closes_when_sent and not connection.unsent:
            self._close(connection)
            return
        events = select.POLLIN | select.POLLOUT if connection.unsent else select.POLLIN
        self._poller.modify(connection.socket, events)
        # A server that writes its headers and body apart would wait 40 ms for a delayed ACK.
        if hasattr(_socket, "TCP_QUICKACK"):
            connection.socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_QUICKACK, 1)

    def _drop(self, connection: Connection, kind: int) -> None:
        self._close(connection)
        self._send(kind, connection.number)

    def _close(self, connection: Connection) -> None:
        fd = connection.socket.fileno()
        self._poller.unregister(fd)
        del self._handlers[fd]
        del self._connections[connection.number]
        connection.socket.close()

    def _watch(self, fd: int, handler: Callable[[], None]) -> None:
        self._handlers[fd] = handler
        self._poller.register(fd, select.POLLIN)


def accepts_connections(family: int, host: str, port: int) -> bool:
    try:
        socket = _socket.socket(family)
    except OSError:  # The kernel has no IPv6.
        return False
    socket.settimeout(PROBE_TIMEOUT_S)
    error = socket.connect_ex((host, port))
    socket.close()
    return not error


def complete_command(words: list[bytes]) -> list[bytes]:
    """An empty first word stands for the image's ENTRYPOINT, which gets its CMD by default."""
    program, *arguments = words
    if program:
        return words
    return saved_words("ENTRYPOINT") + (arguments or saved_words("CMD"))


def saved_words(instruction: str) -> list[bytes]:
    return split_words(read_if_present(os.path.join(OWN_FOLDER, instruction)))


def why_it_cannot_start(program: bytes, error: OSError) -> bytes:
    reason = os.strerror(error.errno or 0).encode()
    if isinstance(error, PermissionError):
        reason = b"it is not executable; run chmod +x on it"
    elif isinstance(error, FileNotFoundError) and not os.path.exists(program):
        reason = b"the image has no such program on its path"
    elif isinstance(error, FileNotFoundError) and b"/" not in program:
        reason = b"it is not on the path; write ./" + program
    elif isinstance(error, FileNotFoundError):
        reason = (
            b"the image lacks its interpreter or its dynamic loader, or its first line has a "
            b"Windows line ending"
        )
    return b"cannot start %s: %s" % (program, reason)


def split_words(text: bytes) -> list[bytes]:
    """Each word ends with a zero byte."""
    return text.split(b"\0")[:-1]


def read_if_present(path: str) -> bytes:
    if not os.path.exists(path):
        return b""
    with open(path, "rb") as file:
        return file.read()


def run(code_dir: str) -> None:
    Relay(code_dir).serve()


if __name__ == "__main__":
    run(sys.argv[1])
