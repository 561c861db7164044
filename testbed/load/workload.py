"""Reads a workload, and everything that it refers to, before anything starts."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import yaml

from testbed.api import MAX_PARAMS_BYTES
from testbed.bundled import WORKLOADS
from testbed.core.specs import DEFAULT_NETWORK
from testbed.errors import BadInputError, unknown
from testbed.load.expectations import Bound
from testbed.load.patterns import Pattern
from testbed.load.schema import MAX_REQUESTS, ClusterEntry, FunctionEntry, Trace, WorkloadFile
from testbed.load.synthetic import synthetic_code
from testbed.load.traces import read_trace
from testbed.load.traces.recording import Recording
from testbed.load.yaml_file import YamlFile, split_key
from testbed.package import (
    MIN_MEMORY,
    NO_NETWORK,
    Package,
    check_name,
    read_code,
)
from testbed.policies.catalog import anchored, make_policy

IN_RUN_FOLDER = "workload.yaml"


@dataclass(frozen=True)
class Workload:
    name: str
    file: WorkloadFile
    packages: dict[str, Package]
    traces: dict[int, Recording]  # by position in `load`
    expect: dict[str, Bound]

    @property
    def size(self) -> float:
        """How many requests it sends, give or take the luck of the draw."""
        patterns = (entry for entry in self.file.load if isinstance(entry, Pattern))
        in_traces = sum(trace.size for trace in self.traces.values())
        return in_traces + sum(pattern.expected_calls() for pattern in patterns)

    @property
    def synthetic_functions(self) -> set[str]:
        return {function.name for function in self.file.functions if function.code is None}


def bundled_workloads() -> dict[str, Path]:
    return {path.stem: path for path in sorted(WORKLOADS.glob("*.yaml"))}


def read_workload(
    reference: str, settings: Sequence[str] = (), figures: Collection[str] | None = None
) -> Workload:
    """`settings` are KEY=VALUE overrides, and `figures` the names that `expect` may use."""
    source = YamlFile(_find(reference))
    for setting in settings:
        _override(source, setting)
    _name_trace_entries(source.data)
    file = source.convert(WorkloadFile)
    folder = source.path.parent
    with _blame(source, "policy"):
        file.policy = anchored(file.policy, folder)
        make_policy(file.policy)
    with _blame(source, "cluster"):
        check_cluster(file.cluster)

    packages: dict[str, Package] = {}
    for position, function in enumerate(file.functions):
        with _blame(source, "functions", position):
            if function.name in packages:
                raise BadInputError(f"there are two functions named {function.name!r}")
            packages[function.name] = _package(function, file.cluster, folder)

    traces: dict[int, Recording] = {}
    requests = 0.0
    for position, entry in enumerate(file.load):
        if isinstance(entry, Trace):
            traces[position] = trace = read_trace(entry, folder, packages)
            with _blame(source, "load", position):
                if not trace.size and entry != Trace(entry.trace):
                    raise BadInputError(f"this slice of {entry.trace} has no call")
                for function in trace.functions:
                    if function.name not in packages:  # the workload's own word comes first
                        packages[function.name] = _package(function, file.cluster, folder)
                        file.functions.append(function)
            requests += trace.size
        else:
            with _blame(source, "load", position):
                _check_pattern(entry, packages)
            requests += entry.expected_calls()
        if requests > MAX_REQUESTS:
            raise source.error(["load", position], f"over the limit of {MAX_REQUESTS:,} requests")

    expect: dict[str, Bound] = {}
    for figure, bound in file.expect.items():
        with _blame(source, "expect", figure):
            if figures is not None and figure not in figures:
                raise BadInputError(unknown("figure", figure, figures))
            expect[figure] = Bound.parse(bound)
    return Workload(file.name or source.path.stem, file, packages, traces, expect)


def check_cluster(cluster: ClusterEntry) -> None:
    names: set[str] = set()
    for invoker in cluster.each_invoker():
        check_name("invoker", invoker.name)
        if invoker.name in names:
            raise BadInputError(f"there are two invokers named {invoker.name!r}")
        if invoker.memory < MIN_MEMORY:
            raise BadInputError(f"an invoker needs at least {MIN_MEMORY} of memory")
        names.add(invoker.name)


def _find(reference: str) -> Path:
    path, bundled = Path(reference), bundled_workloads()
    if (path / IN_RUN_FOLDER).is_file():
        return path / IN_RUN_FOLDER
    if path.is_file() or path.suffix or len(path.parts) > 1:
        return path
    if reference not in bundled:
        here = sorted(file.name for file in Path().glob("*.y*ml"))
        raise BadInputError(unknown("workload", reference, [*bundled, *here]))
    return bundled[reference]


def _override(source: YamlFile, setting: str) -> None:
    key, equals, text = setting.partition("=")
    steps = split_key(key)
    if steps[:1] == ["expect"] and steps[1:]:  # a figure's name has dots of its own
        steps = ["expect", ".".join(steps[1:])]
    try:
        if not steps or not equals:
            raise BadInputError("write KEY=VALUE, as in cluster.memory=2Gi")
        value = text if text.startswith(">") else yaml.safe_load(text)
        source.override(steps, value, f"--set {setting}")
    except (ValueError, yaml.YAMLError) as error:
        raise BadInputError(f"--set {setting}: {str(error).splitlines()[0]}") from None


def _name_trace_entries(data: object) -> None:
    """`trace:` says what kind of entry it is, so users need not write `pattern: trace` too."""
    entries = data.get("load") if isinstance(data, dict) else None
    for entry in entries if isinstance(entries, list) else []:
        if isinstance(entry, dict) and "trace" in entry:
            entry.setdefault("pattern", "trace")


@contextmanager
def _blame(source: YamlFile, *keys: str | int) -> Iterator[None]:
    try:
        yield
    except BadInputError as error:
        raise source.error(keys, error) from None


def _package(function: FunctionEntry, cluster: ClusterEntry, folder: Path) -> Package:
    if function.code is None:
        files, network = synthetic_code(function.init or 0, function.run or 0), NO_NETWORK
    else:
        files, network = read_code(folder / function.code), DEFAULT_NETWORK
    memory, timeout_s = int(function.memory), float(function.timeout)
    package = Package(function.name, files, memory, timeout_s, function.network or network)
    package.check()
    if memory > (largest := max(invoker.memory for invoker in cluster.each_invoker())):
        raise BadInputError(
            f"{function.name} needs {function.memory}, and the largest invoker has {largest}"
        )
    return package


def _check_pattern(entry: Pattern, functions: Collection[str]) -> None:
    if entry.function not in functions:
        raise BadInputError(unknown("function", entry.function, functions))
    try:
        size = len(msgspec.json.encode(entry.data))
    except TypeError as error:
        raise BadInputError(f"data is not JSON: {error}") from None
    if size > MAX_PARAMS_BYTES:
        raise BadInputError("data is over the limit of 1 MiB")
