"""The operations of Lambda's API that set how a function's events are retried and passed on."""

import time
from http import HTTPStatus

import msgspec
from aiohttp import web
from msgspec import Struct

from testbed.functions.package import Package
from testbed.scheduler.cloud_apis.annotations import read_annotation, with_annotation
from testbed.scheduler.cloud_apis.aws_lambda import descriptions, errors, requests
from testbed.scheduler.cloud_apis.aws_lambda.handlers import Handlers
from testbed.scheduler.cloud_apis.aws_lambda.names import name_and_qualifier, qualified_arn
from testbed.scheduler.cloud_apis.aws_lambda.versions import version_named
from testbed.scheduler.responses import json_response
from testbed.util.errors import BadInputError

EVENT_SETTINGS = "lambda.event-settings"


class StoredSettings(Struct):
    """A function has one set of these, whichever version or alias they were given for."""

    config: requests.EventInvokeConfig
    qualifier: str
    last_modified: float  # seconds since the epoch


def event_config_of(package: Package) -> requests.EventInvokeConfig:
    stored = read_annotation(package, EVENT_SETTINGS, StoredSettings)
    return stored.config if stored else requests.EventInvokeConfig()


class EventSettings(Handlers):
    async def put(self, request: web.BaseRequest, name: str) -> web.Response:
        config = await self._read(request, requests.EventInvokeConfig)
        package, qualifier = self._find_qualified(request, name)
        return self._save(package, qualifier, config)

    async def update(self, request: web.BaseRequest, name: str) -> web.Response:
        changes = await self._read(request, requests.EventInvokeConfig)
        package, qualifier = self._find_qualified(request, name)
        fields = _merged(
            msgspec.to_builtins(event_config_of(package)), msgspec.to_builtins(changes)
        )
        return self._save(package, qualifier, msgspec.convert(fields, requests.EventInvokeConfig))

    async def get(self, request: web.BaseRequest, name: str) -> web.Response:
        package, _ = self._find_qualified(request, name)
        return json_response(_describe_settings(package))

    async def list_page(self, request: web.BaseRequest, name: str) -> web.Response:
        package = self._find(name)
        stored = read_annotation(package, EVENT_SETTINGS, StoredSettings)
        configs = [_describe_settings(package)] if stored else []
        return json_response({"FunctionEventInvokeConfigs": configs})

    async def delete(self, request: web.BaseRequest, name: str) -> web.Response:
        package, _ = self._find_qualified(request, name)
        _stored_settings(package)  # This raises if there are none.
        self._reconfigure(with_annotation(package, EVENT_SETTINGS, None))
        return web.Response(status=HTTPStatus.NO_CONTENT)

    def _save(
        self, package: Package, qualifier: str, config: requests.EventInvokeConfig
    ) -> web.Response:
        for is_success in (True, False):
            if destination := config.destination(is_success):
                self._check_destination(package, destination)
        stored = StoredSettings(config, qualifier, time.time())
        package = with_annotation(package, EVENT_SETTINGS, stored)
        self._reconfigure(package)
        return json_response(_describe_settings(package))

    def _check_destination(self, source: Package, arn: str) -> None:
        if ":function:" not in arn:
            raise BadInputError(
                f"testbed has no queues, topics, buckets or event buses, so {arn!r} cannot be a "
                "destination; give a function's ARN"
            )
        name, qualifier = name_and_qualifier(arn)
        if name == source.name:
            raise BadInputError(f"{name} cannot be its own destination")
        destination = self._deployments.find(name)
        if destination is None:
            raise BadInputError(f"the destination {name} does not exist; create it first")
        version_named(destination, qualifier)


def _stored_settings(package: Package) -> StoredSettings:
    stored = read_annotation(package, EVENT_SETTINGS, StoredSettings)
    if stored is None:
        message = f"{package.name} has no EventInvokeConfig, so Lambda's defaults apply"
        raise errors.LambdaError(errors.NOT_FOUND, message)
    return stored


def _describe_settings(package: Package) -> descriptions.Document:
    stored = _stored_settings(package)
    defaults: descriptions.Document = {
        "FunctionArn": qualified_arn(package.name, stored.qualifier),
        "LastModified": stored.last_modified,
        "DestinationConfig": {"OnSuccess": {}, "OnFailure": {}},
    }
    return _merged(defaults, msgspec.to_builtins(stored.config))


def _merged(old: descriptions.Document, new: descriptions.Document) -> descriptions.Document:
    """Overlay `new` on `old`. OnSuccess and OnFailure are replaced separately."""
    merged = old | new
    old_destinations = old.get("DestinationConfig")
    new_destinations = new.get("DestinationConfig")
    if isinstance(old_destinations, dict) and isinstance(new_destinations, dict):
        merged["DestinationConfig"] = old_destinations | new_destinations
    return merged
