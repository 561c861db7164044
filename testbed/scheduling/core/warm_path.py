"""The fast path for the usual call: an available container takes it, and is idle again after it.

Such a call changes a dozen fields. The managers change them in some forty small steps, since they
allow for gangs, chains, minimums, shared containers and evictions. Here the same changes are made
in one step for each event, and the planner is left out when it could find nothing to do.

Any other call goes to the managers. A test checks that both ways give the same commands and
records.
"""

from testbed.scheduling.core.commands import Answer, Run
from testbed.scheduling.core.containers import ContainerManager
from testbed.scheduling.core.effects import Effects
from testbed.scheduling.core.lifecycle import BUSY, IDLE, PAUSED
from testbed.scheduling.core.model import Cluster, Container, Request
from testbed.scheduling.core.outcomes import Failure, Start
from testbed.scheduling.core.policy import one_per_request
from testbed.scheduling.core.policy_runner import PolicyRunner
from testbed.scheduling.core.records import ContainerRecord
from testbed.scheduling.core.requests import RequestManager
from testbed.scheduling.core.routing import Router
from testbed.scheduling.core.specs import Limits
from testbed.scheduling.core.starts import record_of

# On Python 3.11 it is slow to look a member up on its enum.
WARM = Start.WARM
RESUMED = Start.RESUMED


class WarmPath:
    """`admit` and `finish` return whether the planner can be left out.

    `finish` returns None, and changes nothing, for a call that the managers must finish.
    """

    def __init__(
        self,
        cluster: Cluster,
        effects: Effects,
        containers: ContainerManager,
        requests: RequestManager,
        policy_runner: PolicyRunner,
        limits: Limits,
    ) -> None:
        policy = policy_runner.policy
        self._cluster = cluster
        self._effects = effects
        self._containers = containers
        self._requests = requests
        self._policy_runner = policy_runner
        self._router = Router(cluster, policy_runner)
        self._pause_after_s = limits.pause_after_s
        # Any other `scale` may keep count of calls, or want spares, so it must be asked.
        self._has_plain_scale = (
            policy.scale is one_per_request and policy.rescale_at is None and not policy.shrinks
        )

    def admit(self, request: Request) -> bool:
        """Does what `RequestManager.admit` does, for a request that has just arrived."""
        cluster = self._cluster
        function = cluster.functions.get(request.function)
        if (
            function is None
            or not function.available
            or function.provisioned is not None
            or function.spec.concurrency > 1
        ):
            self._requests.admit(request)
            return False
        queue = self._router.choose_queue(request, function)
        if queue.waiting or not queue.available:
            self._requests.join(request, queue)
            return False

        container = next(reversed(queue.available))
        invoker = container.invoker
        now = cluster.now
        if container.phase is PAUSED:
            request.start = RESUMED
            self._containers.resume(container)
        else:
            request.start = WARM
        request.queue = queue
        request.container = container
        request.ran_at = now
        request.times_out_at = now + function.spec.timeout_s
        request.delayed = False
        cluster.queued -= 1

        container.phase = BUSY
        container.requests[request] = None
        container.calls += 1
        queue.in_use += 1
        queue.slots_in_use += 1
        invoker.load += 1
        del queue.available[container]
        del function.available[container]
        del invoker.available[container]

        self._effects.deadlines.set(container, request.times_out_at)
        self._effects.commands.append(Run(invoker.spec.name, container.id, request.id))
        return self._record_and_rescale(container, container.reserved)

    def finish(
        self, request: Request, container: Container, run_s: float, failure: Failure | None
    ) -> bool | None:
        """Answer the request, and make its container idle. None if the managers must do that."""
        queue = container.queue
        function = container.function
        spec = function.spec
        if (
            queue.waiting
            or spec.concurrency > 1
            or container.evict_after_call
            or function.retired
            or function.is_provisioned
            or request.lineage is not None
            or request.start is None
        ):
            return None

        cluster = self._cluster
        effects = self._effects
        invoker = container.invoker
        now = cluster.now
        record = record_of(request, now, run_s, failure)
        request.queue = request.container = request.start = None
        del cluster.requests[request.id]
        in_flight = cluster.in_flight
        if in_flight[request.function] == 1:
            del in_flight[request.function]
        else:
            in_flight[request.function] -= 1
        effects.record(record)
        effects.commands.append(Answer(record))

        container.phase = IDLE
        container.last_used_at = now
        del container.requests[request]
        queue.in_use -= 1
        queue.slots_in_use -= 1
        invoker.load -= 1
        queue.available[container] = None
        function.available[container] = None
        invoker.available[container] = None
        is_settled = self._record_and_rescale(container, 0)
        if not is_settled:
            effects.invokers_with_freed_memory[invoker] = None

        keep_for_s = self._policy_runner.keep_for_s(container)
        if spec.keep_alive_s is not None:
            keep_for_s = spec.keep_alive_s
        container.expires_at = now + keep_for_s
        pause_after_s = self._pause_after_s
        next_step_in_s = pause_after_s if pause_after_s < keep_for_s else keep_for_s
        effects.deadlines.set(container, now + next_step_in_s)
        return is_settled

    def _record_and_rescale(self, container: Container, memory: int) -> bool:
        """Record the new phase, and rescale the queue. False if the planner must rescale it."""
        cluster = self._cluster
        effects = self._effects
        queue = container.queue
        invoker = container.invoker
        effects.record(
            ContainerRecord(
                cluster.now,
                container.id,
                container.function.spec.name,
                invoker.spec.name,
                container.phase,
                cluster.reserved,
                "",
                None,
                "",
                memory,
            )
        )
        if (
            not self._has_plain_scale
            or queue.starting
            or invoker.pending_queues
            or cluster.pending_queues
            or cluster.has_constraints
            or effects.changed_queues
            or effects.invokers_to_reconcile
        ):
            effects.changed_queues[queue] = None
            return False
        queue.wanted = queue.in_use
        return True
