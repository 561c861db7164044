"""The operations of Lambda's API that create, read, change and delete functions."""

from http import HTTPStatus

from aiohttp import web
from msgspec.structs import replace

from testbed.functions.aws import LATEST, function_arn
from testbed.functions.package import Package
from testbed.functions.protocols import FUNCTION_PREFIX
from testbed.scheduler.cloud_apis.aws_lambda import (
    descriptions,
    errors,
    requests,
    settings,
    versions,
)
from testbed.scheduler.cloud_apis.aws_lambda.handlers import Handlers, page_of
from testbed.scheduler.cloud_apis.aws_lambda.names import function_name
from testbed.scheduler.cloud_apis.languages import deploy_on_nearest_python
from testbed.scheduler.documents import MAX_UPLOAD_BYTES
from testbed.scheduler.responses import json_response
from testbed.scheduler.status import gateway_url
from testbed.util.errors import BadInputError

MAX_TAGS = 50


class Functions(Handlers):
    # Reading

    async def get(self, request: web.BaseRequest, name: str) -> web.Response:
        package, qualifier = self._find_qualified(request, name)
        configuration = self._describe(package, None if qualifier == LATEST else qualifier)
        return json_response(descriptions.function(package, configuration))

    async def get_configuration(self, request: web.BaseRequest, name: str) -> web.Response:
        package, qualifier = self._find_qualified(request, name)
        return json_response(self._describe(package, None if qualifier == LATEST else qualifier))

    async def list_page(self, request: web.BaseRequest) -> web.Response:
        packages = self._scheduler.packages
        page, next_marker = page_of(request, packages)
        documents = [self._describe(packages[name]) for name in page]
        return json_response({"Functions": documents, **next_marker})

    # Deploying

    async def create(self, request: web.BaseRequest) -> web.Response:
        creation = await self._read(request, requests.CreateFunction, MAX_UPLOAD_BYTES)
        name = function_name(creation.function_name)
        _check_tag_count(creation.tags)
        upload = await settings.read_upload(creation.code, self._deployments.code_work)
        if name in self._scheduler.packages or self._deployments.is_deploying(name):
            message = f"Function already exist: {name}; update it, or delete it first"
            raise errors.LambdaError(errors.CONFLICT, message)
        package = await self._deploy(settings.new_function(name, creation, upload))
        document = self._finish_deploy(package, creation.publish)
        return json_response(document, HTTPStatus.CREATED)

    async def update_code(self, request: web.BaseRequest, name: str) -> web.Response:
        update = await self._read(request, requests.UpdateCode, MAX_UPLOAD_BYTES)
        upload = await settings.read_upload(update, self._deployments.code_work)
        package = self._find_to_change(name, update.revision_id)
        package = settings.with_code(package, upload, update.architectures)
        if update.dry_run:
            return json_response(self._describe(settings.ready_to_deploy(package)))
        package = await self._deploy(package)
        return json_response(self._finish_deploy(package, update.publish))

    async def update_configuration(self, request: web.BaseRequest, name: str) -> web.Response:
        """As on Lambda, any update makes the function cold. People rely on that to measure."""
        update = await self._read(request, requests.UpdateConfiguration)
        package = self._find_to_change(name, update.revision_id)
        package = await self._deploy(settings.with_settings(package, update))
        return json_response(self._describe(package))

    async def delete(self, request: web.BaseRequest, name: str) -> web.Response:
        self._deployments.delete(function_name(name))
        return web.Response(status=HTTPStatus.NO_CONTENT)

    async def _deploy(self, package: Package) -> Package:
        package = versions.with_versions_checked(settings.ready_to_deploy(package))
        if settings.metadata_of(package).runtime:
            return await deploy_on_nearest_python(self._deployments, package)
        await self._deployments.deploy(package)  # It keeps any Python from `deploy --python`.
        return package

    def _finish_deploy(self, package: Package, should_publish: bool) -> descriptions.Document:
        """Publish a version if the caller asked for one, and describe the function."""
        if not should_publish:
            return self._describe(package)
        package = versions.with_published_version(package)
        self._reconfigure(package)
        return self._describe(package, versions.current_version(package))

    # Reserved concurrency

    async def get_concurrency(self, request: web.BaseRequest, name: str) -> web.Response:
        return json_response(descriptions.concurrency(self._find(name)))

    async def put_concurrency(self, request: web.BaseRequest, name: str) -> web.Response:
        change = await self._read(request, requests.PutConcurrency)
        package = self._find_to_change(name)
        package = replace(package, reserved_concurrency=change.reserved_concurrent_executions)
        self._deployments.reconfigure(package)
        return json_response(descriptions.concurrency(package))

    async def delete_concurrency(self, request: web.BaseRequest, name: str) -> web.Response:
        package = self._find_to_change(name)
        self._deployments.reconfigure(replace(package, reserved_concurrency=None))
        return web.Response(status=HTTPStatus.NO_CONTENT)

    # Tags

    async def get_tags(self, request: web.BaseRequest, name: str) -> web.Response:
        return json_response({"Tags": settings.metadata_of(self._find(name)).tags})

    async def add_tags(self, request: web.BaseRequest, name: str) -> web.Response:
        added = await self._read(request, requests.AddTags)
        package = self._find_to_change(name)
        return self._set_tags(package, settings.metadata_of(package).tags | added.tags)

    async def remove_tags(self, request: web.BaseRequest, name: str) -> web.Response:
        package = self._find_to_change(name)
        removed = request.query.getall("tagKeys", [])
        tags = settings.metadata_of(package).tags
        return self._set_tags(package, {key: tags[key] for key in tags if key not in removed})

    def _set_tags(self, package: Package, tags: dict[str, str]) -> web.Response:
        _check_tag_count(tags)
        self._deployments.reconfigure(settings.with_metadata(package, tags=tags))
        return web.Response(status=HTTPStatus.NO_CONTENT)

    # Function URLs. Every function has one on the gateway, so there is nothing to store.

    async def get_url(self, request: web.BaseRequest, name: str) -> web.Response:
        package, _ = self._find_qualified(request, name)
        gateway = gateway_url(self._scheduler, f"{request.scheme}://{request.host}")
        return json_response(
            {
                "FunctionUrl": f"{gateway}{FUNCTION_PREFIX}/{package.name}/",
                "FunctionArn": function_arn(package.name),
                "AuthType": "NONE",
                "InvokeMode": "BUFFERED",
            }
        )

    async def create_url(self, request: web.BaseRequest, name: str) -> web.Response:
        creation = await self._read(request, requests.CreateUrl)
        if creation.auth_type != "NONE":
            raise BadInputError("testbed checks no signatures, so AuthType must be NONE")
        response = await self.get_url(request, name)
        response.set_status(HTTPStatus.CREATED)
        return response


def _check_tag_count(tags: dict[str, str]) -> None:
    if len(tags) > MAX_TAGS:
        raise BadInputError(f"a function can have at most {MAX_TAGS} tags")
