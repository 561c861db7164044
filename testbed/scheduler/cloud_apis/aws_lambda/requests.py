"""The bodies of Lambda's requests. Any other field is refused, unless empty or at its default."""

from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from testbed.scheduler.documents import DECODE_ERRORS, decode_object
from testbed.util.errors import BadInputError

# Tools such as Terraform spell out these defaults, each of which switches a feature off.
DEFAULTS: dict[str, object] = {
    "TracingConfig": {"Mode": "PassThrough"},
    "EphemeralStorage": {"Size": 512},
    "SnapStart": {"ApplyOn": "None"},
    "LoggingConfig": {"LogFormat": "Text"},
    "InvokeMode": "BUFFERED",
}
SEND_THE_ZIP = "send the zip itself as ZipFile"
ADVICE = {
    "Layers": "put the layers' files in the function's zip",
    "VpcConfig": "`testbed deploy --network` chooses a function's network",
    "RoutingConfig": "leave it out, since only a function's latest code can run",
    "S3Bucket": SEND_THE_ZIP,
    "S3Key": SEND_THE_ZIP,
}

Text = Annotated[str, Meta(max_length=2048)]
Positive = Annotated[int, Meta(ge=1, le=2**31)]
Architectures = Annotated[list[Literal["x86_64", "arm64"]], Meta(min_length=1, max_length=1)]
Tags = dict[Text, Text]


class Body(Struct, kw_only=True, rename="pascal", forbid_unknown_fields=True):
    pass


class Environment(Body):
    variables: dict[str, str] = {}


class ImageConfig(Body):
    entry_point: list[Text] = []
    command: list[Text] = []
    working_directory: Literal[""] = ""


class FunctionCode(Body):
    zip_file: bytes | None = None
    image_uri: str | None = None


class Settings(Body):
    """None leaves a setting as it is."""

    runtime: Text | None = None
    handler: Text | None = None
    timeout: Positive | None = None  # seconds
    memory_size: Positive | None = None  # MiB
    environment: Environment | None = None
    image_config: ImageConfig | None = None
    role: Text | None = None
    description: Text | None = None


class CreateFunction(Settings, kw_only=True):
    function_name: str
    code: FunctionCode
    package_type: Literal["Zip", "Image"] | None = None
    architectures: Architectures | None = None
    tags: Tags = {}
    publish: bool = False


class UpdateConfiguration(Settings):
    revision_id: str | None = None


class UpdateCode(FunctionCode):
    architectures: Architectures | None = None
    dry_run: bool = False
    publish: bool = False
    revision_id: str | None = None


class PutConcurrency(Body):
    reserved_concurrent_executions: int


class PutProvisionedConcurrency(Body):
    provisioned_concurrent_executions: Positive


class PublishVersion(Body):
    code_sha256: str | None = None
    description: Text = ""
    revision_id: str | None = None


class CreateAlias(Body):
    name: str
    function_version: str
    description: Text = ""


class UpdateAlias(Body):
    function_version: str | None = None
    description: Text | None = None
    revision_id: str | None = None


class Destination(Body, omit_defaults=True):
    destination: Text = ""


class DestinationConfig(Body, omit_defaults=True):
    on_success: Destination | None = None
    on_failure: Destination | None = None


class EventInvokeConfig(Body, omit_defaults=True):
    maximum_retry_attempts: Annotated[int, Meta(ge=0, le=2)] | None = None
    maximum_event_age_in_seconds: Annotated[int, Meta(ge=60, le=21_600)] | None = None
    destination_config: DestinationConfig | None = None

    def destination(self, is_success: bool) -> str:
        """Return the ARN that gets such an outcome, or "" if none does."""
        config = self.destination_config or DestinationConfig()
        chosen = config.on_success if is_success else config.on_failure
        return chosen.destination if chosen else ""


class AddTags(Body):
    tags: Tags


class CreateUrl(Body):
    auth_type: Literal["NONE", "AWS_IAM"]


BodyT = TypeVar("BodyT", bound=Body)


def decode_request(body: bytes, model: type[BodyT]) -> BodyT:
    try:
        fields = _supported_fields(decode_object(body or b"{}"), model)
        code = fields.get("Code")
        if isinstance(code, dict):
            fields["Code"] = _supported_fields(code, FunctionCode)
        return msgspec.convert(fields, model)
    except BadInputError:
        raise
    except DECODE_ERRORS as error:
        raise BadInputError(f"testbed cannot take this request: {error}") from None


def _supported_fields(fields: dict[str, object], model: type[Body]) -> dict[str, object]:
    known = {field.encode_name for field in msgspec.structs.fields(model)}
    for key, value in fields.items():
        if key not in known and not _is_empty(value) and value != DEFAULTS.get(key):
            advice = ADVICE.get(key, "leave it out")
            raise BadInputError(f"testbed does not support {key}; {advice}")
    return {key: value for key, value in fields.items() if key in known}


def _is_empty(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_is_empty, value.values()))
    return not value
