"""Runs several calls at once: each in a thread, or as tasks on one event loop if they are async.

The main thread only reads the calls. Whichever thread finishes a call sends its reply.
"""

from __future__ import annotations

import os
import sys
import threading
from _queue import SimpleQueue  # A function may have a queue.py of its own.

from . import runtime

TYPE_CHECKING = False  # This avoids importing `typing`.
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from collections.abc import Awaitable, Callable
    from concurrent.futures import Future
    from typing import NoReturn

COROUTINE_FLAG = 0x80  # inspect.CO_COROUTINE; importing `inspect` would slow the cold start
THREAD_LIMIT_NOTICE = (
    "[testbed] Only {} calls run at once, and the rest wait for a thread. An async function has no "
    "such limit."
)


class SharedLoop:
    """Holds the event loop that all async calls share, which has a thread of its own."""

    def __init__(self, invoker: runtime.InvokerPipes, function: runtime.Function) -> None:
        self._invoker = invoker
        self._function = function
        self._loop: AbstractEventLoop | None = None
        self._starting = threading.Lock()
        self._unfinished: set[Future[object]] = set()  # A loop holds its tasks only weakly.

    def submit(self, call: runtime.Call) -> None:
        future = self._schedule(self._serve_call(call))
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)

    def wait_for(self, result: Awaitable[object]) -> object:
        """Serve a thread whose function has returned an awaitable, as a decorator's may."""
        return self._schedule(result).result()

    def start(self) -> AbstractEventLoop:
        """Return the loop, which only the first caller starts."""
        import asyncio

        with self._starting:
            if self._loop is None:
                loop = asyncio.new_event_loop()
                start_thread(self._invoker, lambda: run_forever(loop))
                self._loop = loop
            return self._loop

    def _schedule(self, awaitable: Awaitable[object]) -> Future[object]:
        import asyncio

        async def wait() -> object:
            return await awaitable

        return asyncio.run_coroutine_threadsafe(wait(), self.start())

    async def _serve_call(self, call: runtime.Call) -> None:
        function = self._function
        try:
            result = await function.start(call)  # type: ignore[misc]
            reply = function.reply_with_result(result)
        except BaseException as error:
            reply = runtime.log_error(error) or function.reply_with_error(error)
        self._invoker.answer(call, *reply)


class ThreadPool:
    """Holds the threads that run calls. It starts one whenever a call finds them all busy."""

    def __init__(
        self,
        invoker: runtime.InvokerPipes,
        function: runtime.Function,
        loop: SharedLoop,
        max_threads: int,
    ) -> None:
        self._invoker = invoker
        self._function = function
        self._loop = loop
        self._max_threads = max_threads
        self._threads = 0
        self._waiting: SimpleQueue[runtime.Call] = SimpleQueue()
        self._unfinished: set[runtime.Call] = set()

    def submit(self, call: runtime.Call) -> None:
        self._unfinished.add(call)
        self._waiting.put(call)
        if self._threads < min(len(self._unfinished), self._max_threads):
            self.add_thread()

    def add_thread(self) -> None:
        try:
            start_thread(self._invoker, self._work)
            self._threads += 1
        except RuntimeError as error:
            if self._threads == 0:
                raise
            print(f"[testbed] A call waits for a thread: {error}.", file=sys.stderr)

    def _work(self) -> None:
        # Code that drives a loop itself, as Mangum does, expects one as on the main thread.
        if "asyncio" in sys.modules:
            import asyncio

            asyncio.set_event_loop(asyncio.new_event_loop())
        while True:
            call = self._waiting.get()
            runtime.serve_call(self._invoker, self._function, call, self._loop.wait_for)
            self._unfinished.remove(call)
            del call  # An idle thread would keep its last event.


def run_forever(loop: AbstractEventLoop) -> None:
    while True:  # A call may stop the loop, which the other calls still need.
        try:
            loop.run_forever()
        except KeyboardInterrupt:  # The task that raised it still passes it to its awaiter.
            continue


def start_thread(invoker: runtime.InvokerPipes, work: Callable[[], None]) -> None:
    """Start a thread in which `sys.exit` ends the process, as it does on the main thread."""

    def run() -> None:
        status = 1
        try:
            work()
        except SystemExit as request:
            invoker.report_exit(request)
            status = request.code if isinstance(request.code, int) else int(bool(request.code))
        except BaseException as error:
            runtime.log_error(error)
        finally:
            runtime.flush_output()
            os._exit(status)

    threading.Thread(target=run, daemon=True).start()


def is_async(function: object) -> bool:
    code = getattr(function, "__code__", None)
    return bool(getattr(code, "co_flags", 0) & COROUTINE_FLAG)


def serve(
    invoker: runtime.InvokerPipes, function: runtime.Function, concurrency: int, max_threads: int
) -> NoReturn:
    loop = SharedLoop(invoker, function)
    if is_async(function.main):
        loop.start()
        submit = loop.submit
    else:
        if concurrency > max_threads:
            print(THREAD_LIMIT_NOTICE.format(max_threads), file=sys.stderr)
        threads = ThreadPool(invoker, function, loop, min(concurrency, max_threads))
        threads.add_thread()
        submit = threads.submit
    invoker.send(runtime.READY)
    while True:
        submit(invoker.receive_call())
