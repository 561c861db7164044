"""Reads and checks a workload, and everything that it refers to, before anything starts."""

import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from testbed.functions.package import MIN_MEMORY, Package, check_name
from testbed.functions.protocols import route_prefix
from testbed.functions.variables import mask_values
from testbed.platforms.catalog import read_platform
from testbed.platforms.costs import Costs
from testbed.scheduling.core.specs import NodeAttributes, Requirements
from testbed.scheduling.loading.catalog import make_policy, resolve_path
from testbed.scheduling.placement.config import PlacementConfig
from testbed.util.errors import BadInputError, did_you_mean
from testbed.util.key_origins import KeyOrigins
from testbed.util.quantities import Size
from testbed.util.yaml_file import YamlFile
from testbed.workload import limits
from testbed.workload.arrivals import WarmContainer
from testbed.workload.call_graph import check_calls
from testbed.workload.expectations import Bound
from testbed.workload.http_requests import LoadedRequest, read_requests
from testbed.workload.locations import find_workload_file, open_workload_file
from testbed.workload.locust_suite import LocustSuite
from testbed.workload.measured_load import MeasuredLoad
from testbed.workload.overrides import Overrides
from testbed.workload.packages import package_of
from testbed.workload.patterns import Data, Http, Pattern
from testbed.workload.payloads import read_payloads
from testbed.workload.platform_checks import check_machines
from testbed.workload.recording import EarlierCall, read_recording
from testbed.workload.schema import (
    ClusterEntry,
    FunctionEntry,
    InvokerEntry,
    TraceEntry,
    WorkloadFile,
)
from testbed.workload.timetable import MAX_FAULTS
from testbed.workload.traces import read_trace, recorded
from testbed.workload.traces.loaded import LoadedTrace, PerCallTrace
from testbed.workload.traces.per_minute import PerMinuteTrace
from testbed.workload.traces.recorded import RecordedTrace

NO_OVERRIDES = Overrides()


@dataclass(frozen=True)
class Workload:
    """A checked workload file, with the code, traces and payloads that it refers to."""

    name: str
    file: WorkloadFile  # with the overrides applied, and the functions that traces define added
    packages: dict[str, Package]  # by function name
    traces: dict[int, LoadedTrace]  # by position in `load`
    payloads: dict[int, list[bytes]]  # by position in `load`
    http_requests: dict[int, list[LoadedRequest]]  # by position in `load`; one for each payload
    suite: LocustSuite | None  # the user's own locustfile, in place of `load`
    placement_config: PlacementConfig
    expect: dict[str, Bound]  # by metric name
    platform_costs: Costs | None  # None on the platform `local`
    latest_arrival_s: float  # of the patterns, and of the traces that list each call
    origins: KeyOrigins = field(compare=False)
    warnings: list[str] = field(compare=False)  # about values that are easily misread

    @property
    def expected_requests(self) -> float:
        """The expected number of requests. The actual number depends on the seed."""
        patterns = [entry for entry in self.file.load if isinstance(entry, Pattern)]
        from_patterns = sum(pattern.expected_calls() for pattern in patterns)
        from_traces = sum(trace.size for trace in self.traces.values())
        return from_traces + from_patterns

    @property
    def synthetic_functions(self) -> set[str]:
        return {function.name for function in self.file.functions if function.is_synthetic}

    @property
    def recordings(self) -> list[RecordedTrace]:
        return [trace for trace in self.traces.values() if isinstance(trace, RecordedTrace)]

    @property
    def warm_containers(self) -> list[WarmContainer]:
        """Those that a simulation begins with."""
        return [container for trace in self.recordings for container in trace.warm_containers]

    @property
    def earlier_calls(self) -> list[EarlierCall]:
        """Those that a simulation shows its policy before the load."""
        calls = (call for trace in self.recordings for call in trace.recording.header.earlier_calls)
        return [call for call in calls if call.function in self.packages]

    @property
    def uses_placement(self) -> bool:
        """Whether anything besides memory affects where a container may run."""
        invokers = self.file.cluster.listed_invokers
        return (
            any(invoker.attributes() != NodeAttributes() for invoker in invokers)
            or any(package.needs != Requirements() for package in self.packages.values())
            or self.placement_config != PlacementConfig()
            or bool(self.file.changes)
        )

    @cached_property
    def header_variables(self) -> dict[str, str]:
        """The variables that the headers of `http` refer to."""
        variables: dict[str, str] = {}
        for requests in self.http_requests.values():
            for request in requests:
                variables |= request.variables
        return variables

    def mask_values(self, text: str) -> str:
        """Hide the values of the functions' and the headers' variables, which may be secrets."""
        for package in self.packages.values():
            text = mask_values(text, package.env)
        return mask_values(text, self.header_variables)


