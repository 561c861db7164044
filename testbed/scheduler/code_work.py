"""Keeps the decoding, hashing and encoding of large code off the loop that serves calls."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from testbed.scheduler.responses import RefusedError
from testbed.scheduling.core.outcomes import ErrorKind
from testbed.system.worker_process import WorkerProcess

LARGE_BYTES = 2**19  # Less than this takes a few milliseconds, and is not worth a process.

T = TypeVar("T")


class CodeWork:
    """Holds the worker process. Each job says how many bytes it works on."""

    def __init__(self) -> None:
        self.worker = WorkerProcess()

    async def run(self, size: int, job: Callable[..., T], *arguments: object) -> T:
        if size < LARGE_BYTES:
            return job(*arguments)
        try:
            return await self.worker.run(job, *arguments)
        except ChildProcessError as error:
            raise RefusedError(ErrorKind.STORAGE_FAILED, f"{error}; deploy again") from None

    async def unzip(self, size: int, job: Callable[..., T], *arguments: object) -> T:
        """As `run`, but a small archive gets a thread, since it can hold large files."""
        if size < LARGE_BYTES:
            return await asyncio.to_thread(job, *arguments)
        return await self.run(size, job, *arguments)
