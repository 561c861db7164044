"""The invokers that the scheduler knows, whether joined or lost."""

from collections.abc import Callable, Iterable
from time import perf_counter

from msgspec import Struct
from msgspec.structs import replace

from testbed.api.link import messages
from testbed.api.models import InvokerChange
from testbed.api.status import HostConditions
from testbed.functions.package import Package
from testbed.platforms.cpu import Machine
from testbed.scheduler.builds import ImageBuilds
from testbed.scheduler.known_invoker import (
    KnownInvoker,
    Link,
    StoredInvoker,
    from_stored,
    to_stored,
)
from testbed.scheduler.pressure import PressureTaints
from testbed.scheduler.responses import RefusedError
from testbed.scheduler.settings import SchedulerSettings
from testbed.scheduler.state.database import Database
from testbed.scheduling.core import events
from testbed.scheduling.core.specs import InvokerSpec, NodeAttributes

# Under Compose each replacement invoker has a new name, so lost ones would pile up.
MAX_LOST_KEPT = 256


class InvokerRegistry:
    """Holds every known invoker by name, and tells the core when one joins, changes or is lost."""

    def __init__(
        self,
        settings: SchedulerSettings,
        database: Database,
        handle_event: Callable[[events.Event], None],
    ) -> None:
        self.builds = ImageBuilds()
        self._settings = settings
        self._handle_event = handle_event
        self._database = database
        self._table = database.table("invokers", StoredInvoker)
        self.known = {
            name: from_stored(name, stored, self._new_pressure())
            for name, stored in self._table.load().items()
        }

    @property
    def awaited(self) -> list[str]:
        return [name for name, known in self.known.items() if known.is_awaited]

    @property
    def engine_kinds(self) -> str:
        """For example "docker", or "docker+process" for a mixed cluster."""
        kinds = {known.hello.engine.kind for known in self.known.values()}
        return "+".join(sorted(kinds))

    def link_to(self, name: str) -> Link | None:
        return self.known[name].link if name in self.known else None

    def is_joined(self, name: str) -> bool:
        return self.link_to(name) is not None

    def join(self, hello: messages.Hello, link: Link, deployed: Iterable[Package]) -> None:
        spec = self.register(hello, link, deployed)
        self._handle_event(events.InvokerJoined(spec))
        self.update_conditions(hello.name, hello.conditions)

    def register(
        self, hello: messages.Hello, link: Link, deployed: Iterable[Package]
    ) -> InvokerSpec:
        """Take in an invoker, and return what the core must be told of it.

        Cordons, labels and taints outlast its restart, unless the hello's attributes differ.
        """
        known = self.known.get(hello.name)
        if known is None or known.hello.attributes != hello.attributes:
            known = KnownInvoker(hello, hello.conditions, hello.attributes, self._new_pressure())
            self.known[hello.name] = known
        known.hello = hello
        known.link = link
        known.is_awaited = False
        known.installed = set()
        self._save(hello.name)

        engine = hello.engine
        recipes = [package.recipe for package in deployed]
        self.builds.invoker_joined(hello.name, engine.id, link.send, recipes)
        machine = self._machine_of(hello)
        return InvokerSpec(
            hello.name,
            hello.memory,
            machine.engine,
            machine.launch_limit,
            known.attributes,
            machine.speed,
        )

    def mark_lost(self, name: str) -> None:
        # Moving the invoker to the end keeps the lost ones in the order of their loss.
        known = self.known.pop(name)
        self.known[name] = known
        if known.link is not None:
            self.builds.invoker_lost(name)
        known.link = None
        known.is_awaited = False
        self._save(name)
        self._handle_event(events.InvokerLost(name))
        self._forget_longest_lost()

    def update_conditions(self, name: str, conditions: HostConditions) -> None:
        known = self.known[name]
        known.conditions = conditions
        if known.pressure is None:
            return
        change = known.pressure.change_for(conditions, perf_counter())
        if change is not None:
            self._set_attributes(name, change.applied_to(known.attributes))

    def apply_users_change(self, name: str, change: InvokerChange) -> None:
        """This raises `RefusedError`, and changes nothing, if the change cannot be stored."""
        known = self.known[name]
        attributes = change.applied_to(known.attributes)
        self._table.put(name, replace(to_stored(known), attributes=attributes))
        try:
            self._database.commit()
        except RefusedError:
            self._table.put(name, to_stored(known))
            raise
        self._set_attributes(name, attributes, change.drain)

    def build_finished(self, name: str, result: messages.BuildResult) -> None:
        self.builds.build_finished(name, result)
        attributes = self.known[name].attributes
        images = attributes.images | result.image_sizes
        if images != attributes.images:
            self._set_attributes(name, replace(attributes, images=images))

    def ensure_installed(self, name: str, package: Package, revision: str) -> None:
        """Send an invoker a function's code, unless it has the code already."""
        installed = self.known[name].installed
        if package.name not in installed:
            installed.add(package.name)
            self.send(name, messages.Install(package, revision))

    def uninstall_everywhere(self, function: str) -> None:
        for name, known in self.known.items():
            if function in known.installed:
                known.installed.remove(function)
                self.send(name, messages.Uninstall(function))

    def send(self, name: str, message: Struct) -> None:
        """A message for a lost invoker is dropped."""
        link = self.link_to(name)
        if link is not None:
            link.send(message)

    def _machine_of(self, hello: messages.Hello) -> Machine:
        if self._settings.emulation is not None:
            return self._settings.emulation.machines[hello.name]
        engine = hello.engine
        launch_limit = self._settings.launch_limit or engine.cores
        return Machine(engine.id, engine.cores, speed=1.0, launch_limit=launch_limit)

    def _set_attributes(self, name: str, attributes: NodeAttributes, drain: bool = False) -> None:
        self.known[name].attributes = attributes
        if self.is_joined(name):
            self._handle_event(events.InvokerChanged(name, attributes, drain))

    def _forget_longest_lost(self) -> None:
        lost = [name for name, known in self.known.items() if not known.is_live]
        for name in lost[:-MAX_LOST_KEPT]:
            del self.known[name]
            self._table.delete(name)

    def _new_pressure(self) -> PressureTaints | None:
        thresholds = self._settings.placement_config.pressure
        return PressureTaints(thresholds) if thresholds else None

    def _save(self, name: str) -> None:
        self._table.put(name, to_stored(self.known[name]))
        self._database.try_to_commit()
