"""A function's versions and aliases, which Lambda's provisioned concurrency requires.

Testbed keeps one copy of a function. So a version is a name for its code and settings as they were
when it was published, and can be used for as long as those stay the same.
"""

from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from testbed.functions.aws import LATEST
from testbed.functions.package import Package
from testbed.scheduler.cloud_apis.annotations import read_annotation, with_annotation
from testbed.scheduler.cloud_apis.aws_lambda.errors import CONFLICT, NOT_FOUND, LambdaError
from testbed.scheduler.cloud_apis.aws_lambda.settings import metadata_of

VERSIONS = "lambda.versions"
MAX_VERSION_DIGITS = 10


class Alias(Struct, frozen=True):
    version: str
    revision_id: str
    description: str = ""


class Versions(Struct, frozen=True, omit_defaults=True):
    """What is stored with the function."""

    newest: int = 0  # Versions count from 1.
    digest: str = ""  # of the code and settings that the newest was published with
    is_current: bool = False  # The function still has those.
    description: str = ""  # the newest's
    aliases: dict[str, Alias] = {}


def versions_of(package: Package) -> Versions:
    return read_annotation(package, VERSIONS, Versions) or Versions()


def with_versions(package: Package, **changes: object) -> Package:
    return with_annotation(package, VERSIONS, replace(versions_of(package), **changes))


def with_published_version(package: Package, description: str = "") -> Package:
    """As on Lambda, a function that has not changed gets no further version."""
    if current_version(package):
        return package
    newest = versions_of(package).newest + 1
    return with_versions(
        package, newest=newest, digest=_digest(package), is_current=True, description=description
    )


def with_versions_checked(package: Package) -> Package:
    """Note whether a change has outdated the newest version, so that no call has to hash code."""
    versions = versions_of(package)
    if not versions.newest:
        return package
    return with_versions(package, is_current=versions.digest == _digest(package))


def current_version(package: Package) -> str | None:
    """Return the published version that is the same as $LATEST, if there is one."""
    versions = versions_of(package)
    return str(versions.newest) if versions.is_current else None


def version_named(package: Package, qualifier: str) -> str:
    if qualifier == LATEST:
        return LATEST
    versions = versions_of(package)
    if qualifier in versions.aliases:
        return versions.aliases[qualifier].version
    is_number = qualifier.isdecimal() and len(qualifier) <= MAX_VERSION_DIGITS
    if is_number and 1 <= int(qualifier) <= versions.newest:
        return str(int(qualifier))
    message = f"{package.name} has no version or alias {qualifier[:200]!r}"
    raise LambdaError(NOT_FOUND, f"{message}; publish or create it, or use {LATEST}")


def usable_version(package: Package, qualifier: str) -> str:
    """Return the version that the qualifier names, or raise if its code is no longer kept."""
    version = version_named(package, qualifier)
    if version != LATEST and version != current_version(package):
        raise LambdaError(
            CONFLICT,
            f"{package.name} has changed since version {version}, and testbed keeps only a "
            "function's latest code and settings; publish a version, and point any alias at it",
        )
    return version


def _digest(package: Package) -> str:
    content: list[object] = [package.code, package.image, package.handler, package.command]
    content += [metadata_of(package).runtime, package.env, package.memory, package.timeout_s]
    return sha256(msgspec.msgpack.encode(content, order="sorted")).hexdigest()
