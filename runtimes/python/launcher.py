"""Forks fresh runtimes inside a pooled container: `launcher.py exclusive|shared`.

It relays each runtime's frames to the pool, as docs/contributing.md describes. A runtime inherits
this interpreter, so import little here.
"""

from __future__ import annotations

import gc
import os
import select
import signal
import stat
import struct
import sys

# From the pool
START = ord("N")
INPUT = ord("I")
SIGNAL = ord("S")

# To the pool
HELLO = ord("H")
OUTPUT = ord("O")
EXITED = ord("X")

HEADER = struct.Struct(">BI")
RUNTIME_NUMBER = struct.Struct(">Q")
READ_BYTES = 2**16
SIGNAL_EXIT_OFFSET = 128
SIGKILL_STATUS = SIGNAL_EXIT_OFFSET + signal.SIGKILL
EVERY_OTHER_PROCESS = -1
WRITABLE_FOLDERS = ("/tmp", "/dev/shm")

STDIN = 0
STDOUT = 1
FIRST_PRIVATE_FD = 3


class Child:
    """One runtime's process, our ends of its pipes, and the input that it has not yet read."""

    def __init__(self, number: int, pid: int, input_fd: int, output_fd: int) -> None:
        self.number = number
        self.pid = pid
        self.input_fd = input_fd
        self.output_fd = output_fd
        self.unread = bytearray()
        self.was_killed_by_pool = False


class ForkedError(Exception):
    """Carries a new child out of the launcher's loop, with the folder for its code."""


