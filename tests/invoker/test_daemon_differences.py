"""Daemons that cannot run here, from replies made up after their documentation."""

import platform
import socket
from types import SimpleNamespace

import msgspec
import psutil
import pytest

from testbed.api.status import EngineInfo
from testbed.experiments.soak.functions import network_to_counter
from testbed.invoker.conditions import read_conditions
from testbed.invoker.dockerd import troubleshooting
from testbed.invoker.dockerd.endpoint import Endpoint, TlsFiles
from testbed.invoker.dockerd.networking import extra_hosts, network_mode
from testbed.invoker.dockerd.selection import parse_endpoint
from testbed.invoker.dockerd.traits import Traits, read_traits, shortcomings
from testbed.invoker.engines import EngineSetup
from testbed.invoker.engines.docker import DockerSandbox
from testbed.invoker.images.pip import redirect_loopback
from testbed.scheduler.pressure import PressureTaints
from testbed.scheduling.placement.settings import Pressure
from testbed.util.errors import UnavailableError
from tests.support.virtual_time import in_virtual_time

UBUNTU = {
    "Name": "laptop",
    "OperatingSystem": "Ubuntu 24.04 LTS",
    "KernelVersion": platform.release(),
    "Architecture": "x86_64",
    "Driver": "overlay2",
    "DockerRootDir": "/var/lib/docker",
    "CgroupDriver": "systemd",
    "CgroupVersion": "2",
    "MemoryLimit": True,
    "PidsLimit": True,
    "SecurityOptions": ["name=seccomp,profile=builtin", "name=cgroupns"],
}
IN_A_VM = {"KernelVersion": "6.10.14-linuxkit", "Architecture": "aarch64"}
ROOTLESS = {"SecurityOptions": ["name=rootless"]}
NO_CGROUPS = {"CgroupDriver": "none", "MemoryLimit": False, "PidsLimit": False}


def traits_of(changes, url="unix:///docker.sock", component="Engine"):
    version = {"Components": [{"Name": component}]}
    return read_traits(Endpoint(url), UBUNTU | changes, version, has_bridge=True)


def test_docker_on_cgroup_v2_lacks_nothing():
    traits = traits_of({})
    assert (traits.product, traits.cgroup_version, traits.platform) == (
        "Docker",
        "2",
        "linux/amd64",
    )
    assert shortcomings(traits) == []
    assert extra_hosts(None, "bridge", traits) == ["host.docker.internal:host-gateway"]
    assert network_to_counter(traits) == "host"


@pytest.mark.parametrize(
    ("changes", "product"),
    [
        ({"Name": "docker-desktop", "OperatingSystem": "Docker Desktop"}, "Docker Desktop"),
        ({"Name": "lima-rancher-desktop"}, "Rancher Desktop"),
        ({"OperatingSystem": "Rancher Desktop WSL Distribution"}, "Rancher Desktop"),
        ({"Name": "colima-work"}, "Colima"),
        ({"Name": "orbstack", "OperatingSystem": "OrbStack"}, "OrbStack"),
    ],
)
def test_a_desktop_product_keeps_its_own_name_for_the_users_machine(changes, product):
    traits = traits_of(IN_A_VM | changes)
    assert (traits.product, traits.platform) == (product, "linux/arm64")
    assert extra_hosts(None, "bridge", traits) == []
    assert network_to_counter(traits) == "bridge"
    assert shortcomings(traits) == []


