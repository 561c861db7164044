"""The routes of OpenWhisk's API, and who may use each."""

import re
from http import HTTPStatus
from importlib.metadata import version

import msgspec
from aiohttp import hdrs, web

from testbed.scheduler.access import AccessControl
from testbed.scheduler.async_model import CallHooks
from testbed.scheduler.bodies import BodyReader
from testbed.scheduler.cloud_apis.access import ClientAccess
from testbed.scheduler.cloud_apis.openwhisk.catalog import Catalog
from testbed.scheduler.cloud_apis.openwhisk.entities import Entities
from testbed.scheduler.cloud_apis.openwhisk.invocations import Invocations
from testbed.scheduler.cloud_apis.openwhisk.protocol import NAMESPACE, WhiskError, error_response
from testbed.scheduler.deployments import Deployments
from testbed.scheduler.responses import STATUS_CODES, RefusedError, json_response
from testbed.scheduler.router import Router, WrongMethodError
from testbed.scheduler.service import Scheduler
from testbed.scheduling.core.outcomes import ErrorKind
from testbed.util.errors import BadInputError

BASE = "/api/v1"
OWN_NAMESPACES = ("_", NAMESPACE)
PAGE_KEYS = ["limit", "skip"]
UNSUPPORTED = re.compile(BASE + r"(?:/namespaces/[^/]+/(triggers|rules)|/(web))(?:/|$)")
IN_NAMESPACE = re.compile(BASE + r"/namespaces/([^/]+)")


class OpenWhiskApi:
    def __init__(
        self,
        scheduler: Scheduler,
        deployments: Deployments,
        access: AccessControl,
        bodies: BodyReader,
    ) -> None:
        self._access = ClientAccess(access, "the password of HTTP Basic, as in WHISK_AUTH")
        catalog = Catalog(scheduler)
        self._entities = Entities(catalog, deployments, bodies)
        self._invocations = Invocations(scheduler, catalog, bodies)
        self._router = Router(default_check=self._access.check_caller)
        self._router.add("GET", BASE, access.allow_anyone, _build_info)
        self._router.add("GET", BASE + "/namespaces", self._access.check_admin, _list_namespaces)
        for namespace in OWN_NAMESPACES:
            self._add_collections(f"{BASE}/namespaces/{namespace}")

    def restore_hooks(self, function: str, stored_state: msgspec.Raw) -> CallHooks:
        return self._invocations.restore_hooks(function, stored_state)

    def _add_collections(self, namespace: str) -> None:
        add = self._router.add
        admin = self._access.check_admin
        entities = self._entities
        invocations = self._invocations

        for slash in ("", "/"):
            add("GET", f"{namespace}/actions{slash}", admin, entities.list_actions, PAGE_KEYS)
            add("GET", f"{namespace}/packages{slash}", admin, entities.list_packages, PAGE_KEYS)
            keys = [*PAGE_KEYS, "name", "docs", "since", "upto"]
            add("GET", f"{namespace}/activations{slash}", admin, invocations.list_activations, keys)

        add("GET", namespace + "/actions/{name}/", admin, entities.list_actions, PAGE_KEYS)
        path = namespace + "/actions/{path:(?:[^/]+/)?[^/]+}"
        call_keys = ["blocking", "result", "timeout"]
        add("POST", path, self._access.check_caller, invocations.invoke, call_keys)
        add("GET", path, admin, entities.get_action, ["code"])
        add("PUT", path, admin, entities.put_action, ["overwrite"])
        add("DELETE", path, admin, entities.delete_action)

        path = namespace + "/packages/{name}"
        add("GET", path, admin, entities.get_package)
        add("PUT", path, admin, entities.put_package, ["overwrite"])
        add("DELETE", path, admin, entities.delete_package)

        path = namespace + "/activations/{name}"
        add("GET", path, admin, invocations.get_activation)
        add("GET", path + "/result", admin, invocations.get_result)
        add("GET", path + "/logs", admin, invocations.get_logs)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            self._access.control.check_same_origin(request)
            return await self._router.dispatch(request)
        except WhiskError as error:
            return error_response(error.status, str(error))
        except BadInputError as error:
            return error_response(HTTPStatus.BAD_REQUEST, str(error))
        except WrongMethodError as error:
            return error.mark(error_response(HTTPStatus.METHOD_NOT_ALLOWED, str(error)))
        except RefusedError as error:
            return _refusal_response(request, error)


def _refusal_response(request: web.BaseRequest, error: RefusedError) -> web.Response:
    kind = error.failure.kind
    if kind is ErrorKind.UNKNOWN_ROUTE:
        return _unknown_route_response(request.path)
    if kind is ErrorKind.BUILD_FAILED:  # OpenWhisk's clients do not know testbed's 422.
        return error_response(HTTPStatus.BAD_REQUEST, str(error))
    response = error_response(STATUS_CODES[kind], str(error))
    if kind is ErrorKind.UNAUTHORIZED:
        response.headers[hdrs.WWW_AUTHENTICATE] = 'Basic realm="testbed"'
    elif kind is ErrorKind.TOO_LARGE:
        response.force_close()  # The rest of the body is unread.
    return response


def _unknown_route_response(path: str) -> web.Response:
    if unsupported := UNSUPPORTED.match(path):
        feature = unsupported[1] or "web actions"
        message = f"testbed does not support {feature}; invoke the action directly"
        return error_response(HTTPStatus.BAD_REQUEST, message)
    namespace = IN_NAMESPACE.match(path)
    if namespace and namespace[1] not in OWN_NAMESPACES:
        message = f"testbed has only the namespace {NAMESPACE}; name that, or _"
        return error_response(HTTPStatus.FORBIDDEN, message)
    message = "The requested resource does not exist; docs/cloud-apis.md lists the routes"
    return error_response(HTTPStatus.NOT_FOUND, message)


async def _build_info(request: web.BaseRequest) -> web.Response:
    return json_response({"build": "testbed", "buildno": version("testbed")})


async def _list_namespaces(request: web.BaseRequest) -> web.Response:
    return json_response([NAMESPACE])
