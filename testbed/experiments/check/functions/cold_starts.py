"""Measures more cold starts of the functions whose initialisation a live check has not settled.

A run may start a function only once, and then among many other launches. Here the base and the head
are loaded in turns, each alone on an idle testbed, and no call is made.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from testbed.api.client import Client
from testbed.experiments.check.findings import FunctionFinding, Verdict
from testbed.experiments.check.functions.judge import judge_figure
from testbed.experiments.check.functions.plan import FunctionCheckPlan
from testbed.experiments.check.functions.samples import INIT
from testbed.experiments.compare import running_order
from testbed.experiments.progress import Progress
from testbed.functions.package import Package
from testbed.invoker.engines import EngineSetup
from testbed.local.testbed import TestbedConfig, private_testbed
from testbed.results.statistics import Pair
from testbed.scheduling.core.specs import Requirements
from testbed.scheduling.loading.catalog import DEFAULT_POLICY
from testbed.util.errors import BadInputError
from testbed.util.quantities import Size
from testbed.workload.schema import ClusterEntry

MIN_PAIRS = 4
MAX_PAIRS = 30


def lacks_cold_starts(plan: FunctionCheckPlan, finding: FunctionFinding) -> bool:
    if finding.figure != INIT or finding.measured_alone:
        return False
    is_unmeasured = finding.verdict is None and finding.function in plan.sides.changed
    return is_unmeasured or finding.verdict is Verdict.INCONCLUSIVE


def judge_on_more_cold_starts(
    plan: FunctionCheckPlan,
    findings: Sequence[FunctionFinding],
    setup: EngineSetup,
    progress: Progress,
) -> list[FunctionFinding]:
    """Return a finding in place of each of these. Its pairs are only those measured here."""
    packages = [package for workload in plan.workloads for package in workload.packages.values()]
    cluster = ClusterEntry(invokers=1, memory=Size(max(package.memory for package in packages)))
    progress.begin("Measuring more cold starts", len(findings), "functions")
    results = []
    config = TestbedConfig(cluster, DEFAULT_POLICY, setup)
    with private_testbed(config) as testbed, testbed.client() as client:
        for done, finding in enumerate(findings, 1):
            try:
                result = _judge_initialisation(plan, finding.function, client)
            except BadInputError:
                reason = "it did not load on an idle testbed"
                result = replace(finding, verdict=Verdict.INCONCLUSIVE, reason=reason)
            results.append(replace(result, measured_alone=True))
            progress.reached(done)
    return results


def _judge_initialisation(
    plan: FunctionCheckPlan, function: str, client: Client
) -> FunctionFinding:
    packages = [_standalone(workload.packages[function]) for workload in plan.workloads]
    pairs: list[Pair] = []
    times_ms = {}  # of the pair that is being measured, by side
    for _, side in running_order(MAX_PAIRS, len(packages)):
        times_ms[side] = client.deploy_after_trial(packages[side]).init_ms
        if len(times_ms) < len(packages):
            continue
        pairs.append((times_ms.pop(0), times_ms.pop(1)))
        finding = judge_figure(plan, function, INIT, pairs)
        if len(pairs) >= MIN_PAIRS and finding.verdict is not Verdict.INCONCLUSIVE:
            break
    return finding


def _standalone(package: Package) -> Package:
    """Drop the settings that would launch other containers, or that need the workload's cluster."""
    return replace(
        package,
        min_containers=0,
        every_s=None,
        cron="",
        routes=[],
        reserved_concurrency=None,
        needs=Requirements(),
    )
