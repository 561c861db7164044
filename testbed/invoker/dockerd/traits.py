"""How one daemon differs from another, as its own /info and /version tell."""

import platform
import socket
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from testbed.invoker.dockerd.endpoint import Endpoint

DOCKER = "Docker"
DOCKER_DESKTOP = "Docker Desktop"
PODMAN = "Podman"
# These run the daemon in a VM. Each is known by a part of its host's name or operating system.
DESKTOP_PRODUCTS = {
    "docker desktop": DOCKER_DESKTOP,
    "rancher desktop": "Rancher Desktop",
    "lima-rancher-desktop": "Rancher Desktop",
    "colima": "Colima",
    "orbstack": "OrbStack",
}
HOST_NAME = "host.docker.internal"
CONTAINERD = "containerd"
CONTAINERD_STATUS = ["driver-type", "io.containerd.snapshotter.v1"]
IMAGE_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm", "i686": "386"}


class Traits(Struct, frozen=True):
    """The defaults describe an ordinary Docker on this Linux machine."""

    product: str = DOCKER
    store: str = ""  # of images
    cgroup_version: str = ""
    architecture: str = ""  # as images name it, such as amd64
    data_folder: str = ""
    is_local: bool = True  # It runs on this kernel: neither in a VM nor on another machine.
    is_desktop: bool = False  # It is in a VM, which defines HOST_NAME as the user's loopback.
    is_rootless: bool = False
    remaps_users: bool = False
    has_bridge: bool = True
    can_pause: bool = True
    can_limit_memory: bool = True
    can_limit_processes: bool = True

    @property
    def platform(self) -> str:
        return f"linux/{self.architecture}"

    @property
    def shares_loopback(self) -> bool:
        """Whether a container on the network `host` has this machine's loopback."""
        return self.is_local and not (self.is_desktop or self.is_rootless or self.remaps_users)


def read_traits(
    endpoint: Endpoint, info: Mapping[str, Any], version: Mapping[str, Any], has_bridge: bool
) -> Traits:
    security = {option.split(",")[0] for option in info.get("SecurityOptions") or []}
    is_rootless = "name=rootless" in security
    cgroup_version = info.get("CgroupVersion") or "1"
    # On cgroup v1 only root can make cgroups. Podman reports their limits all the same.
    has_cgroups = info.get("CgroupDriver") != "none" and not (is_rootless and cgroup_version == "1")
    has_containerd_store = CONTAINERD_STATUS in (info.get("DriverStatus") or [])
    # An invoker in a container has a host name of its own, but is given the daemon's socket.
    may_be_local = endpoint.scheme == "unix" or info["Name"] == socket.gethostname()
    product = _product(info, version)
    is_podman_machine = product == PODMAN and may_be_local and platform.system() != "Linux"
    return Traits(
        product=product,
        store=CONTAINERD if has_containerd_store else info["Driver"],
        cgroup_version=cgroup_version,
        architecture=image_architecture(info["Architecture"]),
        data_folder=info["DockerRootDir"],
        is_local=may_be_local and info["KernelVersion"] == platform.release(),
        is_desktop=product in DESKTOP_PRODUCTS.values() or is_podman_machine,
        is_rootless=is_rootless,
        remaps_users="name=userns" in security,
        has_bridge=has_bridge,
        can_pause=has_cgroups,
        can_limit_memory=has_cgroups and bool(info.get("MemoryLimit")),
        can_limit_processes=has_cgroups and bool(info.get("PidsLimit")),
    )


def image_architecture(machine: str) -> str:
    """Docker and Linux say x86_64 where Podman and images say amd64."""
    return IMAGE_ARCHITECTURES.get(machine, machine)


def shortcomings(traits: Traits) -> list[str]:
    """Say what functions lack on this daemon, each with its remedy."""
    limits = {"memory": traits.can_limit_memory, "processes": traits.can_limit_processes}
    unlimited = " or ".join(name for name, is_enforced in limits.items() if not is_enforced)
    if not traits.is_rootless:
        remedy = "turn on the kernel's cgroup controllers, such as with cgroup_enable=memory"
    elif traits.cgroup_version == "1":
        remedy = "rootless, that needs cgroup v2: boot with systemd.unified_cgroup_hierarchy=1"
    else:
        remedy = "run it under systemd, with Delegate=memory pids in user@.service"
    found = []
    if unlimited:
        found.append(f"{traits.product} cannot limit a function's {unlimited}; {remedy}")
    if not traits.can_pause:
        found.append(f"{traits.product} cannot pause, so idle functions keep running; {remedy}")
    if not traits.has_bridge:
        found.append(
            f"{traits.product} has no default bridge, so a function has no network unless you "
            "deploy it with --network host, or with a network from `docker network create`"
        )
    if not traits.is_local and not traits.is_desktop:
        found.append(
            f"{traits.product} is on another machine, which is where {HOST_NAME}, --network host "
            "and debug ports lead; `ssh -L` and `ssh -R` can forward a port"
        )
    return found


def _product(info: Mapping[str, Any], version: Mapping[str, Any]) -> str:
    if any(PODMAN in component["Name"] for component in version.get("Components") or []):
        return PODMAN
    host = f"{info['Name']} {info['OperatingSystem']}".lower()
    return next((name for part, name in DESKTOP_PRODUCTS.items() if part in host), DOCKER)
