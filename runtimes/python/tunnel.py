"""Carries the connections that the function opens to its TESTBED_URL, as frames.

The function waits for its answers, so two other threads do this. One serves the sockets, and never
blocks on any one of them. The other reads the invoker's frames, and queues the calls among them.
"""

from __future__ import annotations

import _socket
import _thread
import os
import select
from _queue import SimpleQueue  # A function may have a queue.py of its own.

from . import runtime

NUMBER_BYTES = 8
READ_BYTES = 2**16


class Connection:
    def __init__(self, number: bytes, fd: int) -> None:
        self.number = number
        self.socket = _socket.socket(fileno=fd)
        self.socket.setblocking(False)
        self.socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        self.unsent = bytearray()
        self.closes_when_sent = False


class Tunnel:
    """Holds the open connections, and the frames that one thread has read for another."""

    def __init__(self, invoker: runtime.InvokerPipes, listener: _socket.socket) -> None:
        self.calls: SimpleQueue[bytes] = SimpleQueue()
        self._answers: SimpleQueue[bytes] = SimpleQueue()
        self._invoker = invoker
        self._listener = listener
        self._by_fd: dict[int, Connection] = {}
        self._by_number: dict[bytes, Connection] = {}
        self._count = 0
        self._wakeup_read_fd, self._wakeup_write_fd = os.pipe()
        self._poller = select.poll()
        self._poller.register(self._wakeup_read_fd, select.POLLIN)
        self._poller.register(listener, select.POLLIN)

    def deliver(self, payload: bytes) -> None:
        """Take a TUNNEL frame, on whichever thread has read it."""
        self._answers.put(payload)
        os.write(self._wakeup_write_fd, b"!")

    def serve(self, first_fd: int) -> None:
        self._invoker.tunnel = self
        _thread.start_new_thread(self._read_frames, ())
        self._add(first_fd)
        while True:
            for fd, _ in self._poller.poll():
                if fd == self._wakeup_read_fd:
                    self._take_answers()
                elif fd == self._listener.fileno():
                    self._accept()
                elif fd in self._by_fd:
                    self._read_and_write(self._by_fd[fd])

    def _read_frames(self) -> None:
        self._invoker.reading.acquire()
        while True:
            self.calls.put(self._invoker.read_until_call())

    def _accept(self) -> None:
        try:
            fd, _ = self._listener._accept()  # type: ignore[attr-defined]
        except OSError:  # The client has given up, or there is no descriptor to spare yet.
            return
        self._add(fd)

    def _add(self, fd: int) -> None:
        self._count += 1
        connection = Connection(self._count.to_bytes(NUMBER_BYTES, "big"), fd)
        self._by_fd[fd] = connection
        self._by_number[connection.number] = connection
        self._poller.register(fd, select.POLLIN)

    def _take_answers(self) -> None:
        os.read(self._wakeup_read_fd, READ_BYTES)
        while not self._answers.empty():
            payload = self._answers.get()
            connection = self._by_number.get(payload[:NUMBER_BYTES])
            if connection is not None:  # The function may have closed it meanwhile.
                connection.unsent += memoryview(payload)[NUMBER_BYTES:]
                connection.closes_when_sent = len(payload) == NUMBER_BYTES
                self._write(connection)

    def _read_and_write(self, connection: Connection) -> None:
        try:
            data = connection.socket.recv(READ_BYTES)
        except BlockingIOError:
            self._write(connection)
            return
        except OSError:
            data = b""
        self._invoker.write_frame(runtime.TUNNEL, data, connection.number)
        if not data:
            self._close(connection)

    def _write(self, connection: Connection) -> None:
        try:
            sent_bytes = connection.socket.send(connection.unsent)
            del connection.unsent[:sent_bytes]
        except BlockingIOError:
            pass
        except OSError:  # The function has hung up, which the next read finds.
            connection.unsent.clear()
        if connection.closes_when_sent and not connection.unsent:
            self._close(connection)
        else:
            events = select.POLLIN | select.POLLOUT if connection.unsent else select.POLLIN
            self._poller.modify(connection.socket, events)

    def _close(self, connection: Connection) -> None:
        self._poller.unregister(connection.socket)
        del self._by_fd[connection.socket.fileno()]
        del self._by_number[connection.number]
        connection.socket.close()
