"""How an action is kept as a function, and how any function is seen as an action."""

import posixpath
import re
from base64 import b64decode, b64encode
from codecs import BOM_UTF8
from contextlib import suppress
from hashlib import sha256
from math import ceil
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from testbed.functions.code import Code, missing_from_zip_error, unzip_code, zip_code
from testbed.functions.package import NAME_PATTERN, Package
from testbed.functions.protocols import OPENWHISK_ACTION, OPENWHISK_PARAMETERS, CallProtocol
from testbed.functions.runtimes import PYTHON
from testbed.scheduler.cloud_apis.annotations import read_annotation, with_annotation
from testbed.scheduler.cloud_apis.languages import NODE, check_language, python_version
from testbed.scheduler.cloud_apis.openwhisk.protocol import Document, Entity, Update, updated_entity
from testbed.scheduler.documents import decode_document
from testbed.util.constants import MIB
from testbed.util.errors import BadInputError

KIND_PATTERNS = {
    PYTHON: re.compile(r"python(?::default|:3|:(3\.[0-9]+))?"),
    NODE: re.compile(r"nodejs(?::default|:([0-9]+))?"),
}
DEFAULT_KINDS = {PYTHON: "python:default", NODE: "nodejs:default"}
ENTRY_FILES = {PYTHON: "__main__.py", NODE: "index.js"}
NODE_SUFFIXES = (".js", ".mjs", ".cjs")
DEFAULT_LOGS_MB = 10
UNSUPPORTED_ANNOTATIONS = {
    "web-export": "web actions; the gateway serves any action over HTTP",
    "raw-http": "web actions; the gateway serves any action over HTTP",
    "conductor": "conductor actions",
    "final": "final parameters",
    "provide-api-key": "giving an action the API's key",
}

Positive = Annotated[int, Meta(ge=1, le=2**31)]


class Exec(Struct):
    """Other kinds have other fields, and are refused by their kind."""

    kind: str
    code: str | None = None
    main: str | None = None
    binary: bool = False


class Limits(Struct, forbid_unknown_fields=True):
    timeout: Positive | None = None  # milliseconds
    memory: Positive | None = None  # MiB
    concurrency: Positive | None = None
    logs: int = DEFAULT_LOGS_MB


class ActionUpdate(Update):
    exec: Exec | None = None
    limits: Limits | None = None


class Action(Entity, frozen=True, kw_only=True):
    """What is stored of an action, in an annotation of its function."""

    kind: str
    main: str | None = None
    binary: bool = True  # Its code came as a zip.


class _Manifest(Struct):
    main: str = ENTRY_FILES[NODE]


# From a function to an action


def is_action(function: Package) -> bool:
    return read_annotation(function, OPENWHISK_ACTION, Action) is not None


def action_of(function: Package) -> Action:
    """A function that was deployed in another way is an action of its own name."""
    action = read_annotation(function, OPENWHISK_ACTION, Action)
    if action is not None:
        return action
    kind = None if function.uses_relay else DEFAULT_KINDS.get(function.recipe.runtime)
    return Action(path=function.name, kind=kind or "blackbox")


def limits_of(function: Package) -> Document:
    return {
        "timeout": round(function.timeout_s * 1e3),
        "memory": ceil(function.memory / MIB),
        "concurrency": function.concurrency,
        "logs": DEFAULT_LOGS_MB,
    }


def is_zip(function: Package) -> bool:
    """Lambda's API may have given an action more files than the one that it came with."""
    return action_of(function).binary or len(function.files) != 1


def write_exec_code(function: Package) -> str:
    """Return the source, or a zip in base64. This can take a second."""
    if is_zip(function):
        return b64encode(zip_code(function.code)).decode()
    [source] = function.files.values()
    return source.decode(errors="replace")


# From an action to a function


def function_name(path: str) -> str:
    """Return `a` for the action `a`, and `p.a` for `p/a`.

    Any path that this cannot spell ends in two dots and a digest, so no two paths share a name.
    """
    plain = path.replace("/", ".")
    if "." not in path and NAME_PATTERN.fullmatch(plain):
        return plain
    readable = "-".join(re.findall(r"[A-Za-z0-9]+", path))[:40] or "action"
    return f"{readable}..{sha256(path.encode(errors='replace')).hexdigest()[:16]}"


