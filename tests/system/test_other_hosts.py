"""How macOS differs from Linux, each time with a fake in the kernel's place."""

import errno
import os
import resource
import select
import socket
import sys

import psutil
import pytest

from runtimes.relay import relay
from testbed.system import limits
from testbed.system.command_lines import command_line_of, processes_matching

UNLIMITED = 2**63 - 1


def fake_file_limits(monkeypatch, soft, hard, most_accepted):
    current = [soft, hard]

    def setrlimit(_, wanted):
        if wanted[0] > most_accepted:
            raise ValueError("current limit exceeds maximum limit")
        current[:] = wanted

    monkeypatch.setattr(resource, "getrlimit", lambda _: tuple(current))
    monkeypatch.setattr(resource, "setrlimit", setrlimit)
    return current


@pytest.mark.parametrize(
    ("soft", "hard", "most_accepted", "raised_to"),
    [
        (256, UNLIMITED, 10_240, 10_240),
        (256, UNLIMITED, 122_880, 65_536),
        (1024, 4096, 4096, 4096),
        (2**20, 2**20, 2**20, 2**20),
    ],
)
def test_the_limit_on_files_is_raised_as_far_as_the_kernel_accepts(
    monkeypatch, soft, hard, most_accepted, raised_to
):
    current = fake_file_limits(monkeypatch, soft, hard, most_accepted)
    warnings = " ".join(limits.low_limit_warnings())
    assert current == [raised_to, hard]
    assert ("only 4,096 files" in warnings) == (raised_to == 4096)


@pytest.mark.parametrize(
    ("system", "setting"), [("darwin", "kern.ipc.somaxconn"), ("linux", "net.core.somaxconn")]
)
@pytest.mark.parametrize("backlog", [128, 4096])
def test_a_short_backlog_is_named_with_its_setting(monkeypatch, tmp_path, system, setting, backlog):
    (tmp_path / "somaxconn").write_text(f"{backlog}\n")
    sysctl = tmp_path / "sysctl"
    sysctl.write_text(f'#!/bin/sh\n[ "$*" = "-n kern.ipc.somaxconn" ] && echo {backlog}\n')
    sysctl.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(limits, "LINUX_BACKLOG_FILE", tmp_path / "somaxconn")
    monkeypatch.setattr(sys, "platform", system)
    warnings = " ".join(limits.low_limit_warnings())
    assert (f"sudo sysctl -w {setting}=4096" in warnings) == (backlog == 128)


@pytest.mark.parametrize("error", [OSError(0, "Undefined error"), SystemError()])
def test_a_process_that_cannot_be_read_does_not_hide_the_others(monkeypatch, error):
    def cmdline(process):
        if process.pid != os.getpid():
            raise error
        return ["ours"]

    monkeypatch.setattr(psutil.Process, "cmdline", cmdline)
    assert command_line_of(os.getppid()) == []
    assert processes_matching(lambda line: line == ["ours"]) == [psutil.Process()]


class StillConnecting(socket.socket):
    def send(self, data):
        raise OSError(errno.ENOTCONN, "Socket is not connected")


def test_the_relay_keeps_a_request_until_its_connection_is_made():
    without_streams = relay.Relay.__new__(relay.Relay)  # `__init__` would take over pytest's.
    without_streams._poller = select.poll()
    with StillConnecting() as connecting:
        without_streams._poller.register(connecting)
        connection = relay.Connection(1, connecting)
        connection.unsent += b"GET /"
        without_streams._write(connection)
    assert connection.unsent == b"GET /"
