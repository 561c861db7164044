"""Runs one Python function inside a container: `runtime.py CODE_DIR`.

It exchanges frames (a kind, a length, a payload) with its invoker over standard input and output,
as docs/runtimes.md describes. Every import here is paid for by every cold start.
"""

from __future__ import annotations

import json
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

FILE, VARIABLE, LOAD, CALL = b"FVLC"
HELLO, READY, INIT_FAILED, RESULT, RAISED, TOO_LARGE, NO_MEMORY = b"HRIOETM"
MAX_RESULT_BYTES = 2**20
MAX_MESSAGE_CHARS = 200_000  # the invoker cuts it further, once it has masked any secret

decode = json.JSONDecoder().decode
encode = json.JSONEncoder(allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode


class Invoker:
    """Moves the protocol to private descriptors, so that whatever is printed is only a log line."""

    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._log = sys.stdout = sys.stderr

    def receive(self) -> tuple[int, bytes]:
        header = self._input.read(5)
        if len(header) < 5:
            os._exit(0)  # the invoker is gone; threads of the function must not keep us alive
        return header[0], self._input.read(int.from_bytes(header[1:], "big"))

    def send(self, kind: int, payload: bytes = b"", run_ns: int = 0) -> None:
        if not self._log.closed:
            self._log.flush()
        length = (8 + len(payload)).to_bytes(4, "big")
        self._output.write(bytes((kind,)) + length + run_ns.to_bytes(8, "big") + payload)
        self._output.flush()


def load(invoker: Invoker, code_dir: str) -> Callable[[object], object]:
    os.makedirs(code_dir, exist_ok=True)
    os.chdir(code_dir)
    while (frame := invoker.receive())[0] != LOAD:
        name, _, content = frame[1].partition(b"\0")
        if frame[0] == VARIABLE:
            os.environb[name] = content
        else:
            os.makedirs(os.path.dirname(name) or b".", exist_ok=True)
            with open(name, "wb") as file:
                file.write(content)
    time.tzset()
    if packages := os.environ.get("TESTBED_PACKAGES"):
        sys.path.insert(0, packages)  # ahead of any that the base image has
        __import__("site").addsitedir(packages)
    sys.path.insert(0, code_dir)
    main: Callable[[object], object] | None = getattr(__import__("main"), "main", None)
    if not callable(main):
        raise TypeError("main.py has no function main(params)")
    return main


def serve(invoker: Invoker, main: Callable[[object], object], params: bytes) -> None:
    began = time.perf_counter_ns()
    try:
        kind, payload = RESULT, encode(main(decode(params.decode()))).encode()
        if len(payload) > MAX_RESULT_BYTES:
            kind, payload = TOO_LARGE, f"the result has {len(payload):,} bytes, over 1 MiB".encode()
    except MemoryError:
        kind, payload = NO_MEMORY, b""
    except Exception as error:
        kind, payload = RAISED, log_and_describe(error)
    invoker.send(kind, payload, time.perf_counter_ns() - began)


def log_and_describe(error: BaseException) -> bytes:
    # The hook imports nothing, so no file of the function can shadow what it needs.
    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
    sys.__excepthook__(type(error), error, error.__traceback__)
    return f"{type(error).__name__}: {error}"[:MAX_MESSAGE_CHARS].encode(errors="replace")


def run(code_dir: str) -> None:
    invoker = Invoker()
    invoker.send(HELLO)
    try:
        main = load(invoker, code_dir)
    except MemoryError:
        invoker.send(NO_MEMORY)
    except Exception as error:
        invoker.send(INIT_FAILED, log_and_describe(error))
    else:
        invoker.send(READY)
        while True:
            serve(invoker, main, invoker.receive()[1])


if __name__ == "__main__":
    run(sys.argv[1])