class Launcher:
    """Holds the running children. An exclusive container has one at a time."""

    def __init__(self, is_exclusive: bool) -> None:
        self._is_exclusive = is_exclusive
        self._children: dict[int, Child] = {}  # by number
        self._children_by_fd: dict[int, Child] = {}  # only for the descriptors being polled
        self._received = bytearray()
        self._output = os.fdopen(STDOUT, "wb", closefd=False)
        self._poller = select.poll()
        self._poller.register(STDIN, select.POLLIN)
        self._exits_fd, wakeup_fd = os.pipe()
        os.set_blocking(self._exits_fd, False)
        os.set_blocking(wakeup_fd, False)
        self._poller.register(self._exits_fd, select.POLLIN)
        signal.set_wakeup_fd(wakeup_fd)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def serve(self) -> None:
        self._send(HELLO, 0)
        while True:
            ready_fds = [fd for fd, _ in self._poller.poll()]
            for fd in ready_fds:
                child = self._children_by_fd.get(fd)
                if child is None:
                    continue
                if fd == child.output_fd:
                    self._relay_output(child)
                else:
                    self._relay_input(child)
            if self._exits_fd in ready_fds:
                self._reap_children()
            if STDIN in ready_fds:
                self._read_commands()

    def _read_commands(self) -> None:
        data = os.read(STDIN, READ_BYTES)
        if not data:
            os._exit(0)  # The pool is gone, and the container ends with this process.
        self._received += data
        while len(self._received) >= HEADER.size:
            kind, length = HEADER.unpack_from(self._received)
            end = HEADER.size + length
            if len(self._received) < end:
                return
            [number] = RUNTIME_NUMBER.unpack_from(self._received, HEADER.size)
            body = self._received[HEADER.size + RUNTIME_NUMBER.size : end]
            del self._received[:end]
            self._handle_command(kind, number, body)

    def _handle_command(self, kind: int, number: int, body: bytearray) -> None:
        if kind == START:
            self._fork(number)
            return
        child = self._children.get(number)
        if child is None:  # It has exited, and the pool had not heard yet.
            return
        if kind == INPUT:
            child.unread += body
            self._relay_input(child)
        elif kind == SIGNAL:
            child.was_killed_by_pool |= body[0] == signal.SIGKILL
            send_signal(EVERY_OTHER_PROCESS if self._is_exclusive else child.pid, body[0])

    def _fork(self, number: int) -> None:
        child_input, our_input = os.pipe()
        our_output, child_output = os.pipe()
        pid = os.fork()
        if pid == 0:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.setsid()  # A function that signals its process group must not reach the launcher.
            os.dup2(child_input, STDIN)
            os.dup2(child_output, STDOUT)
            highest_fd = max(int(name) for name in os.listdir("/proc/self/fd"))
            os.closerange(FIRST_PRIVATE_FD, highest_fd + 1)
            raise ForkedError(self._code_folder(number))
        os.close(child_input)
        os.close(child_output)
        os.set_blocking(our_input, False)
        os.set_blocking(our_output, False)
        child = Child(number, pid, our_input, our_output)
        self._children[number] = child
        self._poll(child, our_output, select.POLLIN)

    def _relay_input(self, child: Child) -> None:
        """Never block, since the child may be paused."""
        try:
            written_bytes = os.write(child.input_fd, child.unread)
            del child.unread[:written_bytes]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            child.unread.clear()
        if child.unread:
            self._poll(child, child.input_fd, select.POLLOUT)
        else:
            self._stop_polling(child.input_fd)

    def _relay_output(self, child: Child) -> bool:
        """Return whether there was any."""
        try:
            data = os.read(child.output_fd, READ_BYTES)
        except BlockingIOError:
            return False
        if data:
            self._send(OUTPUT, child.number, data)
        else:
            self._stop_polling(child.output_fd)
        return bool(data)

    def _reap_children(self) -> None:
        os.read(self._exits_fd, READ_BYTES)
        while self._children:
            pid, wait_status = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                return
            [child] = [child for child in self._children.values() if child.pid == pid]
            self._clean_up_after(child, exit_status(wait_status))

    def _clean_up_after(self, child: Child, status: int) -> None:
        if self._is_exclusive:
            send_signal(EVERY_OTHER_PROCESS, signal.SIGKILL)
        while self._relay_output(child):
            continue
        for fd in (child.input_fd, child.output_fd):
            self._stop_polling(fd)
            os.close(fd)
        del self._children[child.number]
        if self._is_exclusive:
            if status == SIGKILL_STATUS and not child.was_killed_by_pool:
                os._exit(status)  # Docker tells whether memory ran out only once we have exited.
            for folder in WRITABLE_FOLDERS:
                empty_folder(folder)
        elif os.path.isdir(self._code_folder(child.number)):
            remove_folder(self._code_folder(child.number))
        self._send(EXITED, child.number, bytes((status,)))

    def _code_folder(self, number: int) -> str:
        return "/tmp/function" if self._is_exclusive else f"/tmp/{number}"

    def _poll(self, child: Child, fd: int, event: int) -> None:
        self._children_by_fd[fd] = child
        self._poller.register(fd, event)

    def _stop_polling(self, fd: int) -> None:
        if self._children_by_fd.pop(fd, None):
            self._poller.unregister(fd)

    def _send(self, kind: int, number: int, body: bytes = b"") -> None:
        payload = RUNTIME_NUMBER.pack(number) + body
        self._output.write(HEADER.pack(kind, len(payload)) + payload)
        self._output.flush()


def send_signal(pid: int, signal_number: int) -> None:
    try:
        os.kill(pid, signal_number)
    except ProcessLookupError:
        return


def exit_status(wait_status: int) -> int:
    if os.WIFSIGNALED(wait_status):
        return SIGNAL_EXIT_OFFSET + os.WTERMSIG(wait_status)
    return os.WEXITSTATUS(wait_status)


def empty_folder(folder: str) -> None:
    """An error ends the launcher, so a container that cannot be wiped is not used again."""
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            remove_folder(entry.path)
        else:
            os.unlink(entry.path)


def remove_folder(folder: str) -> None:
    os.chmod(folder, stat.S_IRWXU)
    empty_folder(folder)
    os.rmdir(folder)


def main(mode: str) -> None:
    sys.path.insert(0, os.path.dirname(__file__))
    runtime = __import__("runtime")
    del sys.path[0]
    for name in ("runtime", "select", "signal", "struct"):
        del sys.modules[name]  # A function imports these afresh, or has its own of that name.
    gc.freeze()  # Otherwise each child's collections would copy the pages that it shares.
    try:
        Launcher(is_exclusive=mode == "exclusive").serve()
    except ForkedError as forked:
        [code_folder] = forked.args
    runtime.run(code_folder)


if __name__ == "__main__":
    main(sys.argv[1])
