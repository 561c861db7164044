"""The read-only routes for watching a testbed: the dashboard, explanations and metrics."""

from collections import Counter
from collections.abc import Mapping

from aiohttp import web

from testbed.api.models import ColdStart, FunctionView, InvokerView, LiveView
from testbed.faults.injector import Injector
from testbed.observability import pages
from testbed.observability.explain import Explainer, slowest_requests
from testbed.observability.history import RunHistory
from testbed.platforms.catalog import LOCAL
from testbed.scheduler.responses import json_response
from testbed.scheduler.service import Scheduler
from testbed.scheduler.state.history import RECORDS_KEPT
from testbed.scheduling.core.model import Invoker
from testbed.scheduling.core.records import RequestRecord
from testbed.util.constants import MAX_EXPLANATIONS
from testbed.util.errors import BadInputError

# The dashboard's address holds the viewing key, which other sites must not learn or use.
DASHBOARD_HEADERS = {"Referrer-Policy": "no-referrer", "X-Frame-Options": "DENY"}


class ObservabilityRoutes:
    """The handlers of these routes. `routes.Routes` gives each its path and access check."""

    def __init__(self, scheduler: Scheduler, injector: Injector) -> None:
        self._scheduler = scheduler
        self._injector = injector

    async def dashboard(self, request: web.BaseRequest) -> web.Response:
        page = pages.render("dashboard.html")
        return web.Response(text=page, content_type="text/html", headers=DASHBOARD_HEADERS)

    async def metrics(self, request: web.BaseRequest) -> web.Response:
        # Most testbeds are never scraped, so they should not pay to import prometheus-client.
        from testbed.scheduler.prometheus import CONTENT_TYPE, render_metrics

        body = render_metrics(self._scheduler)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE})

    async def live_view(self, request: web.BaseRequest) -> web.Response:
        scheduler = self._scheduler
        emulation = scheduler.settings.emulation
        cluster = scheduler.core.cluster
        queued = Counter(call.function for call in cluster.requests.values() if call.start is None)
        view = LiveView(
            policy=scheduler.settings.policy,
            engine=scheduler.invokers.engine_kinds,
            platform=emulation.platform if emulation else LOCAL,
            queued=cluster.queued,
            running=cluster.running,
            alerts=self._alerts(),
            invokers=[
                _invoker_view(name, known.hello.memory, cluster.invokers.get(name))
                for name, known in sorted(scheduler.invokers.known.items())
            ],
            functions=[
                FunctionView(name, queued[name], len(function.all_containers))
                for name, function in sorted(cluster.functions.items())
            ],
            seconds=list(scheduler.meter.seconds),
            cold_starts=[
                _cold_start_view(record, scheduler.now) for record in scheduler.meter.cold_starts
            ],
        )
        return json_response(view)

    async def explanations(self, request: web.BaseRequest) -> web.Response:
        page = self._scheduler.records.read(0)
        answered = [record for record in page.entries if isinstance(record, RequestRecord)]
        history = RunHistory(page.entries, wanted={record.request for record in answered})
        unanswered = self._scheduler.core.cluster.requests.values()
        explainer = Explainer(
            history,
            self._scheduler.settings.policy,
            is_whole=not page.missed,
            parents_of_unanswered=[call.parent for call in unanswered if call.parent],
        )
        container = history.containers.get(request.query.get("request", ""))
        if container is not None and "slowest" not in request.query:
            return json_response([explainer.explain_container(container)])
        chosen = self._choose_requests(answered, request.query)
        return json_response([explainer.explain(record) for record in chosen])

    def _alerts(self) -> list[str]:
        alerts = [f"Fault: {injected.fault}" for injected in self._injector.unrecovered]
        policy_fault = self._scheduler.core.fault
        if policy_fault:
            alerts.append(f"Every call is refused: {policy_fault.message}")
        return alerts

    def _choose_requests(
        self, answered: list[RequestRecord], query: Mapping[str, str]
    ) -> list[RequestRecord]:
        """Pick what the query asks for: one `request` by its id, or the `slowest` few."""
        request_id = query.get("request")
        if request_id is None:
            return slowest_requests(answered, _parse_slowest(query.get("slowest", "")))
        if "slowest" in query:
            raise BadInputError("ask for one `request` or for the `slowest`, not both")
        if request_id in self._scheduler.core.cluster.requests:
            raise BadInputError(f"{request_id} has no outcome yet; ask again when it is answered")
        matching = [record for record in answered if record.request == request_id]
        if not matching:
            raise BadInputError(
                f"the scheduler's last {RECORDS_KEPT:,} records have no request {request_id!r}; "
                "a request's id looks like r12 and a container's like c3, "
                "and --run DIR looks in a saved run"
            )
        return matching


def _parse_slowest(text: str) -> int:
    allowed = [str(count) for count in range(1, MAX_EXPLANATIONS + 1)]
    if text not in allowed:
        raise BadInputError(f"ask for one `request`, or the `slowest` 1 to {MAX_EXPLANATIONS}")
    return int(text)


def _invoker_view(name: str, memory: int, invoker: Invoker | None) -> InvokerView:
    if invoker is None:
        return InvokerView(name, is_ready=False, memory=memory, reserved=0, containers=[])
    view = InvokerView(
        name, is_ready=True, memory=memory, reserved=invoker.memory_in_use, containers=[]
    )
    for container in invoker.containers:
        view.containers.append((container.id, container.function.spec.name, container.phase))
    for stem_cell in invoker.stem_cells:
        view.containers.append((stem_cell.id, None, stem_cell.phase))
    return view


def _cold_start_view(record: RequestRecord, now: float) -> ColdStart:
    return ColdStart(
        request=record.request,
        function=record.function,
        invoker=record.invoker or "",
        reason=record.cold_reason or "",
        waited_ms=round(record.waited_s * 1e3, 1),
        ago_s=round(now - record.arrived_at, 1),
    )
