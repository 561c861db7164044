"""Describes any deployed function in Lambda's words."""

import platform
from base64 import b64encode
from hashlib import sha256
from math import ceil
from uuid import UUID

import msgspec

from testbed.functions.aws import LATEST, function_arn
from testbed.functions.package import Package
from testbed.functions.runtimes import PYTHON
from testbed.scheduler.cloud_apis.aws_lambda.names import qualified_arn
from testbed.scheduler.cloud_apis.aws_lambda.settings import (
    PROVIDED,
    Metadata,
    language_of,
    metadata_of,
)
from testbed.scheduler.cloud_apis.aws_lambda.versions import usable_version, versions_of
from testbed.scheduler.cloud_apis.languages import NODE, OWN_PYTHON, version_notice
from testbed.util.constants import MIB

OWN_ARCHITECTURE = "arm64" if platform.machine() in ("arm64", "aarch64") else "x86_64"

Document = dict[str, object]


def revision_id(revision: str) -> str:
    return str(UUID(revision[:32]))


def configuration(package: Package, revision: str, qualifier: str | None) -> Document:
    """A deploy ends before its reply does, so every function is active and up to date."""
    metadata = metadata_of(package)
    document: Document = {
        "FunctionName": package.name,
        "FunctionArn": function_arn(package.name),
        "PackageType": "Image" if package.is_whole_image else "Zip",
        "Runtime": metadata.runtime or _runtime_of(package),
        "Handler": None if package.is_whole_image else metadata.handler or package.handler or None,
        "Role": metadata.role,
        "Description": metadata.description,
        "Timeout": ceil(package.timeout_s),
        "MemorySize": ceil(package.memory / MIB),
        "Environment": {"Variables": package.env} if package.env else None,
        "Architectures": metadata.architectures or [OWN_ARCHITECTURE],
        "CodeSize": metadata.code_size or package.code_bytes,
        "CodeSha256": code_sha256(package),
        "LastModified": metadata.last_modified,
        "Version": LATEST,
        "RevisionId": revision_id(revision),
        "State": "Active",
        "StateReason": " ".join(_notices(package, metadata)) or None,
        "LastUpdateStatus": "Successful",
    }
    if qualifier is not None:
        version = usable_version(package, qualifier)
        document |= {"FunctionArn": qualified_arn(package.name, qualifier), "Version": version}
        if version != LATEST:
            document["Description"] = versions_of(package).description or metadata.description
    if metadata.image_config is not None:
        document["ImageConfigResponse"] = {"ImageConfig": metadata.image_config}
    return {key: value for key, value in document.items() if value is not None}


def function(package: Package, configuration: Document) -> Document:
    code = {"RepositoryType": "ECR", "ImageUri": package.image} if package.is_whole_image else {}
    document: Document = {"Configuration": configuration, "Code": code}
    if tags := metadata_of(package).tags:
        document["Tags"] = tags
    if package.reserved_concurrency is not None:
        document["Concurrency"] = concurrency(package)
    return document


def concurrency(package: Package) -> Document:
    if package.reserved_concurrency is None:
        return {}
    return {"ReservedConcurrentExecutions": package.reserved_concurrency}


def _runtime_of(package: Package) -> str | None:
    if package.image:  # The image has the interpreter, whose version is not known here.
        return None
    runtimes = {PYTHON: f"python{package.python or OWN_PYTHON}", NODE: "nodejs", PROVIDED: PROVIDED}
    return runtimes.get(language_of(package))


def code_sha256(package: Package) -> str:
    if of_zip := metadata_of(package).code_sha256:
        return of_zip
    content = msgspec.msgpack.encode([package.code, package.image], order="sorted")
    return b64encode(sha256(content).digest()).decode()


def _notices(package: Package, metadata: Metadata) -> list[str]:
    """Say where the function differs from what its caller asked for."""
    notices = []
    if metadata.runtime and (notice := version_notice(package)):
        notices.append(notice)
    if metadata.runtime and package.uses_relay:
        notices.append("It runs on the testbed's base image, and not on Amazon Linux.")
    if metadata.architectures and metadata.architectures != [OWN_ARCHITECTURE]:
        notices.append(f"It runs on {OWN_ARCHITECTURE}, and not on {metadata.architectures[0]}.")
    return notices
