"""Handles the events that deploy, reconfigure and delete a function."""

from testbed.scheduling.core import events
from testbed.scheduling.core.frozen import deep_freeze
from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.minimums import MinimumManager
from testbed.scheduling.core.model import Cluster, Function
from testbed.scheduling.core.outcomes import ColdReason, ErrorKind
from testbed.scheduling.core.placement_switch import PlacementSwitch
from testbed.scheduling.core.requests import RequestManager
from testbed.scheduling.core.stem_cells import StemCellManager


class FunctionManager:
    def __init__(
        self,
        cluster: Cluster,
        requests: RequestManager,
        stem_cells: StemCellManager,
        minimums: MinimumManager,
        placement: PlacementSwitch,
    ) -> None:
        self._cluster = cluster
        self._requests = requests
        self._stem_cells = stem_cells
        self._minimums = minimums
        self._placement = placement

    def deployed(self, event: events.FunctionDeployed) -> None:
        old = self._cluster.functions.get(event.spec.name)
        new = Function(deep_freeze(event.spec))
        self._cluster.functions[event.spec.name] = new
        self._cluster.update_reservation(event.spec.name)
        self._placement.function_deployed(new)
        if new.spec.min_containers:
            self._minimums.add(new)
        self._minimums.discard_plan()
        if old is not None:
            new.last_loss = ColdReason.REDEPLOYED if old.all_containers else old.last_loss
            new.callers = old.callers
            self._retire(old)
        self._stem_cells.update_pools()
        self._requests.admit_parked(event.spec.name)

    def reconfigured(self, event: events.FunctionReconfigured) -> None:
        function = self._cluster.functions.get(event.spec.name)
        if function is None:
            return
        old_minimum = function.spec.min_containers
        function.spec = deep_freeze(event.spec)
        self._cluster.update_reservation(event.spec.name)
        if not function.spec.min_containers:
            self._retire_minimum(function)
        elif function.provisioned is None:
            self._minimums.add(function)
        else:
            function.provisioned.spec = function.spec
        if function.spec.min_containers != old_minimum:
            self._minimums.discard_plan()
            self._requests.admit_parked(event.spec.name)

    def deleted(self, event: events.FunctionDeleted) -> None:
        function = self._cluster.functions.pop(event.function, None)
        self._cluster.update_reservation(event.function)
        self._minimums.discard_plan()
        if function is not None:
            self._retire(function)
        self._stem_cells.update_pools()
        self._requests.admit_parked(event.function)

    def _retire(self, function: Function) -> None:
        """Calls that are running finish on the old code."""
        function.retired = True
        self._retire_minimum(function)
        self._placement.function_retired(function)
        if function.spec.is_debugged:
            self._end_debugged_calls(function)
        not_busy = [
            container for container in function.containers if container.phase is not Phase.BUSY
        ]
        queues = list(function.queues.values())
        self._requests.remove_and_reroute(not_busy, queues, ColdReason.REDEPLOYED)

    def _end_debugged_calls(self, function: Function) -> None:
        """A call that is stopped at a breakpoint might otherwise hold the debug port for ever."""
        message = f"{function.spec.name} was deployed again, or deleted, while it was debugged"
        busy = [container for container in function.containers if container.phase is Phase.BUSY]
        for container in busy:
            for request in list(container.requests):
                self._requests.fail(request, ErrorKind.CRASHED, message)
        self._requests.remove_and_reroute(busy, [], ColdReason.REDEPLOYED)

    def _retire_minimum(self, function: Function) -> None:
        provisioned = function.provisioned
        if provisioned is not None:
            self._minimums.forget(function)
            self._retire(provisioned)
