"""Counts executions outside the testbed, so that even a killed container's are counted."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import NamedTuple


class Acceptance(NamedTuple):
    """An async call that the testbed has promised an outcome."""

    number: int
    request_id: str
    activation_id: str | None = None  # if it was made through OpenWhisk's API


@dataclass
class Reports:
    """What the functions and their callers have reported. Calls are known by their numbers."""

    executions: list[int] = field(default_factory=list)
    successes: set[int] = field(default_factory=set)  # of the calls that someone waited for
    acceptances: SimpleQueue[Acceptance] = field(default_factory=SimpleQueue)

    def add(self, line: str) -> None:
        event, number, request_id = line.split()
        if event == "ran":
            self.executions.append(int(number))
        elif event == "succeeded":
            self.successes.add(int(number))
        else:
            self.acceptances.put(Acceptance(int(number), request_id))


@contextmanager
def execution_counter(reports: Reports) -> Iterator[int]:
    """Listen on a port, which is yielded, and add each line that a function sends to it."""

    class CallHandler(StreamRequestHandler):
        def handle(self) -> None:
            with suppress(OSError, ValueError):
                for line in self.rfile:
                    reports.add(line.decode())
                    self.wfile.write(b"\n")

    class CounterServer(ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 128

    with CounterServer(("127.0.0.1", 0), CallHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
