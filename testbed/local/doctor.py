"""Checks that this machine can run a testbed, by running one."""

import platform
import time
from collections.abc import Callable, Iterator

from testbed.functions.package import Package
from testbed.functions.synthetic import synthetic_code
from testbed.invoker.dockerd.traits import Traits, image_architecture
from testbed.invoker.engines import EngineSetup, engine_class
from testbed.local.testbed import TestbedConfig, private_testbed
from testbed.scheduling.loading.catalog import DEFAULT_POLICY
from testbed.util.errors import UnavailableError
from testbed.workload.schema import ClusterEntry


def run_diagnostics(engine_kind: str, notify: Callable[[str], None]) -> Iterator[tuple[str, str]]:
    """Yields the name and details of each check as it passes. The first failure raises."""
    yield "Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"

    engine = engine_class(engine_kind).prepare(notify)
    info = engine.info
    capacity = f"{info.cores} cores, {info.memory / 2**30:.1f} GiB"
    name = engine.traits.product if engine.base else info.kind
    with_tls = " with TLS" if engine.tls else ""
    yield "Engine", f"{name} {info.version} at {info.endpoint}{with_tls} ({capacity})"
    if engine.base:
        yield "Setup", _describe_setup(engine.traits)
        yield "Base", engine.base
        yield "Image", engine.image

    yield "Function", f"a cold start answered in {_measure_cold_start_ms(engine):.0f} ms"


def _describe_setup(traits: Traits) -> str:
    facts = [traits.platform, f"{traits.store} image store", f"cgroup v{traits.cgroup_version}"]
    own_architecture = image_architecture(platform.machine())
    notes = {
        "rootless": traits.is_rootless,
        "userns-remap": traits.remaps_users,
        "no default bridge": not traits.has_bridge,
        "in a VM": traits.is_desktop,
        f"base images are pulled, since this Python is for {own_architecture}": (
            traits.architecture != own_architecture
        ),
    }
    return ", ".join(facts + [note for note, applies in notes.items() if applies])


def _measure_cold_start_ms(engine: EngineSetup) -> float:
    config = TestbedConfig(ClusterEntry(invokers=1), DEFAULT_POLICY, engine)
    with private_testbed(config) as testbed, testbed.client() as client:
        client.deploy(Package("probe", synthetic_code(0, 0)))
        started_at = time.perf_counter()
        call = client.invoke("probe")
        elapsed_s = time.perf_counter() - started_at
    if call.failure is not None:
        raise UnavailableError(f"a trial function failed: {call.failure.message}")
    return elapsed_s * 1e3
