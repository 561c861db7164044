"""What the handlers of Lambda's management operations share."""

from collections.abc import Collection

from aiohttp import web

from testbed.api.models import MAX_PARAMS_BYTES
from testbed.functions.package import Package
from testbed.scheduler import queries
from testbed.scheduler.bodies import BodyReader
from testbed.scheduler.cloud_apis.aws_lambda import descriptions, errors, requests
from testbed.scheduler.cloud_apis.aws_lambda.names import function_name, name_and_qualifier
from testbed.scheduler.cloud_apis.aws_lambda.versions import version_named
from testbed.scheduler.deployments import Deployments
from testbed.scheduler.service import Scheduler
from testbed.util.errors import BadInputError

MAX_PAGE_ITEMS = 50


class Handlers:
    """A handler reads the stored function only after its last await, so it loses no change."""

    def __init__(self, scheduler: Scheduler, deployments: Deployments, bodies: BodyReader) -> None:
        self._scheduler = scheduler
        self._deployments = deployments
        self._bodies = bodies

    async def _read(
        self,
        request: web.BaseRequest,
        model: type[requests.BodyT],
        max_bytes: int = MAX_PARAMS_BYTES,
    ) -> requests.BodyT:
        body = await self._bodies.read(request, max_bytes)
        code_work = self._deployments.code_work
        return await code_work.run(len(body), requests.decode_request, body, model)

    def _find(self, reference: str) -> Package:
        return self._deployments.get(function_name(reference))

    def _find_qualified(self, request: web.BaseRequest, reference: str) -> tuple[Package, str]:
        """Return the function, and the version or alias of it that the request names."""
        name, qualifier = name_and_qualifier(reference, request.query.get("Qualifier"))
        package = self._deployments.get(name)
        version_named(package, qualifier)  # This raises for an unknown qualifier.
        return package, qualifier

    def _find_to_change(self, reference: str, revision_id: str | None = None) -> Package:
        package = self._find(reference)
        self._check_is_not_deploying(package)
        if revision_id and revision_id != descriptions.revision_id(self._revision(package)):
            message = f"{package.name} has changed since that RevisionId; get the function again"
            raise errors.LambdaError(errors.PRECONDITION_FAILED, message)
        return package

    def _reconfigure(self, package: Package) -> None:
        self._check_is_not_deploying(package)
        self._deployments.reconfigure(package)

    def _check_is_not_deploying(self, package: Package) -> None:
        if self._deployments.is_deploying(package.name):
            message = f"an update of {package.name} is in progress; try again when it has ended"
            raise errors.LambdaError(errors.CONFLICT, message)

    def _revision(self, package: Package) -> str:
        return self._scheduler.core.cluster.functions[package.name].spec.revision

    def _describe(self, package: Package, qualifier: str | None = None) -> descriptions.Document:
        return descriptions.configuration(package, self._revision(package), qualifier)


def page_of(request: web.BaseRequest, names: Collection[str]) -> tuple[list[str], dict[str, str]]:
    """Return the names on the page that the request asks for, and any NextMarker field.

    The marker is the last name of the page before, so a deletion makes no page skip one.
    """
    max_items = queries.whole_number(request.query, "MaxItems", MAX_PAGE_ITEMS)
    if max_items == 0:
        raise BadInputError("MaxItems must be at least 1")
    marker = request.query.get("Marker", "")
    remaining = sorted(name for name in names if name > marker)
    page = remaining[: min(max_items, MAX_PAGE_ITEMS)]
    next_marker = {"NextMarker": page[-1]} if len(page) < len(remaining) else {}
    return page, next_marker
