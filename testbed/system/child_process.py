"""Starts one of a testbed's daemons as a child process, and looks after its log file."""

import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

import msgspec

SUPERVISOR_MODULE = "testbed.supervisor"
SCHEDULER_MODULE = "testbed.scheduler"
INVOKER_MODULE = "testbed.invoker"
POOL_MODULE = "testbed.pool"
# They are stopped in this order, so that callers hear `shutting_down`.
DAEMON_MODULES = (SUPERVISOR_MODULE, SCHEDULER_MODULE, INVOKER_MODULE, POOL_MODULE)
MAX_LOG_BYTES = 8 * 2**20
TRIM_NOTICE = b"[testbed] Earlier lines were dropped: the limit is 8 MiB.\n"


class ChildProcess:
    """A running `python -m MODULE TESTBED_ID`, whose output goes to `log`, or else to ours.

    The child reads its settings from standard input; see `daemon.run_as_child`. It gets its own
    process group, so that Ctrl-C reaches only the parent, which then stops things in order.

    With `shares_session`, the child stays in the parent's session. If the parent dies while the
    child is frozen, the kernel then wakes the child with SIGHUP and SIGCONT.
    """

    def __init__(
        self,
        module: str,
        testbed_id: str,
        settings: object,
        log: Path | None,
        socket_fds: Sequence[int] = (),
        shares_session: bool = False,
    ) -> None:
        self.log = log
        self._name = log.stem if log else module.rpartition(".")[2]
        with log.open("ab") if log else nullcontext() as log_file:
            self.process = subprocess.Popen(
                # -P keeps the working directory off the import path, and -u turns off buffering.
                [sys.executable, "-Pu", "-m", module, testbed_id],
                stdin=subprocess.PIPE,
                stdout=log_file,
                stderr=log_file,
                pass_fds=socket_fds,
                start_new_session=not shares_session,
                process_group=0 if shares_session else None,
                bufsize=0,
            )
        assert self.process.stdin is not None
        self._stdin = self.process.stdin
        with suppress(BrokenPipeError):  # The child has died already, as `exit_reason` will say.
            self._stdin.write(msgspec.json.encode(settings, enc_hook=str) + b"\n")

    def kill(self) -> None:
        """Sends SIGKILL, waits for the child to end, and closes the pipe."""
        self.process.kill()
        self.process.wait()
        self._stdin.close()

    def exit_reason(self) -> str | None:
        """How the child ended, or None while it runs. Closes the pipe to a child that has ended."""
        exit_code = self.process.poll()
        if exit_code is None:
            return None
        self._stdin.close()
        if exit_code < 0:
            return f"{self._name} was killed by signal {-exit_code}"
        last_line = self.last_line()
        if last_line:
            return f"{self._name} exited: {last_line}"
        return f"{self._name} exited with status {exit_code}"

    def last_line(self) -> str:
        """The end of the log, where a child that fails says why. It is empty if there is none."""
        if self.log is not None:
            with suppress(OSError):
                return self.log.read_text(errors="replace").strip().rpartition("\n")[2]
        return ""


def trim_logs(folder: Path) -> None:
    """Drops the earlier half of each log that is over the limit.

    `RotatingFileHandler` cannot do this job. A policy's prints and a crash's traceback bypass
    `logging`, so they never cause a rotation, and after one they go on into the renamed file.
    """
    with suppress(OSError):
        for log in folder.glob("*.log"):
            if log.stat().st_size > MAX_LOG_BYTES:
                _keep_tail(log, MAX_LOG_BYTES // 2)


def _keep_tail(log: Path, tail_bytes: int) -> None:
    """Trims in place. The child writes in append mode, so it goes on from the new end."""
    with log.open("a+b") as file:
        file.seek(-tail_bytes, os.SEEK_END)
        _partial_line, _, whole_lines = file.read(tail_bytes).partition(b"\n")
        file.truncate(0)
        file.write(TRIM_NOTICE + whole_lines)
