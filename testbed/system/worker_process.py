"""Runs functions in another process, for work that would hold the GIL even on a thread.

Arguments and results are pickled straight to and from the pipes, which moves large bytes with the
GIL released. `ProcessPoolExecutor` copies them whole, and so stalls the event loop.
"""

import asyncio
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import msgspec

IDLE_EXIT_S = 60.0
NICENESS = 10  # Calls come first when the cores are busy.
MAX_NICENESS = 19

T = TypeVar("T")


class WorkerProcess:
    """Holds a process that starts with the first job, and ends when idle. Jobs run in turn."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(max_workers=1)  # Only this thread uses the pipes.
        self._process: subprocess.Popen[bytes] | None = None
        self._idle_timer: asyncio.TimerHandle | None = None

    async def run(self, function: Callable[..., T], *arguments: object) -> T:
        """Raises what the function raises, or `ChildProcessError` if the process dies."""
        loop = asyncio.get_running_loop()
        try:
            result: T = await loop.run_in_executor(self._thread, self._run, function, arguments)
            return result
        finally:
            if self._idle_timer is not None:
                self._idle_timer.cancel()
            self._idle_timer = loop.call_later(IDLE_EXIT_S, self._thread.submit, self._stop)

    def close(self) -> None:
        """End the process at once. A job that is slow or stuck must not hold up a shutdown."""
        if self._idle_timer is not None:
            self._idle_timer.cancel()
        self._thread.shutdown(wait=False, cancel_futures=True)
        process = self._process
        if process is not None:
            process.kill()
        self._thread.shutdown()
        self._stop()

    def _run(self, function: Callable[..., object], arguments: tuple[object, ...]) -> Any:
        try:
            process = self._running_process()
            assert process.stdin and process.stdout
            _Pickler(process.stdin).dump((function, arguments))
            process.stdin.flush()
            result, error = pickle.load(process.stdout)
        except Exception as cause:  # The pipes may hold half of a message.
            self._stop()
            raise ChildProcessError(f"the worker process failed: {cause}") from cause
        if error is not None:
            raise error
        return result

    def _running_process(self) -> subprocess.Popen[bytes]:
        if self._process is None or self._process.poll() is not None:
            self._stop()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
            niceness = min(os.nice(0) + NICENESS, MAX_NICENESS)
            os.setpriority(os.PRIO_PROCESS, self._process.pid, niceness)
        return self._process

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(BrokenPipeError), process:
                process.kill()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        """msgspec knows a default by its identity, so a pickled copy would encode differently."""
        if isinstance(value, msgspec.Struct) and value.__struct_config__.omit_defaults:
            decode = partial(msgspec.msgpack.decode, type=type(value))
            return decode, (msgspec.msgpack.encode(value),)
        return NotImplemented


def _serve_job() -> None:
    function, arguments = pickle.load(sys.stdin.buffer)
    outcome: tuple[object, Exception | None]
    try:
        outcome = function(*arguments), None
    except Exception as error:
        outcome = None, error
    _Pickler(sys.stdout.buffer).dump(outcome)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    # Each of these means that the parent is ending, perhaps halfway through sending a job.
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError, KeyboardInterrupt):
        while True:
            _serve_job()