def read_update(body: bytes) -> tuple[ActionUpdate, tuple[Code, bool] | None]:
    """Return the update without the text of its code, and what `read_exec` makes of that."""
    update = decode_document(body, ActionUpdate, "an action")
    if update.exec is None:
        return update, None
    return replace(update, exec=replace(update.exec, code=None)), read_exec(update.exec)


def read_exec(given: Exec) -> tuple[Code, bool]:
    """Return the code, and whether it was a zip. This can take a second."""
    language, _ = _parse_kind(given.kind)
    if not given.code:
        raise BadInputError("exec needs `code`: the source, or a zip in base64")
    archive = b""
    with suppress(ValueError):  # Clients do not always say that the code is a zip.
        archive = b64decode("".join(given.code.split()), validate=True)
    if given.binary or archive.startswith(b"PK"):
        return unzip_code("the action's code", archive), True
    return Code({ENTRY_FILES[language]: given.code.encode()}), False


def updated_function(
    path: str, old: Package | None, update: ActionUpdate, upload: tuple[Code, bool] | None
) -> Package:
    """Return the action's function. `with_defaults` then adds its default parameters."""
    old_action = action_of(old) if old else None
    entity = asdict(updated_entity(path, old_action, update))
    function = old or Package(function_name(path), {}, protocol=CallProtocol.OPENWHISK)
    if update.exec and upload:
        code, is_binary = upload
        action = Action(**entity, kind=update.exec.kind, main=update.exec.main, binary=is_binary)
        function = _with_code(function, action, code)
    elif old_action:
        action = replace(old_action, **entity)
    else:
        raise BadInputError(f"there is no action {path} to update, so the request needs `exec`")
    for key, feature in UNSUPPORTED_ANNOTATIONS.items():
        if action.annotations.get(key) not in (None, False, "false"):
            raise BadInputError(
                f"take out the annotation {key}: testbed does not support {feature}"
            )
    function = _with_limits(function, update.limits or Limits())
    return with_annotation(function, OPENWHISK_ACTION, action)


def with_defaults(function: Package, package_parameters: dict[str, Any]) -> Package:
    return with_annotation(
        function, OPENWHISK_PARAMETERS, package_parameters | action_of(function).parameters
    )


def _with_code(function: Package, action: Action, code: Code) -> Package:
    language, version = _parse_kind(action.kind)
    module = posixpath.splitext(_entry_file(language, code))[0]
    function = replace(
        function,
        files=code.files,
        layout=code.layout,
        handler=f"{module}.{action.main or 'main'}",
        python=python_version(language, version),
    )
    check_language(function, language)
    return function


def _entry_file(language: str, code: Code) -> str:
    files = code.reachable_files
    candidates = [ENTRY_FILES[language]]
    if language == NODE and "package.json" in files:
        manifest = files["package.json"].removeprefix(BOM_UTF8)
        main = posixpath.normpath(decode_document(manifest, _Manifest, "a package.json").main)
        named = [main] if main.endswith(NODE_SUFFIXES) else [f"{main}.js", f"{main}/index.js"]
        candidates = named + candidates
    for candidate in candidates:
        if candidate in files:
            return candidate
    raise missing_from_zip_error(code, candidates[0])


def _with_limits(function: Package, limits: Limits) -> Package:
    if limits.logs != DEFAULT_LOGS_MB:
        raise BadInputError("testbed has a fixed limit on logs; leave `limits.logs` out")
    return replace(
        function,
        timeout_s=limits.timeout / 1e3 if limits.timeout else function.timeout_s,
        memory=limits.memory * MIB if limits.memory else function.memory,
        concurrency=limits.concurrency or function.concurrency,
    )


def _parse_kind(kind: str) -> tuple[str, str | None]:
    """Return a kind's language, and any version that it names."""
    for language, pattern in KIND_PATTERNS.items():
        if match := pattern.fullmatch(kind):
            return language, match[1]
    raise BadInputError(
        f"testbed does not support actions of the kind {kind[:100]!r}; "
        "use python:default or nodejs:default"
    )
