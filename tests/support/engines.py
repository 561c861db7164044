"""Docker daemons that a test may harm: private ones, and a proxy in front of the machine's."""

import json
import os
import secrets
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingUnixStreamServer
from tempfile import TemporaryDirectory

from docker import APIClient

from testbed.invoker.dockerd.client import DOCKER_ERRORS
from tests.support.driver import eventually

CHUNK_BYTES = 2**16
# A function that tells what network it has.
NETWORK_PROBE = """
import socket
def main(params):
    try:
        host = socket.gethostbyname("host.docker.internal")
    except OSError:
        host = None
    return {"interfaces": sorted(name for _, name in socket.if_nameindex()), "host": host}
"""

# These scripts run in a daemon's own mount namespace, with its folder as $FOLDER.
# One stack file names the socket on all nodes, so it is linked to a path that is the same for all.
PREPARE_HOST = """
set -e
ip link set lo up
hostname "$NAME"
mount -t tmpfs tmpfs /mnt
ln -s "$FOLDER/docker.sock" /mnt/docker.sock
"""
# The daemon sees the unpacked programs and libraries in place of the machine's. It sees none of
# the machine's sockets or state, so dockerd starts a containerd of its own.
USE_UNPACKED_PACKAGES = """
mount -t overlay overlay -o "lowerdir=$PACKAGES/usr:/usr" /usr
mount -t overlay overlay -o "lowerdir=/etc:$PACKAGES/etc" /etc
for folder in /run /var/lib /var/cache /dev/shm; do mount -t tmpfs tmpfs $folder; done
export PATH=/usr/sbin:/usr/bin
"""
GIVE_NOBODY_SUBORDINATE_IDS = """
chmod 711 "$FOLDER"
echo nobody:200000:65536 > "$FOLDER/ids"
mount --bind "$FOLDER/ids" /etc/subuid
mount --bind "$FOLDER/ids" /etc/subgid
"""
# Podman's own ulimits are higher than some machines allow.
PODMAN_CONFIG = """
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "runc"
[network]
firewall_driver = "iptables"
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=32768:32768"]
"""
# Docker allows plain HTTP to a registry on loopback by itself.
PODMAN_REGISTRIES = """
[[registry]]
location = "127.0.0.1"
insecure = true
"""


