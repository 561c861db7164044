"""The function that the benchmarks call, and a testbed that has it."""

from collections.abc import Iterator
from contextlib import contextmanager

from testbed.client import Client
from testbed.experiment.local import Blueprint, private_testbed
from testbed.invoker.engines import EngineSetup
from testbed.load.schema import ClusterEntry
from testbed.package import ENTRY, NO_NETWORK, Package
from testbed.policies.catalog import DEFAULT_POLICY

NOOP = Package("noop", {ENTRY: b"def main(params):\n    return {}\n"}, network=NO_NETWORK)


@contextmanager
def testbed_with_noop(
    engine: EngineSetup, stem_cells: int = 0, invokers: int = 4
) -> Iterator[Client]:
    blueprint = Blueprint(
        ClusterEntry(invokers, stem_cells=stem_cells), DEFAULT_POLICY, engine, functions=[NOOP]
    )
    with private_testbed(blueprint) as testbed, testbed.client() as client:
        yield client
