"""Finds the keys of a workload that can have no effect on a run.

Each rule yields keys and a reason. A flag that sets only such keys is refused. The same keys in a
file get a warning, since one file may serve live runs, simulations and `testbed up`.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from testbed.api.models import InvokerChange
from testbed.functions.synthetic import DURATION_PARAMETER
from testbed.scheduling.core.pod_spec import DEFAULT_PROFILE
from testbed.util.key_origins import join_keys
from testbed.util.text import format_duration, format_list
from testbed.util.yaml_syntax import KeyPath
from testbed.workload.call_graph import CallGraph, has_timer
from testbed.workload.loader import Workload
from testbed.workload.patterns import Pattern
from testbed.workload.schema import TraceEntry
from testbed.workload.traces.loaded import PerCallTrace
from testbed.workload.traces.recorded import RecordedTrace

RUNS_NO_CODE = "the simulator runs no code; leave out --sim to run it"
DEFINING_KEYS = {"code", "protocol", "handler", "command", "container_port", "routes"}


class UnusedKey(NamedTuple):
    keys: KeyPath
    reason: str


class UnusedKeys:
    """The keys of one workload that a live or a simulated run would ignore."""

    def __init__(self, workload: Workload, is_simulated: bool) -> None:
        self._workload = workload
        self._origins = workload.origins
        self._synthetic = workload.synthetic_functions
        positions = range(len(workload.file.load))
        self._callees = [_callees(workload, position) for position in positions]
        found = [
            *self._in_replay(),
            *self._in_cluster(),
            *self._in_functions(is_simulated),
            *self._in_load(is_simulated),
            *self._in_placement(),
            *(self._in_simulation() if is_simulated else self._in_live_run()),
        ]
        self._reasons = dict(reversed(found))  # the first reason for a key wins

    def flags(self) -> dict[str, str]:
        """The flags that set nothing but unused keys, each with the reason."""
        reasons_by_flag: dict[str, list[str | None]] = defaultdict(list)
        for keys, flag in self._origins.flags.items():
            reasons_by_flag[flag].append(self._reason_for(keys))
        return {flag: str(reasons[0]) for flag, reasons in reasons_by_flag.items() if all(reasons)}

    def warnings(self) -> Iterator[str]:
        """A line for each reason, which lists the keys that it applies to."""
        keys_by_reason: dict[str, list[KeyPath]] = defaultdict(list)
        for keys, reason in reversed(self._reasons.items()):
            if not self._defines_function(keys) and self._reason_for(keys[:-1]) is None:
                keys_by_reason[reason].append(keys)
        for reason, unused in keys_by_reason.items():
            names = format_list(join_keys(keys) for keys in unused)
            verb = "has" if len(unused) == 1 else "have"
            yield f"{self._origins.locate(unused[0])}: {names} {verb} no effect: {reason}"
        yield from self._late_changes()

    def _defines_function(self, keys: KeyPath) -> bool:
        """Such a key cannot be left out of a file, and a simulation says that no code ran."""
        match keys:
            case ("functions", _, "image" | "network") if self._workload.recordings:
                return True
            case ("functions", int(position), "image"):
                function = self._workload.file.functions[position]
                return self._workload.packages[function.name].is_whole_image
            case ("functions", _, key):
                return key in DEFINING_KEYS
        return False

    def _late_changes(self) -> Iterator[str]:
        """A change after the load may still happen, since a run lasts until its last reply."""
        file = self._workload.file
        traces = self._workload.traces.values()
        if self._workload.suite or not all(isinstance(trace, PerCallTrace) for trace in traces):
            return
        end_s = self._workload.latest_arrival_s
        for position, change in enumerate(file.changes or []):
            if change.at > end_s:
                yield (
                    f"{self._origins.describe(('changes', position, 'at'))}: the load ends after "
                    f"{format_duration(end_s)}, so this happens only if a call is still unanswered"
                )

    def _reason_for(self, keys: KeyPath) -> str | None:
        parents = (keys[:length] for length in range(1, len(keys) + 1))
        return next((self._reasons[key] for key in parents if key in self._reasons), None)

    def _receivers(self, position: int) -> set[str]:
        """The functions to which an entry of `load` sends its payloads."""
        return {name for name, takes_data in self._callees[position].items() if takes_data}

    def _in_cluster(self) -> Iterator[UnusedKey]:
        cluster = self._workload.file.cluster
        if not cluster.listed_invokers:
            return
        for key in ("memory", "cores", "speed"):
            is_on_all = all(getattr(entry, key) is not None for entry in cluster.listed_invokers)
            if is_on_all and self._origins.was_set(("cluster", key)):
                reason = f"each listed invoker has its own; change cluster.invokers.*.{key} instead"
                yield UnusedKey(("cluster", key), reason)

    def _in_functions(self, is_simulated: bool) -> Iterator[UnusedKey]:
        if self._workload.suite or not self._workload.file.load:  # any function may be called
            return
        functions = self._workload.file.functions
        by_load = {name for callees in self._callees for name in callees}
        by_timers = {function.name for function in functions if has_timer(function)}
        by_timers_or_calls = by_timers | CallGraph(functions).callees_of(by_load | by_timers)
        called = by_load | by_timers_or_calls
        if called - self._synthetic and not is_simulated:  # Their code may call any function.
            return
        # A minimum holds its memory whether or not calls come.
        in_use = called | {function.name for function in functions if function.min_containers}
        uncalled = [name for name in self._workload.packages if name not in in_use]
        uncalled_reason = f"no entry of `load` calls {format_list(uncalled)}"
        using_stated_run = (by_load - self._synthetic) | by_timers_or_calls
        for position in range(len(self._callees)):
            if not all(_payloads_with_duration(self._workload, position)):
                using_stated_run |= self._receivers(position)
        given_durations = called - using_stated_run
        for position, function in enumerate(functions):
            keys = ("functions", position)
            if function.routes:
                yield UnusedKey((*keys, "routes"), "`load` names its functions, so needs no routes")
            if function.name not in in_use:
                yield UnusedKey(keys, uncalled_reason)
            elif function.run is not None and function.name in given_durations:
                reason = f"the trace or `data` gives each call its own {DURATION_PARAMETER}"
                yield UnusedKey((*keys, "run"), reason)

    def _in_load(self, is_simulated: bool) -> Iterator[UnusedKey]:
        for position, entry in enumerate(self._workload.file.load):
            seed_keys = ("load", position, "sample_seed")
            is_unsampled = isinstance(entry, TraceEntry) and entry.sample is None
            if is_unsampled and self._origins.was_set(seed_keys):
                yield UnusedKey(seed_keys, "it picks a `sample`, and there is none")
            if entry.data:
                yield from self._in_data(position, is_simulated)
            elif entry.http is not None:
                yield from self._in_http(position, is_simulated)

    def _in_http(self, position: int, is_simulated: bool) -> Iterator[UnusedKey]:
        keys = ("load", position, "http")
        receivers = self._receivers(position)
        has_duration = any(_payloads_with_duration(self._workload, position))
        if not receivers:
            yield UnusedKey(keys, f"each call carries the trace's {DURATION_PARAMETER} instead")
        elif is_simulated and not (has_duration and receivers & self._synthetic):
            yield UnusedKey(keys, RUNS_NO_CODE)

    def _in_data(self, position: int, is_simulated: bool) -> Iterator[UnusedKey]:
        keys = ("load", position, "data")
        receivers = self._receivers(position)
        synthetic = receivers & self._synthetic
        if not receivers:
            yield UnusedKey(keys, f"each call carries the trace's {DURATION_PARAMETER} instead")
        elif not synthetic and is_simulated:
            yield UnusedKey(keys, RUNS_NO_CODE)
        elif synthetic == receivers or is_simulated:
            reason = f"a function without `code` reads only {DURATION_PARAMETER}"
            data = self._workload.file.load[position].data
            if not any(_payloads_with_duration(self._workload, position)):
                yield UnusedKey(keys, reason)
            elif isinstance(data, dict):
                others = [name for name in data if name != DURATION_PARAMETER]
                yield from (UnusedKey((*keys, name), reason) for name in others)

    def _in_placement(self) -> Iterator[UnusedKey]:
        file = self._workload.file
        needs = [package.needs for package in self._workload.packages.values()]
        profiles = {DEFAULT_PROFILE} | {need.scheduling.scheduler_name for need in needs}
        for name in file.profiles or {}:
            if name not in profiles:
                reason = "no function has this as its `scheduling.schedulerName`"
                yield UnusedKey(("profiles", name), reason)
        namespaces = {need.namespace for need in needs}
        for name, rules in (file.namespaces or {}).items():
            if name not in namespaces and not rules.reserved:
                yield UnusedKey(("namespaces", name), "no function has this as its `namespace`")
        if file.descheduler and file.descheduler.every is None:
            reason = "without `every`, only `testbed rebalance` makes a pass"
            yield UnusedKey(("descheduler",), reason)
        for position, change in enumerate(file.changes or []):
            if change.untimed() == InvokerChange():
                reason = "give it `labels`, `taint`, `untaint`, `cordon` or `drain`"
                yield UnusedKey(("changes", position), reason)
            elif change.drain and change.cordon is False:
                yield UnusedKey(("changes", position, "cordon"), "a drain always cordons")

    def _in_live_run(self) -> Iterator[UnusedKey]:
        reason = (
            "a function with `code`, or a whole image, takes its real time; "
            "only --sim uses stated times"
        )
        for position, function in enumerate(self._workload.file.functions):
            for key in ("init", "run", "compute"):
                if not function.is_synthetic and getattr(function, key) is not None:
                    yield UnusedKey(("functions", position, key), reason)

    def _in_simulation(self) -> Iterator[UnusedKey]:
        file = self._workload.file
        if file.pressure is not None:
            yield UnusedKey(("pressure",), "the simulator has no readings of a host")
        # A function's image and network decide which stem cells it can take.
        ignored = ["env", "env_file", "container_port"]
        if not file.cluster.stem_cells:
            ignored.append("network")
            if not any(invoker.images for invoker in file.cluster.listed_invokers):
                ignored += ["code", "python", "image", "protocol", "handler", "command"]
        for position, function in enumerate(file.functions):
            for key in ignored:
                if getattr(function, key):
                    yield UnusedKey(("functions", position, key), RUNS_NO_CODE)

    def _in_replay(self) -> Iterator[UnusedKey]:
        file = self._workload.file
        if not file.load or len(self._workload.recordings) < len(file.load):
            return
        if any(function.every or function.cron for function in file.functions):
            return  # A timer's calls do what their functions state.
        reason = "a recording gives each call its own run time, and the calls that it makes"
        for position, function in enumerate(file.functions):
            for key in ("run", "compute", "calls"):
                if getattr(function, key) is not None:
                    yield UnusedKey(("functions", position, key), reason)


def _callees(workload: Workload, position: int) -> dict[str, bool]:
    """The functions that an entry of `load` calls, and whether any call to each carries `data`."""
    entry = workload.file.load[position]
    if isinstance(entry, Pattern):
        return {entry.function: True}
    trace = workload.traces[position]
    if isinstance(trace, RecordedTrace):  # Even a function that it never calls holds memory.
        return dict.fromkeys(workload.packages, False)
    if isinstance(trace, PerCallTrace):
        names = {call.function for call in trace.calls}
        untimed = {call.function for call in trace.calls if call.duration_s is None}
    else:
        names = {function.name for function in trace.functions}
        untimed = set()
    synthetic = workload.synthetic_functions
    return {name: name in untimed or name not in synthetic for name in names}


def _payloads_with_duration(workload: Workload, position: int) -> Iterator[bool]:
    for payload in workload.payloads[position]:
        yield DURATION_PARAMETER in msgspec.json.decode(payload)
