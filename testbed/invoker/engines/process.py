"""Runs the runtime as a plain child process. It isolates nothing and limits no memory."""

import asyncio
import os
import platform
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from testbed.api import EngineInfo
from testbed.bundled import RUNTIMES
from testbed.invoker.engines import Ending, EngineError, EngineSetup, Listener
from testbed.package import Package

COMMAND = ["-I", "-S", "-B", "-X", "utf8", str(RUNTIMES / "python" / "runtime.py")]


class ProcessEngine:
    def __init__(self, setup: EngineSetup, testbed_id: str) -> None:
        self._prefix = f"testbed-{testbed_id}-"

    @staticmethod
    def prepare(announce: Callable[[str], None]) -> EngineSetup:
        cores, memory = psutil.cpu_count() or 1, psutil.virtual_memory().total
        version = platform.python_version()
        return EngineSetup(
            EngineInfo("process", platform.node(), "local processes", version, cores, memory)
        )

    def sandbox(self, name: str, package: Package, listener: Listener) -> "ProcessSandbox":
        return ProcessSandbox(f"{self._prefix}{name}-", listener)

    def sweep(self) -> None:
        # A runtime is known by its code folder, which is named after its testbed.
        folders = list(Path(tempfile.gettempdir()).glob(f"{self._prefix}*"))
        ours = [[*COMMAND, str(folder)] for folder in folders]
        for process in psutil.process_iter(["cmdline"]) if ours else []:
            if (process.info["cmdline"] or [])[1:] in ours:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)


class ProcessSandbox:
    def __init__(self, folder_prefix: str, listener: Listener) -> None:
        self.id = ""
        self._folder_prefix = folder_prefix
        self._listener = listener
        self._folder: str | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._transports: list[asyncio.Transport] = []

    async def start(self) -> None:
        try:
            self._folder = tempfile.mkdtemp(prefix=self._folder_prefix)
            with (
                await self._pipe(self._listener.stdout_received, self._listener.closed) as stdio,
                await self._pipe(self._listener.stderr_received, lambda: None) as stderr,
            ):
                self._process = subprocess.Popen(
                    [sys.executable, *COMMAND, self._folder],
                    stdin=stdio.fileno(),
                    stdout=stdio.fileno(),
                    stderr=stderr.fileno(),
                    env={"PATH": os.defpath},
                    process_group=0,
                )
        except OSError as error:
            raise EngineError(error) from None
        self.id = str(self._process.pid)

    def write(self, data: bytes) -> None:
        self._transports[0].write(data)

    async def limit_memory(self, memory: int) -> None:
        """A process has no limit to change."""

    async def pause(self) -> None:
        self._signal(signal.SIGSTOP)

    async def resume(self) -> None:
        self._signal(signal.SIGCONT)

    async def ending(self) -> Ending:
        if self._process is None:
            raise EngineError("the process never started")
        return Ending(await asyncio.to_thread(self._process.wait), out_of_memory=False)

    async def remove(self) -> None:
        if self._process is not None:
            self._signal(signal.SIGKILL)
            await self.ending()
        for transport in self._transports:
            transport.close()
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _signal(self, number: signal.Signals) -> None:
        # Once it has been waited for, its pid may be someone else's.
        if self._process is not None and self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)

    async def _pipe(
        self, received: Callable[[bytes], None], closed: Callable[[], None]
    ) -> socket.socket:
        """The child's end of a pipe whose other end calls back."""
        ours, theirs = socket.socketpair()
        loop = asyncio.get_running_loop()
        transport, _ = await loop.create_connection(lambda: _Pipe(received, closed), sock=ours)
        self._transports.append(transport)
        return theirs


class _Pipe(asyncio.Protocol):
    def __init__(self, received: Callable[[bytes], None], closed: Callable[[], None]) -> None:
        self._received = received
        self._closed = closed

    def data_received(self, data: bytes) -> None:
        self._received(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._closed()
