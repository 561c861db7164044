"""Forwards a remote daemon's socket with the user's own `ssh`, so that its configuration applies.

A process has one tunnel for all its connections. `docker` instead runs a command on the server for
each, but sshd allows only ten of those on one login, and every container needs a connection.
"""

import select
import subprocess
import tempfile
import threading
from pathlib import Path
from urllib.parse import unquote, urlsplit

LOGIN_TIMEOUT_S = 30
OPTIONS = (
    "BatchMode=yes",  # An invoker has no terminal on which to ask.
    "ConnectTimeout=10",
    "ServerAliveInterval=10",
    "ControlPath=none",  # A shared login would keep the forwarding after this process has gone.
    "ClearAllForwardings=no",
    "RemoteCommand=none",
    "RequestTTY=no",
)
DEFAULT_REMOTE_SOCKET = "/var/run/docker.sock"
PRINT_REMOTE_ENDPOINT = "docker context inspect --format '{{.Endpoints.docker.Host}}' || true"
READY = b"forwarding"
# The remote command ends with its input. So ssh exits when this process does, however that happens.
HOLD_OPEN = f"echo {READY.decode()}; exec cat"
# Runs ssh, and then removes the tunnel's folder ($0). It runs in the background so as not to be a
# child, since an invoker kills its children before it removes its containers.
RUN_DETACHED = 'exec 3<&0; { "$@" <&3; rm -rf "$0"; } &'


class SshError(OSError):
    """ssh could not log in. The message is what it printed."""


class _Tunnel:
    """Holds the pipes to one ssh process, and the path of the socket that it listens on."""

    def __init__(self, url: str) -> None:
        # Only this user can enter the folder. TMPDIR may be too long for a socket's path.
        folder = tempfile.mkdtemp(prefix="testbed-ssh-", dir="/tmp")
        self.socket_path = str(Path(folder, "docker.sock"))
        self._errors = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (it lasts as long as the tunnel)
        forwarding = f"{self.socket_path}:{urlsplit(url).path}"
        shell = subprocess.Popen(
            ["sh", "-c", RUN_DETACHED, folder, *_ssh_command(url, "-L", forwarding), HOLD_OPEN],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            start_new_session=True,  # After Ctrl-C, the tunnel is needed to remove containers.
        )
        shell.wait()
        assert shell.stdin is not None and shell.stdout is not None
        self._input = shell.stdin
        self._output = shell.stdout

    def wait_until_ready(self) -> None:
        printed = b""
        while READY not in printed:  # The server's start-up files may print something first.
            if not self._has_output(LOGIN_TIMEOUT_S):
                raise SshError(f"no login after {LOGIN_TIMEOUT_S} s")
            more = self._output.read(1024)
            if not more:
                raise SshError(self.errors())
            printed += more

    def has_exited(self) -> bool:
        return self._has_output(timeout_s=0) and not self._output.read(1024)

    def errors(self) -> str:
        self._errors.seek(0)
        return self._errors.read().decode(errors="replace")

    def close(self) -> None:
        for file in (self._input, self._output, self._errors):
            file.close()

    def _has_output(self, timeout_s: float) -> bool:
        poller = select.poll()  # `select.select` fails in a process that has many sockets.
        poller.register(self._output, select.POLLIN)
        return bool(poller.poll(timeout_s * 1e3))


_tunnels: dict[str, _Tunnel] = {}  # by URL
_lock = threading.Lock()


def forwarded_socket_path(url: str) -> str:
    """Return a local socket that leads to the daemon. This logs in first if it must."""
    with _lock:
        if url in _tunnels and _tunnels[url].has_exited():
            _tunnels.pop(url).close()
        if url not in _tunnels:
            tunnel = _Tunnel(url)
            try:
                tunnel.wait_until_ready()
            except SshError:
                tunnel.close()
                raise
            _tunnels[url] = tunnel
        return _tunnels[url].socket_path


def with_remote_socket(url: str) -> str:
    """Give a URL that has no path the socket that `docker` would use on the server."""
    if urlsplit(url).path.strip("/"):
        return url
    try:
        reply = subprocess.run(
            [*_ssh_command(url), PRINT_REMOTE_ENDPOINT],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=LOGIN_TIMEOUT_S,
        )
    except FileNotFoundError:
        raise SshError("ssh: not found") from None
    except subprocess.TimeoutExpired:
        raise SshError(f"no login after {LOGIN_TIMEOUT_S} s") from None
    if reply.returncode != 0:
        raise SshError(reply.stderr)
    _, is_found, path = reply.stdout.rpartition("unix://")
    return url.rstrip("/") + (path.strip() if is_found else DEFAULT_REMOTE_SOCKET)


def login_arguments(url: str) -> list[str]:
    parts = urlsplit(url)
    port = ["-p", str(parts.port)] if parts.port else []
    user = ["-l", unquote(parts.username)] if parts.username else []
    return [*port, *user, "--", parts.hostname or ""]


def _ssh_command(url: str, *more_options: str) -> list[str]:
    return ["ssh", *(f"-o{option}" for option in OPTIONS), *more_options, *login_arguments(url)]
