"""Copies a workload and all that it refers to, so that it can be run again from the copy.

A workload's digest is a hash of this copy, and saved baselines are matched by digest. Any change
to the bytes that are hashed therefore invalidates those baselines.
"""

import dataclasses
import pickle
import re
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
import yaml

from testbed.functions.package import Package
from testbed.functions.protocols import choose_protocol
from testbed.platforms.catalog import BUILT_IN_PLATFORMS
from testbed.scheduling.loading.catalog import split_label
from testbed.scheduling.loading.sources import PolicySource, is_file
from testbed.util.quantities import Size
from testbed.util.yaml_scalars import DECIMAL
from testbed.workload.loader import Workload
from testbed.workload.locations import WORKLOAD_FILE
from testbed.workload.schema import ClusterEntry, WorkloadFile
from testbed.workload.traces.per_minute import PerMinuteTrace

POLICY_FILE = "policy.py"
POLICY_FOLDER = "policy"  # It takes the place of that file for a policy that has helpers.
PLATFORM_FILE = "platform.json"

T = TypeVar("T")


def copy_files(workload: Workload, policy: PolicySource | None = None) -> dict[str, bytes]:
    """Return the files of the copy, by their paths within it."""
    file = _share_defaults(workload.file)
    document, files = _copy(dataclasses.replace(workload, file=file), policy)
    if file.cluster.listed_invokers and file.cluster.memory == ClusterEntry().memory:
        del document["cluster"]["memory"]  # a run of the copy would warn that it has no effect
    return files | {WORKLOAD_FILE: dump_document(document)}


def copy_policy(label: str, source: PolicySource) -> tuple[str, dict[str, bytes]]:
    """Return the label that names the policy within a copy, and the files that it needs there."""
    name, parameters = split_label(label)
    if not is_file(name):
        return label, {}
    path = path_among_helpers(name) if source.helpers else POLICY_FILE
    helpers = {f"{POLICY_FOLDER}/{helper}": code for helper, code in source.helpers.items()}
    return path + parameters, {path: source.code} | helpers


def path_among_helpers(policy_file: str) -> str:
    """The file keeps its name, because one of its helpers may be named policy.py."""
    return f"{POLICY_FOLDER}/{Path(policy_file).name}"


def dump_document(document: dict[str, Any]) -> bytes:
    return _dump(document, _QuotingDumper)


def function_folder(name: str) -> str:
    return f"functions/{name}"


def digest(workload: Workload) -> str:
    """Hash a workload. The same load on the same cluster hashes alike, however it is written.

    The name, the policy and `expect` are left out. So is the platform, which a run records
    separately, as it does the engine.
    """
    return _hash(workload, _share_defaults(workload.file))


def has_digest(workload: Workload, saved_digest: str) -> bool:
    """Whether a run that recorded this digest ran this workload.

    Older runs also hashed the defaults that a file spelt out. In a parallel simulation they hashed
    the other defaults too, as pickling had made copies of them.
    """
    file = workload.file
    spellings = (_share_defaults(file), file, pickle.loads(pickle.dumps(file)))
    return any(_hash(workload, spelling) == saved_digest for spelling in spellings)


def _hash(workload: Workload, file: WorkloadFile) -> str:
    # Each invoker is listed with its own memory, so the cluster's default is irrelevant.
    expanded_cluster = msgspec.structs.replace(
        file.cluster, invokers=file.cluster.all_invokers(), memory=Size(0), platform=None
    )
    file = msgspec.structs.replace(file, cluster=expanded_cluster, policy="", expect={})
    traces = dict(workload.traces)
    for position, trace in traces.items():
        if isinstance(trace, PerMinuteTrace):  # Saved baselines have digests without triggers.
            traces[position] = trace.without_unused_triggers()
    document, files = _copy(dataclasses.replace(workload, name="", file=file, traces=traces))
    files[WORKLOAD_FILE] = _dump(document, yaml.SafeDumper)
    # A link counts as a copy of its target, and modes do not count, as in saved baselines.
    for package in workload.packages.values():
        if package.layout.links:
            for path, content in package.code.reachable_files.items():
                files[f"{function_folder(package.name)}/{path}"] = content
    return sha256(msgspec.msgpack.encode(files, order="sorted")).hexdigest()


def _share_defaults(value: T) -> T:
    """Copy a value, with each field that equals its default replaced by that very object.

    msgspec leaves a field out only if it is the default object itself.
    """
    copy: Any = value
    if isinstance(value, list):
        copy = [_share_defaults(item) for item in value]
    elif isinstance(value, dict):
        copy = {key: _share_defaults(item) for key, item in value.items()}
    elif isinstance(value, msgspec.Struct):
        fields = {}
        for name, default in _defaults_of(type(value)).items():
            current = getattr(value, name)
            fields[name] = default if current == default else _share_defaults(current)
        copy = msgspec.structs.replace(value, **fields)
    return cast(T, copy)


