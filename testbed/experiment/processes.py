"""Starts the testbed's own processes, and stops them."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

STOP_PATIENCE_S = 15.0
POLL_S = 0.01


class Child:
    def __init__(
        self,
        module: str,
        testbed_id: str,
        settings: msgspec.Struct,
        log: Path,
        sockets: Sequence[int] = (),
    ) -> None:
        self.log = log
        with log.open("wb") as output:
            # Its own session, so that Ctrl-C reaches only us and we stop things in order.
            self.process = subprocess.Popen(
                [sys.executable, "-Pu", "-m", module, testbed_id],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=sockets,
                start_new_session=True,
                bufsize=0,
            )
        assert self.process.stdin is not None
        with suppress(BrokenPipeError):  # it has died already, which `death` will tell
            self.process.stdin.write(msgspec.json.encode(settings, enc_hook=str) + b"\n")

    def death(self) -> str | None:
        """How it ended, if it has."""
        code = self.process.poll()
        if code is None:
            return None
        if code < 0:
            return f"{self.log.stem} was killed by signal {-code}"
        last_line = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
        return f"{self.log.stem} exited: {last_line}"


def exit_with_parent(parent: int) -> None:
    """For a pool's worker, which would otherwise outlive a parent that is killed outright."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def find_process(pid: int, testbed_id: str) -> psutil.Process | None:
    """The process, if it is still this testbed's: a pid may have been given to another since."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.cmdline()[-1:] == [testbed_id]:
            return process
    return None


def stop_processes(processes: Iterable[psutil.Process]) -> None:
    running = list(processes)
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for process in running:
            with suppress(psutil.NoSuchProcess):
                stop(process)
                process.resume()  # a frozen process would not see the signal
        deadline = time.monotonic() + STOP_PATIENCE_S
        while (running := list(filter(_is_alive, running))) and time.monotonic() < deadline:
            time.sleep(POLL_S)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
