"""Docker daemons that a test may harm: a private one, and a proxy in front of the real one."""

import secrets
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingUnixStreamServer
from tempfile import TemporaryDirectory

from testbed.invoker.engines.docker_daemon import FAILURES, connect
from tests.driver import eventually


class PrivateDaemon:
    """It has a network namespace of its own, so it cannot touch the machine's bridge or rules."""

    def __init__(self, storage_driver):
        self.name = f"testbed-{secrets.token_hex(3)}"
        self._folder = TemporaryDirectory(ignore_cleanup_errors=True)  # sockets need short paths
        self.endpoint = f"unix://{self._folder.name}/docker.sock"
        self._storage_driver = storage_driver

    def __enter__(self):
        subprocess.run(["ip", "netns", "add", self.name], check=True)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        subprocess.run(["ip", "netns", "delete", self.name], check=True)
        self._folder.cleanup()

    def start(self):
        folder = Path(self._folder.name)
        (folder / "empty.json").write_text("{}")
        options = {
            "config-file": folder / "empty.json",
            "storage-driver": self._storage_driver,
            "data-root": folder / "data",
            "exec-root": folder / "exec",
            "pidfile": folder / "pid",
            "host": self.endpoint,
            "containerd-namespace": self.name,
            "containerd-plugins-namespace": f"{self.name}-plugins",
        }
        command = ["nsenter", f"--net=/run/netns/{self.name}", "unshare", "--mount", "dockerd"]
        with (folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [*command, *(f"--{key}={value}" for key, value in options.items())], stderr=log
            )
        self.api = eventually(self._connection)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def _connection(self):
        assert self._process.poll() is None, Path(self._folder.name, "log").read_text()
        with suppress(*FAILURES):
            return connect(self.endpoint, "auto")


class Proxy(ThreadingUnixStreamServer):
    """Passes everything on, except that it can hold back a request to create a container."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, path, real_endpoint):
        super().__init__(str(path), _Relay)
        self.endpoint = f"unix://{path}"
        self.real_path = real_endpoint.removeprefix("unix://")
        self.is_holding, self.has_let_through = threading.Event(), threading.Event()
        self._gates = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def hold_next_create(self):
        """Until the event that this returns is set, even if its sender has given up by then."""
        self._gates.append(gate := threading.Event())
        return gate

    def take_gate(self, request):
        return self._gates.pop() if self._gates and b"/containers/create" in request else None


class _Relay(BaseRequestHandler):
    def handle(self):
        proxy, start = self.server, self.request.recv(2**16)
        if gate := proxy.take_gate(start):
            proxy.is_holding.set()
            gate.wait()
        with socket.socket(socket.AF_UNIX) as daemon:
            daemon.connect(proxy.real_path)
            daemon.sendall(start)
            threading.Thread(target=_copy, args=(self.request, daemon), daemon=True).start()
            if gate and daemon.recv(1, socket.MSG_PEEK):
                proxy.has_let_through.set()
            _copy(daemon, self.request)


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(2**16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
