"""The routes of Lambda's API, and who may use each."""

from uuid import uuid4

import msgspec
from aiohttp import web

from testbed.scheduler.access import AccessControl
from testbed.scheduler.bodies import BodyReader
from testbed.scheduler.cloud_apis.access import ClientAccess
from testbed.scheduler.cloud_apis.aws_lambda import errors
from testbed.scheduler.cloud_apis.aws_lambda.aliases import Aliases
from testbed.scheduler.cloud_apis.aws_lambda.event_settings import EventSettings
from testbed.scheduler.cloud_apis.aws_lambda.events import Event, EventState
from testbed.scheduler.cloud_apis.aws_lambda.functions import Functions
from testbed.scheduler.cloud_apis.aws_lambda.invocations import REQUEST_ID_HEADER, Invocations
from testbed.scheduler.cloud_apis.aws_lambda.provisioning import Provisioning
from testbed.scheduler.deployments import Deployments
from testbed.scheduler.responses import RefusedError
from testbed.scheduler.router import Router
from testbed.scheduler.service import Scheduler
from testbed.scheduling.core.outcomes import ErrorKind
from testbed.util.errors import BadInputError

FUNCTIONS = "/2015-03-31/functions"
QUALIFIER = ["Qualifier"]
PAGE_KEYS = ["Marker", "MaxItems"]


class LambdaApi:
    def __init__(
        self,
        scheduler: Scheduler,
        deployments: Deployments,
        access: AccessControl,
        bodies: BodyReader,
    ) -> None:
        self._scheduler = scheduler
        self._deployments = deployments
        self._access = ClientAccess(access, "AWS_ACCESS_KEY_ID")
        self._router = Router(default_check=self._access.check_caller)
        invocations = Invocations(scheduler, deployments, bodies, self._access)
        self._add_functions(invocations, Functions(scheduler, deployments, bodies))
        self._add_aliases(Aliases(scheduler, deployments, bodies))
        self._add_provisioning(Provisioning(scheduler, deployments, bodies))
        self._add_event_settings(EventSettings(scheduler, deployments, bodies))

    def restore_hooks(self, function: str, stored_state: msgspec.Raw) -> Event:
        state = msgspec.msgpack.decode(stored_state, type=EventState)
        return Event(self._scheduler, self._deployments, function, state)

    def _add_functions(self, invocations: Invocations, functions: Functions) -> None:
        caller = self._access.check_caller
        admin = self._access.check_admin
        router = self._router

        for path in (FUNCTIONS, FUNCTIONS + "/"):  # Older SDKs add the slash.
            router.add("POST", path, admin, functions.create)
            list_keys = [*PAGE_KEYS, "FunctionVersion"]
            router.add("GET", path, admin, functions.list_page, list_keys)

        path = FUNCTIONS + "/{name}"
        router.add("POST", path + "/invocations", caller, invocations.invoke, QUALIFIER)
        router.add("GET", path, admin, functions.get, QUALIFIER)
        router.add("DELETE", path, admin, functions.delete)
        router.add("PUT", path + "/code", admin, functions.update_code)
        router.add("GET", path + "/configuration", admin, functions.get_configuration, QUALIFIER)
        router.add("PUT", path + "/configuration", admin, functions.update_configuration)

        path = "/functions/{name}/concurrency"
        router.add("PUT", "/2017-10-31" + path, admin, functions.put_concurrency)
        router.add("DELETE", "/2017-10-31" + path, admin, functions.delete_concurrency)
        router.add("GET", "/2019-09-30" + path, admin, functions.get_concurrency)

        path = "/2017-03-31/tags/{name}"
        router.add("GET", path, admin, functions.get_tags)
        router.add("POST", path, admin, functions.add_tags)
        router.add("DELETE", path, admin, functions.remove_tags, query=None)  # Its key repeats.

        path = "/2021-10-31/functions/{name}/url"
        router.add("POST", path, admin, functions.create_url, QUALIFIER)
        router.add("GET", path, admin, functions.get_url, QUALIFIER)

    def _add_aliases(self, aliases: Aliases) -> None:
        add = self._router.add
        admin = self._access.check_admin
        path = FUNCTIONS + "/{name}/versions"
        add("POST", path, admin, aliases.publish_version)
        add("GET", path, admin, aliases.list_versions, PAGE_KEYS)

        path = FUNCTIONS + "/{name}/aliases"
        add("POST", path, admin, aliases.create)
        add("GET", path, admin, aliases.list_page, [*PAGE_KEYS, "FunctionVersion"])
        add("GET", path + "/{alias}", admin, aliases.get)
        add("PUT", path + "/{alias}", admin, aliases.update)
        add("DELETE", path + "/{alias}", admin, aliases.delete)

    def _add_provisioning(self, provisioning: Provisioning) -> None:
        add = self._router.add
        admin = self._access.check_admin
        path = "/2019-09-30/functions/{name}/provisioned-concurrency"
        add("PUT", path, admin, provisioning.put, QUALIFIER)
        add("GET", path, admin, provisioning.get, [*QUALIFIER, "List", *PAGE_KEYS])
        add("DELETE", path, admin, provisioning.delete, QUALIFIER)

    def _add_event_settings(self, settings: EventSettings) -> None:
        add = self._router.add
        admin = self._access.check_admin
        path = "/2019-09-25/functions/{name}/event-invoke-config"
        add("PUT", path, admin, settings.put, QUALIFIER)
        add("POST", path, admin, settings.update, QUALIFIER)
        add("GET", path, admin, settings.get, QUALIFIER)
        add("DELETE", path, admin, settings.delete, QUALIFIER)
        add("GET", path + "/list", admin, settings.list_page, PAGE_KEYS)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        response = await self._answer(request)
        if REQUEST_ID_HEADER not in response.headers:
            response.headers[REQUEST_ID_HEADER] = str(uuid4())
        return response

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            self._access.control.check_same_origin(request)
            return await self._router.dispatch(request)
        except errors.LambdaError as error:
            return errors.error_response(error.error_type, str(error))
        except BadInputError as error:
            return errors.error_response(errors.INVALID_PARAMETER, str(error))
        except RefusedError as error:
            if error.failure.kind is not ErrorKind.UNKNOWN_ROUTE:
                return errors.refusal_response(error.failure)
            message = (
                f"testbed does not support {request.method} {request.path}; "
                "docs/cloud-apis.md lists the operations that it has"
            )
            return errors.error_response(errors.INVALID_PARAMETER, message)
