"""The network settings that mean the same on each daemon."""

from typing import Any

from docker import APIClient

from testbed.functions.package import NO_NETWORK
from testbed.invoker.dockerd.traits import HOST_NAME, PODMAN, Traits
from testbed.scheduling.core.specs import DEFAULT_NETWORK
from testbed.util.constants import LOOPBACK


def network_mode(network: str, traits: Traits) -> str | None:
    """Return None for no network at all, which starts much faster than the network "none"."""
    if network == NO_NETWORK and traits.product != PODMAN:  # Podman would give it the bridge.
        return None
    if network == DEFAULT_NETWORK and not traits.has_bridge:
        return NO_NETWORK
    return network


def extra_hosts(api: APIClient, mode: str | None, traits: Traits) -> list[str]:
    """Define the name of the user's machine, unless the daemon has a better address for it."""
    if mode is None or mode == NO_NETWORK or mode.startswith("container:") or traits.is_desktop:
        return []
    if mode == "host":
        return [f"{HOST_NAME}:{LOOPBACK}"]
    if traits.product == PODMAN:
        return []
    if traits.has_bridge:
        return [f"{HOST_NAME}:host-gateway"]
    # host-gateway is the default bridge's address, so the network's own gateway takes its place.
    subnets: list[dict[str, Any]] = api.inspect_network(mode)["IPAM"]["Config"] or []
    return [f"{HOST_NAME}:{subnet['Gateway']}" for subnet in subnets if subnet.get("Gateway")]
