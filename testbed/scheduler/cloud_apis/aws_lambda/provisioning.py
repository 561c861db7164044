"""Lambda's provisioned concurrency, which is a function's `min_containers`."""

from http import HTTPStatus
from math import ceil

from aiohttp import web
from msgspec import Struct
from msgspec.structs import replace

from testbed.functions.aws import LATEST
from testbed.functions.package import Package
from testbed.scheduler.cloud_apis.annotations import read_annotation, with_annotation
from testbed.scheduler.cloud_apis.aws_lambda import descriptions, errors, requests
from testbed.scheduler.cloud_apis.aws_lambda.handlers import Handlers
from testbed.scheduler.cloud_apis.aws_lambda.names import qualified_arn
from testbed.scheduler.cloud_apis.aws_lambda.settings import timestamp
from testbed.scheduler.cloud_apis.aws_lambda.versions import usable_version
from testbed.scheduler.responses import json_response
from testbed.scheduler.status import is_failing, ready_of_minimum

PROVISIONING = "lambda.provisioning"


class Holder(Struct):
    """The version or alias that the minimum was last set for. A function has only one minimum."""

    qualifier: str
    last_modified: str


class Provisioning(Handlers):
    async def put(self, request: web.BaseRequest, name: str) -> web.Response:
        change = await self._read(request, requests.PutProvisionedConcurrency)
        package, qualifier = self._find_qualified(request, name)
        usable_version(package, qualifier)  # This raises for an outdated version.
        containers = ceil(change.provisioned_concurrent_executions / package.concurrency)
        package = replace(package, min_containers=containers)
        package = with_annotation(package, PROVISIONING, Holder(qualifier, timestamp()))
        self._reconfigure(package)
        return json_response(self._describe_minimum(package), HTTPStatus.ACCEPTED)

    async def get(self, request: web.BaseRequest, name: str) -> web.Response:
        if "List" in request.query:  # The operation that lists has the same path.
            return self._list(self._find(name))
        package, qualifier = self._find_qualified(request, name)
        if not _has_minimum(package, qualifier):
            message = f"{package.name}:{qualifier} has no provisioned concurrency"
            raise errors.LambdaError(errors.NOT_PROVISIONED, message)
        return json_response(self._describe_minimum(package))

    async def delete(self, request: web.BaseRequest, name: str) -> web.Response:
        package, qualifier = self._find_qualified(request, name)
        if _has_minimum(package, qualifier):
            self._reconfigure(_without_minimum(package))
        return web.Response(status=HTTPStatus.NO_CONTENT)

    def _list(self, package: Package) -> web.Response:
        holder = _holder_of(package)
        arn = qualified_arn(package.name, holder.qualifier if holder else LATEST)
        config = {"FunctionArn": arn, **self._describe_minimum(package)}
        configs = [config] if package.min_containers else []
        return json_response({"ProvisionedConcurrencyConfigs": configs})

    def _describe_minimum(self, package: Package) -> descriptions.Document:
        function = self._scheduler.core.cluster.functions[package.name]
        requested = package.min_containers * package.concurrency
        ready = ready_of_minimum(function) * package.concurrency
        document: descriptions.Document = {
            "RequestedProvisionedConcurrentExecutions": requested,
            "AllocatedProvisionedConcurrentExecutions": ready,
            "AvailableProvisionedConcurrentExecutions": ready,
            "Status": "READY" if ready == requested else "IN_PROGRESS",
        }
        if ready < requested and is_failing(function):
            document["Status"] = "FAILED"
            document["StatusReason"] = (
                f"FUNCTION_ERROR_INIT_FAILURE: its last container did not start; see "
                f"`testbed logs {package.name}`"
            )
        if holder := _holder_of(package):
            document["LastModified"] = holder.last_modified
        return document


def without_provisioning_of(package: Package, alias: str) -> Package:
    holder = _holder_of(package)
    return _without_minimum(package) if holder and holder.qualifier == alias else package


def _holder_of(package: Package) -> Holder | None:
    return read_annotation(package, PROVISIONING, Holder)


def _has_minimum(package: Package, qualifier: str) -> bool:
    """A minimum from `testbed deploy` has no holder, and so belongs to any qualifier."""
    holder = _holder_of(package)
    return package.min_containers > 0 and (holder is None or holder.qualifier == qualifier)


def _without_minimum(package: Package) -> Package:
    return with_annotation(replace(package, min_containers=0), PROVISIONING, None)