@cache
def _defaults_of(struct: type[msgspec.Struct]) -> dict[str, object]:
    return {field.name: field.default for field in msgspec.structs.fields(struct)}


def _copy(
    workload: Workload, policy: PolicySource | None = None
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return the workload's document, and the files that it refers to."""
    writer = _CopyWriter(workload)
    writer.add_functions()
    writer.add_traces()
    writer.add_payloads()
    writer.add_http_requests()
    writer.add_locust_suite()
    writer.add_plugins()
    if policy:
        writer.add_policy(policy)
    writer.add_platform()
    return writer.finish_document(), writer.files


def _dump(document: dict[str, Any], dumper: type[yaml.SafeDumper]) -> bytes:
    return yaml.dump(document, Dumper=dumper, sort_keys=False, encoding="utf-8")


class _QuotingDumper(yaml.SafeDumper):
    """Also quotes text such as 1e3, which testbed reads as a number and PyYAML does not."""


_QuotingDumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(rf"{DECIMAL.pattern}\Z"), list("+-.0123456789")
)


class _CopyWriter:
    """Holds the files copied so far, and the YAML document, whose paths it points at the copies."""

    def __init__(self, workload: Workload) -> None:
        self.files: dict[str, bytes] = {}
        self._workload = workload
        self._document: dict[str, Any] = msgspec.to_builtins(workload.file, enc_hook=str)
        self._document["name"] = workload.name

    def add_functions(self) -> None:
        for function in self._document["functions"]:
            package = self._workload.packages[function["name"]]
            # Only the names are saved. A later run takes the values from its environment.
            function["env"] = dict.fromkeys(sorted(package.env)) or None
            function["env_file"] = None
            _unset_defaults(function, package)
            if function["code"] is not None:
                folder = function_folder(package.name)
                function["code"] = folder
                for path, content in package.files.items():
                    self.files[f"{folder}/{path}"] = content

    def add_traces(self) -> None:
        for position, trace in self._workload.traces.items():
            entry, files = trace.copy_files(f"traces/{position}")
            self._document["load"][position] = entry
            self.files |= files

    def add_payloads(self) -> None:
        """Call this after `add_traces`, whose new entries have no `data`."""
        for position, entry in enumerate(self._workload.file.load):
            saved_entry = self._document["load"][position]
            if isinstance(entry.data, str):
                path = f"data/{position}.jsonl"
                payloads = self._workload.payloads[position]
                saved_entry["data"] = path
                self.files[path] = b"".join(payload + b"\n" for payload in payloads)
            elif entry.data:
                saved_entry["data"] = msgspec.to_builtins(entry.data)

    def add_http_requests(self) -> None:
        for position, requests in self._workload.http_requests.items():
            saved_requests = []
            for number, request in enumerate(requests):
                keys, files = request.copy_files(f"data/{position}-{number}")
                saved_requests.append(keys)
                self.files |= files
            is_single = len(saved_requests) == 1
            saved_entry = self._document["load"][position]
            saved_entry["http"] = saved_requests[0] if is_single else saved_requests

    def add_locust_suite(self) -> None:
        if self._workload.suite:
            locustfiles, files = self._workload.suite.copy_files("locust")
            self._document["locust"]["file"] = locustfiles
            self.files |= files

    def add_plugins(self) -> None:
        for profile, source in self._workload.placement_config.plugin_sources().items():
            path = f"plugins/of-{profile}.py"
            self._document["profiles"][profile]["plugins"] = path
            self.files[path] = source

    def add_policy(self, source: PolicySource) -> None:
        label, files = copy_policy(self._workload.file.policy, source)
        if files:
            self._document["policy"] = label
            self.files |= files

    def add_platform(self) -> None:
        if self._workload.file.cluster.platform_name not in BUILT_IN_PLATFORMS:
            costs = msgspec.json.encode(self._workload.platform_costs)
            self._document["cluster"]["platform"] = PLATFORM_FILE
            self.files[PLATFORM_FILE] = msgspec.json.format(costs)

    def finish_document(self) -> dict[str, Any]:
        document = self._document
        cluster = document["cluster"]
        if cluster["stem_cells"] == 0:  # saved baselines have digests without this key
            del cluster["stem_cells"]
        for section in (document, cluster, *document["functions"]):
            _drop_unset_keys(section)
        return document


def _unset_defaults(function: dict[str, Any], package: Package) -> None:
    """A key that only spells out its default must not change the digest."""
    if package.protocol is choose_protocol(None, package.handler, package.command):
        function["protocol"] = None
    if package.concurrency == 1:
        function["concurrency"] = None
    function["routes"] = list(package.routes) or None


def _drop_unset_keys(section: dict[str, Any]) -> None:
    unset_keys = [key for key, value in section.items() if value is None]
    for key in unset_keys:
        del section[key]
