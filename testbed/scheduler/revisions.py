"""Says which containers run a function as it is deployed, even after a restart."""

from msgspec import Struct

from testbed.scheduler.state.database import Database
from testbed.scheduling.core.specs import FunctionSpec


class Reconfiguration(Struct):
    revision: str  # the function's revision after the change
    container_revision: str  # the earlier revision, which its containers still have


class ContainerRevisions:
    """Holds the revision that each function's containers have.

    That is the function's own revision, until a change such as a new minimum gives the function
    another and leaves its containers running.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._table = database.table("reconfigurations", Reconfiguration)
        self._from_before_restart = self._table.load()
        self._by_function: dict[str, str] = {}

    def of(self, function: str) -> str:
        return self._by_function.get(function, "")

    def deployed(self, spec: FunctionSpec) -> None:
        earlier = self._from_before_restart.pop(spec.name, None)
        if earlier is not None and earlier.revision == spec.revision:
            self._by_function[spec.name] = earlier.container_revision
        else:
            self._by_function[spec.name] = spec.revision
            self._table.delete(spec.name)

    def reconfigured(self, spec: FunctionSpec) -> None:
        self._table.put(spec.name, Reconfiguration(spec.revision, self.of(spec.name)))
        self._database.try_to_commit()

    def deleted(self, function: str) -> None:
        del self._by_function[function]
        self._table.delete(function)