def read_workload(
    reference: str,
    overrides: Overrides = NO_OVERRIDES,
    metric_names: Collection[str] | None = None,
    can_replay: bool = False,
    measured: MeasuredLoad | None = None,
) -> Workload:
    """Read a workload from a file, a run folder, or the name of a bundled workload.

    If `metric_names` is given, `expect` may use only those names. A recording is refused unless
    `can_replay` is set, as it is for the simulator. `measured` takes the place of a locustfile.
    """
    source = open_workload_file(find_workload_file(reference))
    if measured is not None:
        measured.apply_to(source, overrides)
    else:
        overrides.apply_to(source)
    _tag_trace_entries(source.data)
    workload = _WorkloadReader(source, measured).read(metric_names)
    if workload.recordings and not can_replay:
        raise BadInputError(
            f"{reference} replays a recording, which holds no code and no payloads, so it can only "
            f"be simulated: testbed run {shlex.quote(reference)} --sim"
        )
    return workload


def check_cluster(cluster: ClusterEntry) -> None:
    limits.check_cluster_size(cluster)
    names: set[str] = set()
    for invoker in cluster.all_invokers():
        check_name("invoker", invoker.name)
        if invoker.name in names:
            raise BadInputError(f"there are two invokers named {invoker.name!r}")
        if invoker.memory < MIN_MEMORY:
            raise BadInputError(f"an invoker needs at least {MIN_MEMORY} of memory")
        names.add(invoker.name)
    check_machines(cluster)


def _tag_trace_entries(document: object) -> None:
    """Add `pattern: trace` to each load entry with a `trace`, so that users need not write both."""
    match document:
        case {"load": list(entries)}:
            for entry in entries:
                if isinstance(entry, dict) and "trace" in entry:
                    entry.setdefault("pattern", "trace")


