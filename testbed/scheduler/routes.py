"""The HTTP API: the table of routes, and their handlers. docs/reference.md describes each."""

import re
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote

from aiohttp import web
from msgspec.structs import replace

from testbed.api.models import (
    IGNORED_QUERY_HEADER,
    MAX_PARAMS_BYTES,
    InvokerChange,
    LogLine,
    PoolSizes,
    TimerRun,
    TrialResult,
)
from testbed.api.status import Change
from testbed.api.tls.trust import ANCHOR_PATH
from testbed.faults.spec import Fault
from testbed.functions.package import Package
from testbed.functions.variables import mask_values
from testbed.scheduler import queries
from testbed.scheduler.access import AccessControl
from testbed.scheduler.async_model import HooksFactory
from testbed.scheduler.async_routes import AsyncRoutes
from testbed.scheduler.bodies import BodyReader
from testbed.scheduler.deployments import Deployments
from testbed.scheduler.documents import (
    MAX_UPLOAD_BYTES,
    NO_PARAMS,
    check_params,
    decode_document,
    decode_package,
)
from testbed.scheduler.faults import LiveFaults
from testbed.scheduler.observability_routes import ObservabilityRoutes
from testbed.scheduler.responses import (
    RefusedError,
    error_response,
    invocation_response,
    json_response,
    launch_headers,
)
from testbed.scheduler.router import Router, WrongMethodError
from testbed.scheduler.service import Scheduler
from testbed.scheduler.status import build_status
from testbed.scheduling.core.outcomes import ErrorKind, Failure
from testbed.util.errors import BadInputError, did_you_mean

if TYPE_CHECKING:
    from testbed.scheduler.cloud_apis.aws_lambda.api import LambdaApi
    from testbed.scheduler.cloud_apis.openwhisk.api import OpenWhiskApi
    from testbed.scheduler.tls import ServerTls

INVOKE_PATH = re.compile(r"/v1/functions/([^/]*)/invoke")
LAMBDA_PATH = re.compile(r"/[0-9]{4}-[0-9]{2}-[0-9]{2}/")  # Each of its paths begins with a date.
OPENWHISK_PATH = re.compile(r"/api/v1(/|$)")

T = TypeVar("T")