class PrivateDaemon:
    """A dockerd in a network namespace of its own, away from the machine's bridge and firewall.

    `api` is its client, and `enter` is the prefix that runs a command in its namespace. `config`
    is its daemon.json.
    """

    def __init__(self, config=None):
        self.name = _new_namespace_name()
        self._config = {"storage-driver": "overlay2", **(config or {})}
        self._script = PREPARE_HOST
        self._input = subprocess.DEVNULL
        if "userns-remap" in self._config:
            self._script += GIVE_NOBODY_SUBORDINATE_IDS
        # pytest's temporary paths are too long for a socket.
        self._temporary = TemporaryDirectory(ignore_cleanup_errors=True)
        self.folder = Path(self._temporary.name)
        self._environment = {"NAME": self.name, "FOLDER": str(self.folder)}
        self.endpoint = f"unix://{self.folder}/docker.sock"
        self.enter = ["nsenter", f"--net=/run/netns/{self.name}"]

    def __enter__(self):
        subprocess.run(["ip", "netns", "add", self.name], check=True)
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        subprocess.run(["ip", "netns", "delete", self.name], check=True)
        self._temporary.cleanup()

    def start(self):
        command = [*self.enter, "unshare", "--mount", "--uts"]
        command += ["sh", "-c", self._script + 'exec "$@"', "sh", *self._command()]
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                command,
                stdin=self._input,
                stdout=log,
                stderr=log,
                env=os.environ | self._environment,
            )
        self.api = eventually(self._try_to_connect)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def all_containers(self):
        return self.api.containers(all=True)

    def _command(self):
        config_file = self.folder / "daemon.json"
        config_file.write_text(json.dumps(self._config))
        options = {
            "config-file": config_file,
            "data-root": self.folder / "data",
            "exec-root": self.folder / "exec",
            "pidfile": self.folder / "pid",
            "host": self.endpoint,
            "containerd-namespace": self.name,
            "containerd-plugins-namespace": f"{self.name}-plugins",
        }
        return ["dockerd", *(f"--{option}={value}" for option, value in options.items())]

    def _try_to_connect(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        with suppress(*DOCKER_ERRORS):
            return APIClient(self.endpoint, version="auto")


class CurrentDocker(PrivateDaemon):
    """The dockerd that is unpacked in the folder `packages`, with the containerd image store."""

    def __init__(self, packages):
        features = {"containerd-snapshotter": True}
        super().__init__({"storage-driver": "overlayfs", "features": features})
        self._script += USE_UNPACKED_PACKAGES
        self._environment["PACKAGES"] = str(packages)


class Podman(PrivateDaemon):
    """The Docker-compatible service of the Podman that is unpacked in the folder `packages`."""

    def __init__(self, packages):
        super().__init__()
        self._script += USE_UNPACKED_PACKAGES
        self._environment["PACKAGES"] = str(packages)
        self._environment["CONTAINERS_CONF"] = str(self.folder / "containers.conf")
        self._environment["CONTAINERS_REGISTRIES_CONF"] = str(self.folder / "registries.conf")

    def stop(self):
        # Podman's containers would outlive its service.
        if self._process.poll() is None:
            for container in self.api.containers(all=True):
                self.api.remove_container(container, force=True)
        super().stop()

    def all_containers(self):
        """Only Podman's own API lists the containers that builds have left."""
        url = f"{self.api.base_url}/v4.0.0/libpod/containers/json?all=true&external=true"
        return self.api.get(url).json()

    def _command(self):
        (self.folder / "containers.conf").write_text(PODMAN_CONFIG)
        (self.folder / "registries.conf").write_text(PODMAN_REGISTRIES)
        storage = [f"--root={self.folder}/data", "--storage-driver=overlay"]
        return ["podman", *storage, "system", "service", "--time=0", self.endpoint]


class Network:
    """A switch between private daemons, in another namespace. `addresses` has each daemon's."""

    def __init__(self, daemons):
        self.name = _new_namespace_name()
        self.addresses = {daemon: f"192.0.2.{number}" for number, daemon in enumerate(daemons, 1)}

    def __enter__(self):
        subprocess.run(["ip", "netns", "add", self.name], check=True)
        _ip(self.name, "link add switch up type bridge")
        for daemon, address in self.addresses.items():
            host = daemon.name
            _ip(self.name, f"link add {host} up type veth peer name eth0 netns {host}")
            self.plug_in(daemon)
            _ip(host, f"address add {address}/24 dev eth0")
            _ip(host, "link set eth0 up")
            _ip(host, "link set lo up")
        return self

    def __exit__(self, *_):
        subprocess.run(["ip", "netns", "delete", self.name], check=True)

    def plug_in(self, daemon):
        _ip(self.name, f"link set {daemon.name} master switch")

    def unplug(self, daemon):
        """Drops the daemon's packets silently, so that no connection is reset."""
        _ip(self.name, f"link set {daemon.name} nomaster")


def _new_namespace_name():
    return f"testbed-{secrets.token_hex(3)}"


def _ip(namespace, command):
    subprocess.run(["ip", "-netns", namespace, *command.split()], check=True)


class Proxy(ThreadingUnixStreamServer):
    """Relays requests to a daemon, and can hold back a request to create a container.

    `is_holding` is set when such a request arrives, and `has_let_through` when the daemon has
    answered it.
    """

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, path, real_endpoint):
        super().__init__(str(path), _Relay)
        self.endpoint = f"unix://{path}"
        self.real_path = real_endpoint.removeprefix("unix://")
        self.is_holding = threading.Event()
        self.has_let_through = threading.Event()
        self._gates = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_close(self):
        self.shutdown()  # Otherwise the serving thread would spin on the closed socket.
        super().server_close()

    def hold_next_create(self):
        """Returns an event. Setting it sends the request on, even if its sender has given up."""
        gate = threading.Event()
        self._gates.append(gate)
        return gate

    def take_gate(self, request):
        if self._gates and b"/containers/create" in request:
            return self._gates.pop()
        return None


class _Relay(BaseRequestHandler):
    def handle(self):
        proxy = self.server
        client = self.request
        first_chunk = client.recv(CHUNK_BYTES)
        gate = proxy.take_gate(first_chunk)
        if gate:
            proxy.is_holding.set()
            gate.wait()
        with socket.socket(socket.AF_UNIX) as daemon:
            daemon.connect(proxy.real_path)
            daemon.sendall(first_chunk)
            threading.Thread(target=_copy, args=(client, daemon), daemon=True).start()
            if gate and daemon.recv(1, socket.MSG_PEEK):
                proxy.has_let_through.set()
            _copy(daemon, client)


def _copy(source, target):
    with suppress(OSError):
        while chunk := source.recv(CHUNK_BYTES):
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)