class _WorkloadReader:
    """Reads a workload section by section, and holds what later sections are checked against."""

    def __init__(self, source: YamlFile, measured: MeasuredLoad | None) -> None:
        self._source = source
        self._measured = measured
        self._folder = source.path.parent
        self._file = source.convert(WorkloadFile)
        self._invokers: dict[str, InvokerEntry] = {}
        self._largest_invoker_memory = Size(0)
        self._packages: dict[str, Package] = {}
        self._functions_by_route: dict[str, str] = {}
        self._traces: dict[int, LoadedTrace] = {}
        self._payloads: dict[int, list[bytes]] = {}
        self._http_requests: dict[int, list[LoadedRequest]] = {}
        self._payloads_size = 0
        self._latest_arrival_s = 0.0

    def read(self, metric_names: Collection[str] | None) -> Workload:
        self._resolve_policy()
        platform_costs = self._read_platform()
        self._read_cluster()
        placement_config = self._read_placement_config()
        self._check_changes()
        self._read_functions(placement_config)
        self._read_load()
        check_calls(self._source, self._file, self._traces)
        self._check_faults()
        suite = self._read_locust_suite()
        expect = self._read_expect(metric_names)
        return Workload(
            name=self._file.name or self._source.path.stem,
            file=self._file,
            packages=self._packages,
            traces=self._traces,
            payloads=self._payloads,
            http_requests=self._http_requests,
            suite=suite,
            placement_config=placement_config,
            expect=expect,
            platform_costs=platform_costs,
            latest_arrival_s=self._latest_arrival_s,
            origins=self._source.origins,
            warnings=self._source.warnings,
        )

    @contextmanager
    def _errors_at(self, *keys: str | int) -> Iterator[None]:
        """Prefix any `BadInputError` with the line, or the flag, that set this key."""
        try:
            yield
        except BadInputError as error:
            raise self._source.error(keys, error) from None

    def _resolve_policy(self) -> None:
        with self._errors_at("policy"):
            self._file.policy = resolve_path(self._file.policy, self._folder)
            make_policy(self._file.policy)  # only to refuse a policy that does not load

    def _read_platform(self) -> Costs | None:
        # A path on the command line is relative to where the command was typed.
        is_from_command_line = self._source.is_overridden("cluster", "platform")
        base = Path() if is_from_command_line else self._folder
        with self._errors_at("cluster", "platform"):
            return read_platform(self._file.cluster.platform_name, base)

    def _read_cluster(self) -> None:
        cluster = self._file.cluster
        with self._errors_at("cluster"):
            check_cluster(cluster)
        invokers = cluster.all_invokers()
        self._invokers = {invoker.name: invoker for invoker in invokers}
        self._largest_invoker_memory = max(invoker.memory for invoker in invokers)

    def _read_placement_config(self) -> PlacementConfig:
        with self._errors_at("profiles"):
            return self._file.placement_config().with_resolved_paths(self._folder.absolute())

    def _check_changes(self) -> None:
        for position, change in enumerate(self._file.changes or []):
            if change.invoker not in self._invokers:
                problem = did_you_mean("invoker", change.invoker, self._invokers)
                raise self._source.error(["changes", position], problem)

    def _read_functions(self, placement_config: PlacementConfig) -> None:
        secret_files = self._secret_files()
        for position, function in enumerate(self._file.functions):
            with self._errors_at("functions", position):
                if function.name in self._packages:
                    raise BadInputError(f"there are two functions named {function.name!r}")
                self._add_package(function, secret_files)
                placement_config.check(function.name, function.requirements())

    def _secret_files(self) -> list[Path]:
        """List the files that hold values of variables, which must not be uploaded as code."""
        functions = self._file.functions
        paths = [self._folder / function.env_file for function in functions if function.env_file]
        if any(function.env for function in functions):
            paths.append(self._source.path)
        return paths

    def _add_package(self, function: FunctionEntry, secret_files: Collection[Path] = ()) -> None:
        package = package_of(function, self._folder, secret_files)
        if function.memory > self._largest_invoker_memory:
            raise BadInputError(
                f"{function.name} needs {function.memory}, "
                f"and the largest invoker has {self._largest_invoker_memory}"
            )
        for route in package.routes:
            owner = self._functions_by_route.setdefault(route_prefix(route), function.name)
            if owner != function.name:
                raise BadInputError(f"{owner} and {function.name} both have the route {route}")
        self._packages[function.name] = package

    def _read_load(self) -> None:
        requests = 0.0
        for position, entry in enumerate(self._file.load):
            if entry.http is None:
                self._read_data(position, entry.data)
            else:
                self._read_http(position, entry.http)
            if isinstance(entry, TraceEntry):
                if entry.trace.lower().endswith(recorded.SUFFIX):
                    self._read_recording(position, entry)
                else:
                    self._read_trace(position, entry)
                self._add_triggers(self._traces[position])
                requests += self._traces[position].size
                end_s = _latest_arrival_s(self._traces[position])
            elif entry.function in self._packages:
                requests += entry.expected_calls()
                end_s = entry.latest_arrival_s()
            else:
                problem = did_you_mean("function", entry.function, self._packages)
                raise self._source.error(["load", position], problem)
            with self._errors_at("load", position):
                limits.check_load(requests, end_s)
            self._latest_arrival_s = max(self._latest_arrival_s, end_s)

    def _read_data(self, position: int, data: Data) -> None:
        with self._errors_at("load", position):
            self._payloads[position] = read_payloads(data, self._folder)
            self._payloads_size += sum(len(payload) for payload in self._payloads[position])
            limits.check_payloads_size(self._payloads_size)

    def _read_http(self, position: int, http: Http) -> None:
        keys = ("load", position, "http")
        requests = []
        with self._errors_at(*keys):
            if self._file.load[position].data != {}:
                raise BadInputError("`http` replaces `data`; move the data to its `body`")
            for loaded in read_requests(http, self._folder):
                requests.append(loaded)
                self._payloads_size += len(loaded.request.body)
                limits.check_payloads_size(self._payloads_size)
        self._http_requests[position] = requests
        self._payloads[position] = [loaded.payload for loaded in requests]
        warnings = dict.fromkeys(warning for loaded in requests for warning in loaded.warnings())
        for warning in warnings:
            self._source.warnings.append(f"{self._source.origins.describe(keys)}: {warning}")

    def _read_trace(self, position: int, entry: TraceEntry) -> None:
        # This is outside `_errors_at`, since a trace's errors name a line of the trace itself.
        trace = read_trace(entry, self._folder, self._packages)
        self._traces[position] = trace
        with self._errors_at("load", position):
            is_whole_trace = entry == TraceEntry(entry.trace, data=entry.data, http=entry.http)
            if trace.size == 0 and not is_whole_trace:
                raise BadInputError(f"this slice of {entry.trace} has no call")
            for function in trace.functions:
                if function.name not in self._packages:  # the workload's own definition wins
                    self._add_package(function)
                    self._file.functions.append(function)

    def _read_recording(self, position: int, entry: TraceEntry) -> None:
        if self._measured is not None and entry.trace == self._measured.trace:
            recording = self._measured.recording
        else:
            recording = read_recording(self._folder / entry.trace)
        functions = {function.name: function for function in self._file.functions}
        with self._errors_at("load", position):
            self._traces[position] = recorded.as_trace(recording, entry, functions)

    def _add_triggers(self, trace: LoadedTrace) -> None:
        """The workload's own `trigger` or timer takes precedence over the trace's."""
        for name, trigger in trace.triggers.items():
            package = self._packages[name]
            if not package.trigger:
                self._packages[name] = replace(package, stated_trigger=trigger)

    def _check_faults(self) -> None:
        for position, fault in enumerate(self._file.faults or []):
            with self._errors_at("faults", position):
                if position == MAX_FAULTS:
                    raise BadInputError(f"over the limit of {MAX_FAULTS:,} faults")
                limits.check_engine_delay(fault)
                fault.check(self._invokers, self._packages, local=self._invokers)

    def _read_locust_suite(self) -> LocustSuite | None:
        if self._file.locust is None:
            return None
        with self._errors_at("locust"):
            if self._file.load:
                raise BadInputError("a locustfile replaces `load`; keep one of the two")
            return LocustSuite.from_entry(self._file.locust, self._folder)

    def _read_expect(self, metric_names: Collection[str] | None) -> dict[str, Bound]:
        bounds = {}
        for metric, text in self._file.expect.items():
            with self._errors_at("expect", metric):
                if metric_names is not None and metric not in metric_names:
                    raise BadInputError(did_you_mean("figure", metric, metric_names))
                bounds[metric] = Bound.parse(text)
        return bounds


def _latest_arrival_s(trace: LoadedTrace) -> float:
    """When the trace's last call is due, at the latest."""
    if isinstance(trace, RecordedTrace | PerMinuteTrace):
        return trace.length_s
    calls = trace.calls if isinstance(trace, PerCallTrace) else []
    return max((call.at_s for call in calls), default=0.0)
