"""The operations of Lambda's API that publish versions and keep aliases."""

import re
from http import HTTPStatus
from uuid import uuid4

from aiohttp import web

from testbed.functions.aws import LATEST
from testbed.functions.package import Package
from testbed.scheduler.cloud_apis.aws_lambda import descriptions, errors, requests, versions
from testbed.scheduler.cloud_apis.aws_lambda.handlers import Handlers, page_of
from testbed.scheduler.cloud_apis.aws_lambda.names import qualified_arn
from testbed.scheduler.cloud_apis.aws_lambda.provisioning import without_provisioning_of
from testbed.scheduler.cloud_apis.aws_lambda.versions import Alias, versions_of, with_versions
from testbed.scheduler.responses import json_response
from testbed.util.errors import BadInputError

ALIAS_NAME = re.compile(r"(?![0-9]+$)[A-Za-z0-9_-]{1,128}")
MAX_ALIASES = 100


class Aliases(Handlers):
    async def publish_version(self, request: web.BaseRequest, name: str) -> web.Response:
        publication = await self._read(request, requests.PublishVersion)
        package = self._find_to_change(name, publication.revision_id)
        expected_sha256 = publication.code_sha256
        if expected_sha256 and expected_sha256 != descriptions.code_sha256(package):
            raise BadInputError(f"{package.name}'s code has another CodeSha256; get it again")
        package = versions.with_published_version(package, publication.description)
        self._reconfigure(package)
        document = self._describe(package, versions.current_version(package))
        return json_response(document, HTTPStatus.CREATED)

    async def list_versions(self, request: web.BaseRequest, name: str) -> web.Response:
        """Only the versions that can be used are listed."""
        package = self._find(name)
        page, next_marker = page_of(request, {LATEST, versions.current_version(package) or LATEST})
        documents = [self._describe(package, version) for version in page]
        return json_response({"Versions": documents, **next_marker})

    async def create(self, request: web.BaseRequest, name: str) -> web.Response:
        creation = await self._read(request, requests.CreateAlias)
        package = self._find(name)
        aliases = versions_of(package).aliases
        if not ALIAS_NAME.fullmatch(creation.name):
            raise BadInputError("an alias has up to 128 letters, digits, - and _, and is no number")
        if creation.name in aliases:
            message = f"Alias already exists: {qualified_arn(package.name, creation.name)}"
            raise errors.LambdaError(errors.CONFLICT, message)
        if len(aliases) >= MAX_ALIASES:
            raise BadInputError(f"a function can have at most {MAX_ALIASES} aliases")
        alias = self._save(package, creation.name, creation.function_version, creation.description)
        return json_response(alias, HTTPStatus.CREATED)

    async def update(self, request: web.BaseRequest, name: str, alias: str) -> web.Response:
        update = await self._read(request, requests.UpdateAlias)
        package = self._find(name)
        old = _alias_of(package, alias)
        if update.revision_id and update.revision_id != old.revision_id:
            message = f"the alias {alias} has changed since that RevisionId; get it again"
            raise errors.LambdaError(errors.PRECONDITION_FAILED, message)
        version = update.function_version or old.version
        description = old.description if update.description is None else update.description
        return json_response(self._save(package, alias, version, description))

    async def get(self, request: web.BaseRequest, name: str, alias: str) -> web.Response:
        return json_response(_describe_alias(self._find(name), alias))

    async def list_page(self, request: web.BaseRequest, name: str) -> web.Response:
        package = self._find(name)
        aliases = versions_of(package).aliases
        version = request.query.get("FunctionVersion")
        matching = [alias for alias in aliases if version in (None, aliases[alias].version)]
        page, next_marker = page_of(request, matching)
        documents = [_describe_alias(package, alias) for alias in page]
        return json_response({"Aliases": documents, **next_marker})

    async def delete(self, request: web.BaseRequest, name: str, alias: str) -> web.Response:
        package = self._find(name)
        aliases = dict(versions_of(package).aliases)
        if aliases.pop(alias, None):
            package = with_versions(package, aliases=aliases)
            self._reconfigure(without_provisioning_of(package, alias))
        return web.Response(status=HTTPStatus.NO_CONTENT)

    def _save(
        self, package: Package, name: str, version: str, description: str
    ) -> descriptions.Document:
        aliases = versions_of(package).aliases
        if version in aliases:
            raise BadInputError(f"an alias must name a version, and {version} is an alias")
        alias = Alias(versions.version_named(package, version), str(uuid4()), description)
        package = with_versions(package, aliases=aliases | {name: alias})
        self._reconfigure(package)
        return _describe_alias(package, name)


def _alias_of(package: Package, name: str) -> Alias:
    alias = versions_of(package).aliases.get(name)
    if alias is None:
        raise errors.LambdaError(errors.NOT_FOUND, f"{package.name} has no alias {name[:200]!r}")
    return alias


def _describe_alias(package: Package, name: str) -> descriptions.Document:
    alias = _alias_of(package, name)
    return {
        "AliasArn": qualified_arn(package.name, name),
        "Name": name,
        "FunctionVersion": alias.version,
        "Description": alias.description,
        "RevisionId": alias.revision_id,
    }
