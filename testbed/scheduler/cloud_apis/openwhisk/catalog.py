"""The actions and the packages that exist.

An OpenWhisk package is a group of actions, and is an `Entity` here. Testbed's own `Package` is one
function with its code, so this API names its values `function`.
"""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from testbed.functions.package import Package
from testbed.scheduler.cloud_apis.openwhisk.action import action_of, function_name
from testbed.scheduler.cloud_apis.openwhisk.protocol import Entity, not_found_error
from testbed.scheduler.deployments import storage_errors
from testbed.scheduler.service import Scheduler
from testbed.scheduler.store import DocumentFolder
from testbed.util.errors import did_you_mean

PACKAGES_FOLDER = "openwhisk-packages"  # The loader of functions does not look into folders.


class StoredPackage(Struct):
    format: Literal[1]
    package: Entity


class Catalog:
    """Holds OpenWhisk's packages. Its actions are the scheduler's functions."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._functions = scheduler.packages
        folder = Path(scheduler.settings.functions_folder, PACKAGES_FOLDER)
        self._store = DocumentFolder(folder, StoredPackage)
        self.packages = {stored.package.path: stored.package for stored in self._store.load()}

    # Actions

    def find_action(self, path: str) -> Package | None:
        for name in (function_name(path), path):
            function = self._functions.get(name)
            if function is not None and action_of(function).path == path:
                return function
        return None

    def get_action(self, path: str) -> Package:
        function = self.find_action(path)
        if function is None:
            known = [action_of(function).path for function in self._functions.values()]
            raise not_found_error(did_you_mean("action", path, known))
        return function

    def actions(self, package: str | None = None) -> list[Package]:
        """Return the actions of one package, or else all, with the latest change first."""
        functions = sorted(
            self._functions.values(), key=lambda function: -action_of(function).updated
        )
        return [
            function for function in functions if package in (None, action_of(function).package)
        ]

    # Packages

    def get_package(self, name: str) -> Entity:
        if name not in self.packages:
            raise not_found_error(did_you_mean("package", name, self.packages))
        return self.packages[name]

    def save_package(self, package: Entity) -> None:
        with storage_errors("store"):
            self._store.save(function_name(package.path), StoredPackage(1, package))
        self.packages[package.path] = package

    def delete_package(self, name: str) -> None:
        with storage_errors("delete"):
            self._store.delete(function_name(name))
        del self.packages[name]
