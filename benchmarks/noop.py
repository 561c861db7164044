"""The function that the live benchmarks call, and a testbed that has it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from testbed.api.client import Client
from testbed.functions.entry import PYTHON_ENTRY
from testbed.functions.package import NO_NETWORK, Package
from testbed.invoker.engines import EngineSetup
from testbed.invoker.engines.docker import DockerEngine
from testbed.local.testbed import TestbedConfig, private_testbed
from testbed.scheduling.loading.catalog import DEFAULT_POLICY
from testbed.workload.schema import ClusterEntry

NOOP = Package("noop", {PYTHON_ENTRY: b"def main(params):\n    return {}\n"}, network=NO_NETWORK)


@cache
def docker_engine() -> EngineSetup:
    return DockerEngine.prepare(print)


@contextmanager
def testbed_with_noop(
    stem_cells: int = 0, invokers: int = 4, policy: str = DEFAULT_POLICY
) -> Iterator[Client]:
    cluster = ClusterEntry(invokers, stem_cells=stem_cells)
    config = TestbedConfig(cluster, policy, docker_engine(), functions=[NOOP])
    with private_testbed(config) as testbed, testbed.client() as client:
        yield client
