"""Finds the Docker daemon that the user has chosen, or says why it cannot be used."""

from collections.abc import Mapping
from typing import Any

from docker import APIClient

from testbed.api.status import EngineInfo
from testbed.invoker.dockerd.client import DOCKER_ERRORS, connect, read_version
from testbed.invoker.dockerd.endpoint import Endpoint
from testbed.invoker.dockerd.selection import chosen_endpoint
from testbed.invoker.dockerd.ssh_tunnel import with_remote_socket
from testbed.invoker.dockerd.traits import PODMAN, Traits, read_traits
from testbed.invoker.dockerd.troubleshooting import explain_unreachable
from testbed.invoker.engines import EngineSetup
from testbed.util.errors import UnavailableError

PROBE_TIMEOUT_S = 20  # A Docker Desktop that is asleep takes up to 10 s to wake.


def find_daemon() -> tuple[APIClient, EngineSetup]:
    """Return a client, and a setup that has no image yet."""
    endpoint = chosen_endpoint()
    try:
        if endpoint.scheme == "ssh":
            endpoint = Endpoint(with_remote_socket(endpoint.url))
        version = read_version(endpoint, PROBE_TIMEOUT_S)
        api_version = version["ApiVersion"]
        with connect(endpoint, api_version, PROBE_TIMEOUT_S) as probe:
            daemon = probe.info()
            networks = probe.networks()
    except DOCKER_ERRORS as error:
        raise UnavailableError(explain_unreachable(endpoint, error)) from None
    if daemon["OSType"] != "linux":
        raise UnavailableError(f"Docker at {endpoint.url} must be switched to Linux containers")
    has_bridge = any(network["Name"] == "bridge" for network in networks)
    traits = read_traits(endpoint, daemon, version, has_bridge)
    info = EngineInfo(
        kind="docker",
        id=_engine_id(daemon, traits),
        endpoint=endpoint.url,
        version=daemon["ServerVersion"],
        cores=daemon["NCPU"],
        memory=daemon["MemTotal"],
    )
    setup = EngineSetup(info, api_version=api_version, tls=endpoint.tls, traits=traits)
    return connect(endpoint, api_version), setup


def _engine_id(daemon: Mapping[str, Any], traits: Traits) -> str:
    """Cloned machines share an ID, but not a name. Podman makes up a new ID for each reply."""
    within_host = traits.data_folder if traits.product == PODMAN else daemon["ID"]
    return f"{daemon['Name']}/{within_host}"
