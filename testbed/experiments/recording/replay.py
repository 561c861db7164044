"""The keys of a workload that replays measured calls, for a recording or a locustfile's run."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from testbed.experiments.recording.measure import Measurements
from testbed.functions.package import DEFAULT_MEMORY, MAX_TIMEOUT
from testbed.platforms.costs import Costs
from testbed.results.metrics import FAILED_REQUESTS
from testbed.scheduling.core.outcomes import Origin
from testbed.scheduling.core.pod_spec import Scheduling
from testbed.scheduling.core.specs import DEFAULT_IMAGE, FunctionSpec
from testbed.sim.local_costs import find_costs
from testbed.util.quantities import Duration, Millicores, Size
from testbed.util.text import format_list
from testbed.workload.recording import Recording

INIT_DECIMALS = 4


def function_entries(
    specs: Mapping[str, FunctionSpec],
    measurements: Measurements,
    init_s: Mapping[str, float],
    platform_costs: Costs | None,
) -> list[dict[str, Any]]:
    """The `functions` section. `init_s` is as measured, on the platform with these costs."""
    # The simulator adds a platform's own time to load a function, which the measurement includes.
    loading_s = (platform_costs or find_costs(None)).init_ms / 1e3
    with_minimum = [name for name, spec in specs.items() if spec.min_containers]
    entries = []
    for name in sorted({*measurements.functions, *with_minimum}):
        entry = _function_entry(specs.get(name) or _spec_from_records(name, measurements))
        if name in init_s:
            entry["init"] = Duration(round(max(0.0, init_s[name] - loading_s), INIT_DECIMALS))
        entries.append(msgspec.to_builtins(entry, enc_hook=str))
    return entries


def _spec_from_records(name: str, measurements: Measurements) -> FunctionSpec:
    return FunctionSpec(
        name,
        revision="",
        memory=measurements.memory.get(name, DEFAULT_MEMORY),
        timeout_s=MAX_TIMEOUT,
        concurrency=measurements.concurrency.get(name, 1),
    )


def _function_entry(spec: FunctionSpec) -> dict[str, Any]:
    """A synthetic function that the scheduler treats as it did this one. It has no timer."""
    entry: dict[str, Any] = {
        "name": spec.name,
        "memory": Size(spec.memory),
        "timeout": Duration(spec.timeout_s),
        "concurrency": spec.concurrency,
        # These are written even if unset, so that `functions.*.KEY` reaches every function.
        "min_containers": spec.min_containers,
        "keep_alive": None if spec.keep_alive_s is None else Duration(spec.keep_alive_s),
        "reserved_concurrency": spec.reserved_concurrency,
        # Functions share stem cells only if these two are the same.
        "network": spec.network,
    }
    if spec.trigger:
        entry["trigger"] = spec.trigger
    if spec.image != DEFAULT_IMAGE:
        entry["image"] = spec.base or f"recorded:{spec.image}"
    entry |= msgspec.to_builtins(spec.needs, enc_hook=str)
    if spec.needs.scheduling == Scheduling():
        entry.pop("scheduling", None)
    if spec.needs.cpu:
        entry["cpu"] = Millicores(spec.needs.cpu)
    return entry


def unknown_settings_notes(
    specs: Mapping[str, FunctionSpec], measurements: Measurements
) -> Iterator[str]:
    unknown = [name for name in measurements.functions if name not in specs]
    if unknown:
        yield (
            f"The settings of {format_list(unknown)} were never seen, so a replay has only the "
            "memory and the concurrency that the calls show."
        )


def expected_failures(recording: Recording, warmup_s: float = 0.0) -> dict[str, str]:
    """An `expect` that allows the recorded failures, since every replay repeats them."""
    failed = sum(
        call.failure is not None and call.origin is Origin.LOAD and call.at_s >= warmup_s
        for call in recording.calls
    )
    return {FAILED_REQUESTS: f"<= {failed}"} if failed else {}
