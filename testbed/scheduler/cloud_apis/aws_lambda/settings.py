"""Turns Lambda's settings into a `Package`'s, and leaves the package's other settings alone."""

import re
import shlex
from base64 import b64encode
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from testbed.functions.code import Code, missing_from_zip_error, unzip_code
from testbed.functions.package import Package
from testbed.functions.protocols import BOOTSTRAP, CallProtocol
from testbed.functions.runtimes import PYTHON
from testbed.functions.validation import check_package
from testbed.scheduler.cloud_apis.annotations import read_annotation, with_annotation
from testbed.scheduler.cloud_apis.aws_lambda import requests
from testbed.scheduler.cloud_apis.languages import NODE, check_language, python_version
from testbed.scheduler.code_work import CodeWork
from testbed.util.constants import MIB
from testbed.util.errors import BadInputError

METADATA = "lambda.metadata"
DEFAULT_MEMORY = 128 * MIB
DEFAULT_TIMEOUT_S = 3.0
PROVIDED = "provided"  # stands for the language of a custom runtime
RUNTIME_PATTERNS = {
    PYTHON: re.compile(r"python(3\.[0-9]+)"),
    NODE: re.compile(r"nodejs(?:([0-9]+)\.x)?"),
    PROVIDED: re.compile(r"provided(?:\.(al2|al2023))?"),
}


class Metadata(Struct, frozen=True, omit_defaults=True):
    """What callers have said of a function, and get back. It is stored with the function."""

    runtime: str | None = None
    handler: str | None = None
    image_config: requests.ImageConfig | None = None
    role: str | None = None
    description: str = ""
    tags: dict[str, str] = {}
    architectures: list[str] | None = None
    code_sha256: str | None = None
    code_size: int | None = None
    last_modified: str | None = None


class Upload(NamedTuple):
    """A function's zip, unpacked, or else its image."""

    code: Code
    image: str = ""
    sha256: str | None = None
    size: int | None = None


def metadata_of(package: Package) -> Metadata:
    return read_annotation(package, METADATA, Metadata) or Metadata()


def with_metadata(package: Package, **changes: object) -> Package:
    return with_annotation(package, METADATA, replace(metadata_of(package), **changes))


async def read_upload(source: requests.FunctionCode, code_work: CodeWork) -> Upload:
    if source.image_uri and source.zip_file is None:
        return Upload(Code({}), source.image_uri)
    if source.zip_file is not None and not source.image_uri:
        return await code_work.unzip(len(source.zip_file), _read_zip, source.zip_file)
    raise BadInputError("give the code as either ZipFile or ImageUri")


def _read_zip(archive: bytes) -> Upload:
    digest = b64encode(sha256(archive).digest()).decode()
    return Upload(unzip_code("ZipFile", archive), sha256=digest, size=len(archive))


def new_function(name: str, request: requests.CreateFunction, upload: Upload) -> Package:
    if request.package_type == ("Zip" if upload.image else "Image"):
        raise BadInputError("PackageType Image goes with ImageUri, and Zip with ZipFile")
    if not upload.image and not request.runtime:
        raise BadInputError("a zip needs a Runtime, such as python3.12")
    package = Package(
        name,
        files={},
        memory=DEFAULT_MEMORY,
        timeout_s=DEFAULT_TIMEOUT_S,
        image=upload.image,
        protocol=CallProtocol.LAMBDA,
    )
    package = with_metadata(package, tags=request.tags)
    package = with_code(package, upload, request.architectures)
    return with_settings(package, request)


def with_code(
    package: Package, upload: Upload, architectures: requests.Architectures | None
) -> Package:
    if package.is_whole_image != bool(upload.image):
        wanted = "ImageUri" if package.is_whole_image else "ZipFile"
        raise BadInputError(f"{package.name} takes its code as {wanted}; delete it to change that")
    code = upload.code
    package = replace(package, files=code.files, layout=code.layout)
    if upload.image:
        package = replace(package, image=upload.image)
    if architectures:
        package = with_metadata(package, architectures=architectures)
    return with_metadata(package, code_sha256=upload.sha256, code_size=upload.size)


def with_settings(package: Package, settings: requests.Settings) -> Package:
    if package.is_whole_image and (settings.runtime or settings.handler):
        raise BadInputError("an image has no Runtime or Handler; ImageConfig.Command names one")
    if settings.timeout is not None:
        package = replace(package, timeout_s=float(settings.timeout))
    if settings.memory_size is not None:
        package = replace(package, memory=settings.memory_size * MIB)
    if settings.environment is not None:
        package = replace(package, env=settings.environment.variables)
    if settings.image_config is not None:
        package = _with_image_config(package, settings.image_config)
    stated = {
        "runtime": settings.runtime,
        "handler": settings.handler,
        "image_config": settings.image_config,
        "role": settings.role,
        "description": settings.description,
    }
    changes = {key: value for key, value in stated.items() if value is not None}
    return with_metadata(package, **changes)


def _with_image_config(package: Package, config: requests.ImageConfig) -> Package:
    if not package.is_whole_image:
        if config.entry_point or config.command:
            raise BadInputError("ImageConfig goes with ImageUri; a zip takes a Handler")
        return package
    if config.entry_point:
        return replace(package, command=shlex.join(config.entry_point + config.command), handler="")
    if len(config.command) > 1:
        raise BadInputError("ImageConfig.Command is one handler, unless EntryPoint is given too")
    return replace(package, command="", handler="".join(config.command))


def ready_to_deploy(package: Package) -> Package:
    """Apply the stated runtime and handler to the code, and check that the three agree."""
    metadata = metadata_of(package)
    if metadata.handler is not None:
        package = replace(package, handler=metadata.handler)
    if metadata.runtime is not None:
        package = _with_runtime(package, metadata.runtime)
    check_package(package)
    return with_metadata(package, last_modified=timestamp())


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "+0000")


def _with_runtime(package: Package, runtime: str) -> Package:
    language, version = parse_runtime(runtime)
    has_bootstrap = BOOTSTRAP in package.code.reachable_files
    if language == PROVIDED:
        if not has_bootstrap and not package.command:
            raise missing_from_zip_error(package.code, f"file named {BOOTSTRAP}")
        python = package.python if package.command else ""  # A command may be a Python program.
        package = replace(package, python=python)
    else:
        if package.protocol is CallProtocol.LAMBDA and not package.handler:
            raise BadInputError(f"the runtime {runtime} needs a Handler, such as app.handler")
        if package.handler:
            check_language(package, language)
        package = replace(package, python=python_version(language, version))
    if language != language_of(package):
        reason = f", as its zip has a file named {BOOTSTRAP}" if has_bootstrap else ""
        raise BadInputError(
            f"{package.name} needs a {language_of(package)} runtime, and not {runtime}{reason}"
        )
    return package


def language_of(package: Package) -> str:
    return PROVIDED if package.uses_relay else package.recipe.runtime


def parse_runtime(runtime: str) -> tuple[str, str | None]:
    """Return a runtime's language, and any version that it names."""
    for language, pattern in RUNTIME_PATTERNS.items():
        if match := pattern.fullmatch(runtime):
            return language, match[1]
    raise BadInputError(
        f"testbed does not support the runtime {runtime!r}; use python3.X, nodejsN.x, "
        "provided.al2023 with a bootstrap, or an image"
    )
