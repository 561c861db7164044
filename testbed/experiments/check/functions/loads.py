"""Refuses two workloads whose loads differ, and says where they do."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

import msgspec
from msgspec import Struct

from testbed.util.errors import BadInputError
from testbed.util.text import plural
from testbed.workload.loader import Workload
from testbed.workload.locust_suite import LocustSuite

# The first three may name files, so their contents are compared instead. The other two describe a
# trace's functions, and not its load.
KEYS_NOT_COMPARED_AS_WRITTEN = {"trace", "data", "http", "memory", "init"}
REQUEST_PARTS = ("method", "path", "headers", "body")


def check_same_load(base: Workload, head: Workload) -> None:
    difference = next(_differences(base, head), None)
    if difference is not None:
        raise BadInputError(
            f"the base and the head have different loads: {difference}. Give both the same load, "
            "in their files or with --set or --locustfile, which apply to both"
        )


def _differences(base: Workload, head: Workload) -> Iterator[str]:
    if base.suite and head.suite:
        yield from _suite_differences(base.suite, head.suite)
    elif base.suite or head.suite:
        yield f"only the {'base' if base.suite else 'head'} has a locustfile"
    for position, old, new in _pair_up(base.file.load, head.file.load):
        yield from _entry_differences(f"load.{position}", old, new)
        yield from _content_differences(position, base, head)
    yield from _value_differences("warmup", base.file.warmup, head.file.warmup)
    for key in ("faults", "changes"):
        entries = _pair_up(getattr(base.file, key) or [], getattr(head.file, key) or [])
        for position, old, new in entries:
            yield from _entry_differences(f"{key}.{position}", old, new)


def _pair_up(old: Sequence[Struct], new: Sequence[Struct]) -> list[tuple[int, Struct, Struct]]:
    """Pair the entries by position, since that is what seeds them. A missing entry is None."""
    return [(position, *pair) for position, pair in enumerate(zip_longest(old, new))]


def _entry_differences(key: str, old: Struct | None, new: Struct | None) -> Iterator[str]:
    if old is None or new is None:
        function = getattr(old or new, "function", None)
        purpose = f" (for {function})" if function else ""
        yield f"only the {'head' if old is None else 'base'} has {key}{purpose}"
        return
    yield from _value_differences(
        f"{key}.pattern", old.__struct_config__.tag, new.__struct_config__.tag
    )
    for field in msgspec.structs.fields(old):
        if field.name not in KEYS_NOT_COMPARED_AS_WRITTEN:
            values = getattr(old, field.name), getattr(new, field.name)
            yield from _value_differences(f"{key}.{field.encode_name}", *values)


def _value_differences(key: str, old: object, new: object) -> Iterator[str]:
    if old != new:
        yield f"{key} is {_describe(old)} in the base and {_describe(new)} in the head"


def _describe(value: object) -> str:
    if value is None:
        return "not set"
    return f"{value:.15g}" if type(value) is float else str(value)


def _content_differences(position: int, base: Workload, head: Workload) -> Iterator[str]:
    """No message quotes a payload or a header, which may hold a secret."""
    key = f"load.{position}"
    if position in base.traces:
        old_copy = base.traces[position].copy_files("trace")
        if old_copy != head.traces[position].copy_files("trace"):
            yield f"the trace that {key}.trace names has other calls in the head"

    old_requests = base.http_requests.get(position, [])
    new_requests = head.http_requests.get(position, [])
    counts = plural(len(old_requests), "request"), plural(len(new_requests), "request")
    yield from _value_differences(f"{key}.http", *counts)
    for number, (old, new) in enumerate(zip(old_requests, new_requests, strict=True)):
        request_key = f"{key}.http.{number}" if len(old_requests) > 1 else f"{key}.http"
        for part in REQUEST_PARTS:
            if getattr(old.request, part) != getattr(new.request, part):
                yield f"{request_key}.{part} differs"

    payloads = zip_longest(base.payloads[position], head.payloads[position], fillvalue=b"null")
    for number, (old_payload, new_payload) in enumerate(payloads, 1):
        if msgspec.json.decode(old_payload) != msgspec.json.decode(new_payload):
            yield f"payload {number} of {key}.data differs"


def _suite_differences(base: LocustSuite, head: LocustSuite) -> Iterator[str]:
    for side, suite, other in (("head", head, base), ("base", base, head)):
        for path, content in suite.sources.items():
            if content not in other.sources.values():
                kind = "locustfile" if str(path) in suite.info.locustfiles else "imported module"
                yield f"the {side}'s {kind} {path} matches no file of the other's locustfile"
    yield from _value_differences("locust.users", base.entry.users, head.entry.users)
    yield from _value_differences("locust.args", base.entry.args, head.entry.args)
    for option, value in base.info.options.items():
        yield from _value_differences(f"Locust's {option}", value, head.info.options.get(option))