class Routes:
    """Holds what the handlers act on. `handle` is the entry point of every HTTP request."""

    def __init__(
        self,
        scheduler: Scheduler,
        deployments: Deployments,
        faults: LiveFaults,
        access: AccessControl,
        bodies: BodyReader,
        tls: "ServerTls | None" = None,
    ) -> None:
        self._scheduler = scheduler
        self._deployments = deployments
        self._faults = faults
        self._access = access
        self._bodies = bodies
        self._async_routes = AsyncRoutes(scheduler, access)
        self._router = self._make_router()
        if tls is not None:
            self._router.add("GET", ANCHOR_PATH, access.allow_anyone, tls.send_anchor)

    def _make_router(self) -> Router:
        anyone = self._access.allow_anyone
        caller = self._access.check_caller
        viewer = self._access.check_viewer
        admin = self._access.check_admin
        observability = ObservabilityRoutes(self._scheduler, self._faults.injector)

        router = Router(default_check=caller)
        # Probes, scrapers and browsers add query keys of their own.
        router.add("GET", "/healthz", anyone, self._health, query=None)
        router.add("GET", "/metrics", caller, observability.metrics, query=None)
        router.add("GET", "/", viewer, observability.dashboard, query=None)
        router.add("GET", "/v1/live", viewer, observability.live_view, query=None)
        explain_keys = ["request", "slowest", "key"]
        router.add("GET", "/v1/stories", viewer, observability.explanations, query=explain_keys)
        router.add("POST", "/v1/functions/{name}/invoke", caller, self._invoke, query=None)
        router.add("GET", "/v1/requests/{name}", caller, self._async_routes.report, query=["wait"])
        router.add("PUT", "/v1/functions/{name}", admin, self._deploy)
        router.add("PUT", "/v1/functions/{name}/trial", admin, self._deploy_after_trial)
        router.add("DELETE", "/v1/functions/{name}", admin, self._delete)
        router.add("DELETE", "/v1/functions/{name}/containers", admin, self._make_cold)
        router.add("PATCH", "/v1/invokers/{name}", admin, self._change_invoker, query=["force"])
        router.add("POST", "/v1/faults", admin, self._inject_fault)
        router.add("POST", "/v1/rebalance", admin, self._rebalance, query=["dry_run"])
        router.add("GET", "/v1/status", admin, self._status)
        router.add("GET", "/v1/logs", admin, self._logs, query=["function", "from", "masked"])
        router.add("GET", "/v1/records", admin, self._records, query=["from"])
        router.add("PUT", "/v1/pool", admin, self._fill_pool)
        router.add("PUT", "/v1/timers", admin, self._start_timers)
        router.add("GET", "/v1/lags", admin, self._lags, query=["from"])
        return router

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        # Calls are the hot path, so they are looked for first, and bypass the router.
        invoke_match = INVOKE_PATH.fullmatch(request.path)
        if invoke_match is None:
            if LAMBDA_PATH.match(request.path):
                return await self._lambda_api.handle(request)
            if OPENWHISK_PATH.match(request.path):
                return await self._openwhisk_api.handle(request)
        try:
            self._access.check_same_origin(request)
            if invoke_match and request.method == "POST":
                self._access.check_caller(request)
                return await self._invoke(request, name=invoke_match[1])
            return await self._router.dispatch(request)
        except WrongMethodError as error:
            return error.mark(error_response(error.failure))
        except RefusedError as error:
            return error_response(error.failure)
        except BadInputError as error:
            return error_response(Failure(ErrorKind.BAD_REQUEST, str(error)))

    # Most testbeds use neither of these APIs, and start sooner without them.

    @cached_property
    def _lambda_api(self) -> "LambdaApi":
        from testbed.scheduler.cloud_apis.aws_lambda.api import LambdaApi

        return LambdaApi(self._scheduler, self._deployments, self._access, self._bodies)

    @cached_property
    def _openwhisk_api(self) -> "OpenWhiskApi":
        from testbed.scheduler.cloud_apis.openwhisk.api import OpenWhiskApi

        return OpenWhiskApi(self._scheduler, self._deployments, self._access, self._bodies)

    def hook_factories(self) -> dict[str, HooksFactory]:
        """Return what restores each kind of async call after a restart, by `CallHooks.kind`.

        The lambdas put off loading an API until one of its calls has to be restored.
        """
        return {
            "timer": self._scheduler.timers.restore_hooks,
            "lambda": lambda name, state: self._lambda_api.restore_hooks(name, state),
            "openwhisk": lambda name, state: self._openwhisk_api.restore_hooks(name, state),
        }

    def _count_change(self, change: Change) -> None:
        self._scheduler.continuity.count_change(change)

    # Functions

    async def _invoke(self, request: web.BaseRequest, name: str) -> web.StreamResponse:
        self._deployments.get(name)  # This raises for an unknown function.
        body = await self._bodies.read_and_hold(request, MAX_PARAMS_BYTES)
        try:
            params = body or NO_PARAMS
            check_params(params)
            self._deployments.get(name)  # It may have been deleted while the body arrived.
            has_query = bool(request.query_string)  # Most calls have none, and skip parsing it.
            gang = queries.gang(request.query) if has_query else None
            headers = launch_headers(self._scheduler.settings)
            if has_query and (ignored := queries.ignored_by_call(request.query)):
                keys = ", ".join(quote(key, errors="replace") for key in ignored)
                headers[IGNORED_QUERY_HEADER] = keys
            if has_query and queries.flag(request.query, "async"):
                response = self._async_routes.submit(request, name, params, gang)
                response.headers.update(headers)
                return response
            record, result, _ = await self._scheduler.invoke(name, params, gang)
            return invocation_response(record, result, headers)
        finally:
            self._bodies.release(body)

    async def _deploy(self, request: web.BaseRequest, name: str) -> web.Response:
        package = await self._read_package(request, name)
        return json_response(await self._deployments.deploy(package))

    async def _deploy_after_trial(self, request: web.BaseRequest, name: str) -> web.Response:
        package = await self._read_package(request, name)
        result = TrialResult()

        async def trial() -> None:
            result.init_ms = await self._scheduler.trials.run(package) * 1e3

        await self._deployments.deploy(package, trial)
        return json_response(result)

    async def _read_package(self, request: web.BaseRequest, name: str) -> Package:
        body = await self._bodies.read(request, MAX_UPLOAD_BYTES)
        return await self._deployments.code_work.run(len(body), decode_package, body, name)

    async def _delete(self, request: web.BaseRequest, name: str) -> web.Response:
        self._deployments.delete(name)
        return json_response({})

    async def _make_cold(self, request: web.BaseRequest, name: str) -> web.Response:
        self._deployments.get(name)
        self._scheduler.make_cold(name)
        self._count_change(Change.MAKE_COLD)
        return json_response({})

    async def _start_timers(self, request: web.BaseRequest) -> web.Response:
        run = await self._read_json(request, TimerRun, "the length of a load")
        for name in run.functions or []:
            self._deployments.get(name)
        duration_s = inf if run.duration_s is None else run.duration_s
        self._scheduler.timers.start_run(duration_s, run.functions)
        return json_response({})

    # The cluster

    async def _change_invoker(self, request: web.BaseRequest, name: str) -> web.Response:
        change = await self._read_json(request, InvokerChange, "a change to an invoker")
        invokers = self._scheduler.invokers
        if name not in invokers.known:
            raise BadInputError(did_you_mean("invoker", name, invokers.known))
        force = queries.flag(request.query, "force")
        if change.drain and not force:
            self._check_safe_to_drain(name)
        invokers.apply_users_change(name, change)
        self._count_change(Change.INVOKER)
        return json_response(invokers.known[name].attributes)

    def _check_safe_to_drain(self, name: str) -> None:
        cluster = self._scheduler.core.cluster
        invoker = cluster.invokers.get(name)
        if invoker is None:
            return
        functions = dict.fromkeys(container.function for container in invoker.containers)
        for function in functions:
            if not function.containers:
                continue
            other_invokers = cluster.statically_feasible(function).keys() - {invoker}
            if not other_invokers:
                raise BadInputError(
                    f"{function.spec.name} can run nowhere else, so its calls would fail; "
                    f"--force, or ?force=true over HTTP, drains {name} anyway"
                )

    async def _inject_fault(self, request: web.BaseRequest) -> web.Response:
        fault = await self._read_json(request, Fault, "a fault")
        self._faults.inject(fault)
        self._count_change(Change.FAULT)
        return json_response({})

    async def _rebalance(self, request: web.BaseRequest) -> web.Response:
        dry_run = queries.flag(request.query, "dry_run")
        moves = self._scheduler.rebalance(dry_run)
        if not dry_run:
            self._count_change(Change.REBALANCE)
        return json_response(moves)

    async def _fill_pool(self, request: web.BaseRequest) -> web.Response:
        sizes = await self._read_json(request, PoolSizes, "a number of containers by function")
        for name in sizes:
            self._deployments.get(name)
        if self._scheduler.pool is None:
            raise BadInputError("only a testbed that emulates a platform on Docker has a pool")
        packages = self._scheduler.packages
        await self._scheduler.pool.reserve((packages[name], size) for name, size in sizes.items())
        return json_response({})

    async def _read_json(self, request: web.BaseRequest, model: type[T], description: str) -> T:
        body = await self._bodies.read(request, MAX_PARAMS_BYTES)
        return decode_document(body, model, description)

    # State and history

    async def _health(self, request: web.BaseRequest) -> web.Response:
        return json_response({"ok": True})

    async def _status(self, request: web.BaseRequest) -> web.Response:
        self._scheduler.save()
        url = f"{request.scheme}://{request.host}"
        return json_response(build_status(self._scheduler, self._faults.injector, url))

    async def _records(self, request: web.BaseRequest) -> web.Response:
        self._scheduler.save()
        page = self._scheduler.records.read(queries.whole_number(request.query, "from"))
        return json_response(page)

    async def _lags(self, request: web.BaseRequest) -> web.Response:
        self._scheduler.save()
        page = self._scheduler.lags_s.read(queries.whole_number(request.query, "from"))
        return json_response(page)

    async def _logs(self, request: web.BaseRequest) -> web.Response:
        self._scheduler.save()
        page = self._scheduler.logs.read(queries.whole_number(request.query, "from"))
        function = request.query.get("function")
        if function:
            self._deployments.get(function)
            page.entries = [line for line in page.entries if line.function == function]
        if queries.flag(request.query, "masked"):
            page.entries = self._mask_secrets(page.entries)
        return json_response(page)

    def _mask_secrets(self, lines: list[LogLine]) -> list[LogLine]:
        functions = {line.function for line in lines}
        variable_sets = {name: self._deployments.variables_ever_of(name) for name in functions}
        return [
            replace(line, text=mask_values(line.text, *variable_sets[line.function]))
            for line in lines
        ]