def test_podman_on_a_mac_is_in_a_vm(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    traits = traits_of(IN_A_VM, component="Podman Engine")
    assert traits.is_desktop
    assert network_mode("none", traits) == "none"


@pytest.mark.parametrize(
    ("changes", "can_pause", "way_out"),
    [
        (ROOTLESS | NO_CGROUPS | {"CgroupVersion": "1"}, False, "needs cgroup v2"),
        (ROOTLESS | {"CgroupVersion": "1"}, False, "needs cgroup v2"),
        (ROOTLESS | {"MemoryLimit": False}, True, "Delegate=memory"),
        ({"MemoryLimit": False}, True, "cgroup_enable=memory"),
    ],
)
def test_a_limit_that_cannot_be_enforced_is_named_with_the_way_out(changes, can_pause, way_out):
    first, *others = shortcomings(traits_of(changes))
    assert "cannot limit a function's memory" in first
    assert way_out in first
    assert any("cannot pause" in other for other in others) != can_pause


@in_virtual_time
async def test_a_daemon_with_no_cgroups_is_not_asked_to_pause_or_to_limit():
    requests = []

    async def request(operation):
        requests.append(operation)

    for changes, expected in [(ROOTLESS | NO_CGROUPS, 0), ({}, 3)]:
        engine = SimpleNamespace(
            setup=EngineSetup(None, traits=traits_of(changes)), request=request
        )
        sandbox = DockerSandbox(engine, {"name": "c1"}, listener=None)
        await sandbox.pause()
        await sandbox.resume()
        await sandbox.limit_memory(2**27)
        assert len(requests) == expected


def test_an_engine_on_another_machine_has_no_readings_no_pressure_and_no_soak():
    traits = traits_of({"Name": f"not-{socket.gethostname()}"}, url="ssh://far/docker.sock")
    [warning] = shortcomings(traits)
    assert "on another machine" in warning
    conditions = read_conditions(traits)
    assert not conditions.is_measured
    assert PressureTaints(Pressure()).change_for(conditions, now=0) is None
    with pytest.raises(UnavailableError, match="cannot use an engine that is remote"):
        network_to_counter(traits)


def test_processes_that_a_container_cannot_see_are_counted(monkeypatch):
    on_host = len(psutil.pids())
    monkeypatch.setattr(psutil, "pids", lambda: [1])
    conditions = read_conditions(Traits(data_folder="/out/of/sight"))
    assert conditions.processes > on_host / 2
    assert conditions.disk_free > 0


def test_pip_in_a_vm_reaches_the_users_loopback_by_name():
    settings = {
        "PIP_INDEX_URL": "http://me:secret@localhost:3141/simple",
        "PIP_EXTRA_INDEX_URL": "https://localhost.example/simple",
        "PIP_TRUSTED_HOST": "mirror",
        "https_proxy": "http://127.0.0.1:3128",
        "no_proxy": "localhost",
    }
    assert redirect_loopback(settings) == settings | {
        "PIP_INDEX_URL": "http://me:secret@host.docker.internal:3141/simple",
        "PIP_TRUSTED_HOST": "mirror host.docker.internal",
        "https_proxy": "http://host.docker.internal:3128",
    }


@pytest.mark.parametrize(
    ("written", "has_tls", "meant"),
    [
        ("unix://", False, "unix:///var/run/docker.sock"),
        ("http+unix:///a/b.sock", False, "unix:///a/b.sock"),
        ("tcp://far", False, "tcp://far:2375"),
        ("tcp://far", True, "tcp://far:2376"),
        ("far:99", False, "tcp://far:99"),
        ("tcp://:99", False, "tcp://127.0.0.1:99"),
        ("http://[::1]:99/", False, "tcp://[::1]:99"),
        ("ssh://me@far:22/a.sock", False, "ssh://me@far:22/a.sock"),
    ],
)
def test_an_address_is_read_as_docker_reads_it(written, has_tls, meant):
    tls = TlsFiles("ca", "cert", "key") if has_tls else None
    assert parse_endpoint(written, tls) == Endpoint(meant, tls)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("/var/run/docker.sock", "must begin with unix://"),
        ("npipe:////./pipe/docker_engine", "must begin with unix://"),
        ("tcp://far:port", "is not valid"),
        ("ssh://me:secret@far", "cannot hold a password"),
    ],
)
def test_a_bad_address_is_refused(written, message):
    with pytest.raises(UnavailableError, match=message):
        parse_endpoint(written)


@pytest.mark.parametrize(
    ("path", "product"),
    [(".docker/run/docker.sock", "Docker Desktop"), ("podman/podman.sock", "Podman")],
)
def test_a_socket_that_is_not_selected_is_pointed_out(tmp_path_factory, monkeypatch, path, product):
    folder = tmp_path_factory.mktemp("h")  # A socket's path must be short.
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(folder))
    (folder / path).parent.mkdir(parents=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / path))
    chosen = Endpoint(f"unix://{folder}/none.sock")
    message = troubleshooting.explain_unreachable(chosen, FileNotFoundError(2, "No such file"))
    assert f"{product} has a socket, which `export DOCKER_HOST=unix://{folder / path}`" in message


def test_a_setup_that_an_earlier_release_stored_still_leads_to_its_daemon():
    info = EngineInfo("docker", "id", "unix:///a.sock", "20.10", cores=1, memory=1)
    stored = msgspec.json.encode({"info": info, "api_version": "1.41"})
    assert msgspec.json.decode(stored, type=EngineSetup).endpoint == Endpoint("unix:///a.sock")
