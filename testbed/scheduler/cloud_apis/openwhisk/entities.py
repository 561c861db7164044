"""The handlers that create, read, change and delete actions and packages."""

import asyncio
from typing import Any

from aiohttp import web

from testbed.api.models import MAX_PARAMS_BYTES
from testbed.functions.package import Package
from testbed.scheduler import queries
from testbed.scheduler.bodies import BodyReader
from testbed.scheduler.cloud_apis.languages import deploy_on_nearest_python, version_notice
from testbed.scheduler.cloud_apis.openwhisk import action, protocol
from testbed.scheduler.cloud_apis.openwhisk.action import action_of
from testbed.scheduler.cloud_apis.openwhisk.catalog import Catalog
from testbed.scheduler.cloud_apis.openwhisk.protocol import Document, Entity, WhiskError
from testbed.scheduler.deployments import Deployments
from testbed.scheduler.documents import MAX_UPLOAD_BYTES, decode_document
from testbed.scheduler.responses import json_response
from testbed.util.errors import BadInputError
from testbed.util.text import format_list

RESERVED_PACKAGE = "default"


class PackageUpdate(protocol.Update):
    binding: dict[str, Any] | bool | None = None
    # Clients send back these two, which only a reply can fill.
    actions: list[Any] | None = None
    feeds: list[Any] | None = None


class Entities:
    def __init__(self, catalog: Catalog, deployments: Deployments, bodies: BodyReader) -> None:
        self._catalog = catalog
        self._deployments = deployments
        self._bodies = bodies
        # An action's function holds its package's parameters, so changes run one at a time.
        self._change_lock = asyncio.Lock()

    # Actions

    async def list_actions(self, request: web.BaseRequest, name: str | None = None) -> web.Response:
        if name is not None:
            self._catalog.get_package(name)
        functions = protocol.page_of(request, self._catalog.actions(package=name))
        return json_response([_action_summary(function) for function in functions])

    async def get_action(self, request: web.BaseRequest, path: str) -> web.Response:
        function = self._catalog.get_action(path)
        code = None
        if "code" not in request.query or queries.flag(request.query, "code"):
            code = await asyncio.to_thread(action.write_exec_code, function)
        return json_response(_action_document(function, code))

    async def put_action(self, request: web.BaseRequest, path: str) -> web.Response:
        package_name, _, name = path.rpartition("/")
        protocol.check_entity_name(name)
        body = await self._bodies.read(request, MAX_UPLOAD_BYTES)
        code_work = self._deployments.code_work
        update, upload = await code_work.unzip(len(body), action.read_update, body)
        async with self._change_lock:
            defaults = self._catalog.get_package(package_name).parameters if package_name else {}
            old = self._action_to_replace(path)
            protocol.check_may_write(request, action_of(old) if old else None)
            function = action.updated_function(path, old, update, upload)
            function = action.with_defaults(function, defaults)
            if upload:
                function = await deploy_on_nearest_python(self._deployments, function)
            else:
                await self._deployments.deploy(function)
        return json_response(_action_document(function))

    async def delete_action(self, request: web.BaseRequest, path: str) -> web.Response:
        async with self._change_lock:
            function = self._catalog.get_action(path)
            self._deployments.delete(function.name)
        return json_response(_action_document(function))

    def _action_to_replace(self, path: str) -> Package | None:
        old = self._catalog.find_action(path) or self._deployments.find(action.function_name(path))
        if old is not None and not action.is_action(old):
            raise WhiskError(
                409,
                f"resource already exists: the function {old.name} was not deployed through "
                "OpenWhisk's API; delete it, or choose another name",
            )
        return old

    # Packages

    async def list_packages(self, request: web.BaseRequest) -> web.Response:
        packages = sorted(self._catalog.packages.values(), key=lambda package: -package.updated)
        page = protocol.page_of(request, packages)
        return json_response([package.summary() | {"binding": False} for package in page])

    async def get_package(self, request: web.BaseRequest, name: str) -> web.Response:
        return json_response(self._package_document(self._catalog.get_package(name)))

    async def put_package(self, request: web.BaseRequest, name: str) -> web.Response:
        protocol.check_entity_name(name)
        if name == RESERVED_PACKAGE:
            raise BadInputError(f"the package name {name!r} is reserved; choose another")
        body = await self._bodies.read(request, MAX_PARAMS_BYTES)
        update = decode_document(body or b"{}", PackageUpdate, "a package")
        if update.binding:
            raise BadInputError("testbed does not support package bindings; create a package")
        async with self._change_lock:
            old = self._catalog.packages.get(name)
            protocol.check_may_write(request, old)
            package = protocol.updated_entity(name, old, update)
            self._catalog.save_package(package)
            await self._propagate_parameters(package)
        return json_response(self._package_document(package))

    async def delete_package(self, request: web.BaseRequest, name: str) -> web.Response:
        async with self._change_lock:
            package = self._catalog.get_package(name)
            paths = [action_of(function).path for function in self._catalog.actions(name)]
            if paths:
                raise WhiskError(409, f"Package not empty; delete {format_list(paths)} first")
            self._catalog.delete_package(name)
        return json_response(self._package_document(package))

    async def _propagate_parameters(self, package: Entity) -> None:
        for name in [function.name for function in self._catalog.actions(package.path)]:
            function = self._deployments.find(name)  # Another API may change it meanwhile.
            if function is None or not action.is_action(function):
                continue
            updated = action.with_defaults(function, package.parameters)
            if updated.annotations != function.annotations:
                await self._deployments.deploy(updated)

    def _package_document(self, package: Entity) -> Document:
        actions = [action_of(function) for function in self._catalog.actions(package.path)]
        return package.summary() | {
            "parameters": protocol.pairs(package.parameters),
            "binding": {},
            "feeds": [],
            "actions": [each.summary() for each in actions],
        }


def _action_summary(function: Package) -> Document:
    stored = action_of(function)
    annotations = stored.annotations | {"exec": stored.kind, "testbed-function": function.name}
    annotations.pop("testbed-notice", None)  # A client may have sent an old one back.
    is_version_named = stored.kind not in action.DEFAULT_KINDS.values()
    if is_version_named and (notice := version_notice(function)):
        annotations["testbed-notice"] = notice
    return stored.summary() | {
        "annotations": protocol.pairs(annotations),
        "limits": action.limits_of(function),
        "exec": {"binary": action.is_zip(function)},
    }


def _action_document(function: Package, code: str | None = None) -> Document:
    stored = action_of(function)
    details = {
        "kind": stored.kind,
        "binary": action.is_zip(function),
        "main": stored.main,
        "code": code,
    }
    return _action_summary(function) | {
        "parameters": protocol.pairs(stored.parameters),
        "exec": {key: value for key, value in details.items() if value is not None},
    }
