"""Explains in plain words what happened to one request or container, and why."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import inf

from testbed.api.models import Explanation
from testbed.observability.call_tree import TreeLayout
from testbed.observability.explain_chain import ChainWriter
from testbed.observability.explain_container import (
    MIN_MENTIONED_S,
    REMOVAL_PHRASES,
    ContainerWriter,
    by_rule,
    describe_launch,
    describe_removal,
    describe_time_unused,
    describe_victims,
)
from testbed.observability.history import ContainerHistory, RunHistory
from testbed.observability.lifetimes import Lifetimes
from testbed.scheduling.core.lifecycle import AVAILABLE, LIVE, Phase
from testbed.scheduling.core.outcomes import COLD_STARTS, ColdReason, ErrorKind, Origin, Start
from testbed.scheduling.core.records import RequestRecord
from testbed.util.text import format_duration, format_list, plural

ROUNDING_ERROR_S = 1e-9
START_PHRASES = {
    Start.COLD: "a cold start",
    Start.PREWARMED: "a cold start on a stem cell",
    Start.RESUMED: "a resumed start",
    Start.WARM: "a warm start",
}


@dataclass(frozen=True)
class Explainer:
    """Explains requests and containers from the history of their run."""

    history: RunHistory
    policy: str
    origin_s: float = 0.0  # the time on the scheduler's clock that is shown as zero
    is_whole: bool = True  # whether the records go back to the scheduler's start
    parents_of_unanswered: Sequence[str] = ()  # the parent of each call that has not ended

    @cached_property
    def _layout(self) -> TreeLayout:
        return TreeLayout(self.history.requests)

    @cached_property
    def lifetimes_of(self) -> Callable[[str], Lifetimes]:
        """Indexes a function's containers when it is first asked about."""
        containers = self.history.containers_by_function
        return cache(lambda function: Lifetimes(containers[function]))

    def explain(
        self, request: RequestRecord, client_latency_ms: float | None = None
    ) -> Explanation:
        writer = _ExplanationWriter(self, request)
        chain = ChainWriter(self._layout, request)
        sentences_by_title = {
            "The caller": chain.caller(),
            "On arrival": writer.containers_on_arrival(),
            "Why cold": writer.why_cold(),
            "The choice": writer.choice(),
            "The wait": writer.wait(client_latency_ms),
            "Faults": writer.faults(),
            "The restart": writer.restarts(client_latency_ms),
            "The failure": chain.failure(),
            "The chain": chain.summary(self.parents_of_unanswered),
        }
        parts = _paragraphs(sentences_by_title)
        return Explanation(request.request, writer.headline(), parts, self._layout.rows(request))

    def explain_container(self, container: ContainerHistory) -> Explanation:
        writer = ContainerWriter(self.history, container, self.format_time)
        sentences_by_title = {
            "The launch": writer.launch(),
            "Its use": writer.use(),
            "Its end": writer.removal(),
        }
        return Explanation(container.name, writer.headline(), _paragraphs(sentences_by_title))

    def format_time(self, time: float) -> str:
        return f"{time - self.origin_s:z,.3f} s"


def _paragraphs(sentences_by_title: Mapping[str, Iterable[str]]) -> dict[str, str]:
    texts = {title: " ".join(sentences) for title, sentences in sentences_by_title.items()}
    return {title: text for title, text in texts.items() if text}


class _ExplanationWriter:
    """Writes the sentences about one request. Each public method writes one part."""

    def __init__(self, explainer: Explainer, request: RequestRecord) -> None:
        self._explainer = explainer
        self._history = explainer.history
        self._time = explainer.format_time
        self._request = request
        self._function = request.function
        self._arrived_at = request.arrived_at
        self._waited_until = request.arrived_at + request.waited_s
        self._is_cold = request.start in COLD_STARTS
        # The container that the request got, if any.
        self._container = self._history.containers.get(request.container or "")
        self._lifetimes = explainer.lifetimes_of(request.function)
        self._phases_on_arrival = self._find_phases_on_arrival()

    def headline(self) -> str:
        request = self._request
        call = f"{request.request} called {self._function} at {self._time(self._arrived_at)}."
        waited = format_duration(request.waited_s)
        failed = f"failed with {request.failure.kind}" if request.failure else ""
        if request.start is None:
            return f"{call} It never ran, and {failed} after {waited}."
        start = START_PHRASES[request.start]
        wait = f"waited {waited}" if request.waited_s else "did not wait"
        ran = f"{failed} after" if failed else "ran for"
        return f"{call} It was {start}: it {wait}, and {ran} {format_duration(request.run_s)}."

    def containers_on_arrival(self) -> Iterator[str]:
        phases = self._phases_on_arrival
        free_first = sorted(phases, key=lambda container: phases[container] not in AVAILABLE)
        counts_by_invoker = defaultdict[str, Counter[Phase]](Counter)
        for container in free_first:
            counts_by_invoker[container.invoker][phases[container]] += 1
        places = []
        for invoker, counts in counts_by_invoker.items():
            listed = format_list(f"{count} {phase}" for phase, count in counts.items())
            places.append(f"{listed} on {invoker}")

        if places:
            containers = plural(len(phases), "container")
            yield f"{self._function} had {containers}: {format_list(places, '; ')}."
        else:
            yield f"{self._function} had no container."
        if not self._explainer.is_whole:
            yield "(The records begin late, so they may lack a container that lay unused.)"

    def why_cold(self) -> Iterator[str]:
        reason = self._request.cold_reason
        if reason is None:
            return
        removed = self._last_removed_container()
        if reason is ColdReason.FIRST_CALL:
            yield f"{self._function} had never had a container."
        elif reason is ColdReason.WARM_ELSEWHERE:
            sent_to = self._request.invoker
            yield f"{self._describe_free_container()}, but the request was sent to {sent_to}."
        elif reason is ColdReason.ALL_BUSY:
            state = "busy" if self._request.concurrency == 1 else "unable to take another call,"
            yield f"Every container was {state} or still starting."
            if removed and removed.removed_at <= self._arrived_at:
                yield f"The last to go, {self._describe_removed(removed)}"
        elif removed:
            yield f"Its last container, {self._describe_removed(removed)}"
        else:
            yield f"Its last container {REMOVAL_PHRASES[reason]}, before the records begin."

    def choice(self) -> Iterator[str]:
        container = self._container
        policy = self._explainer.policy
        rule = self._request.route_reason
        if rule:
            invoker = container.invoker if container else "an invoker"
            yield f'{policy} sent it to {invoker}, by the rule "{rule}".'
        if container is None:
            yield "It got no container."
            return

        never_ran = self._request.start is None
        if rule or never_ran:
            yield f"It got {container.name}."
        else:
            which = self._describe_why_chosen(container)
            yield f"{policy} gave it {container.name} on {container.invoker}, {which}."

        if self._request.is_provisioned:
            yield f"That is one of the containers that {self._function}'s min_containers keeps."

        is_first_call = self._waited_until <= container.first_entered(Phase.BUSY) + ROUNDING_ERROR_S
        if container.has_recorded_launch and (self._is_cold or never_ran or is_first_call):
            yield from self._describe_launch(container)
        neighbours = self._request.neighbours
        if neighbours and self._is_cold:
            yield f"It shared the launch with {plural(neighbours, 'earlier call')}."
        elif neighbours:
            yield f"It began beside {plural(neighbours, 'other call')} there."

    def wait(self, client_latency_ms: float | None) -> Iterator[str]:
        stages = [
            f"{format_duration(duration_s)} {cause}"
            for duration_s, cause in self._wait_stages()
            if duration_s >= MIN_MENTIONED_S
        ]
        if stages:
            yield f"It waited {format_list(stages, most=len(stages))}."
        if self._request.start is Start.RESUMED:
            yield "Its container was paused, and had to be resumed."
        if client_latency_ms is not None:
            yield f"At the client, the whole call took {format_duration(client_latency_ms / 1e3)}."

    def faults(self) -> Iterator[str]:
        for fault in self._history.faults.values():
            if fault.began_at <= self._request.at and self._arrived_at <= fault.recovered_at:
                yield f'"{fault.title}" was injected at {self._time(fault.began_at)}.'

    def restarts(self, client_latency_ms: float | None) -> Iterator[str]:
        request = self._request
        # While there is no scheduler, a new connection waits, and only its client can tell.
        sent_at = min(self._arrived_at, request.at - (client_latency_ms or 0) / 1e3)
        earlier = [restart for restart in self._history.restarts if restart.at <= request.at]
        is_lost = request.failure is not None and request.failure.kind is ErrorKind.SCHEDULER_LOST
        for restart in earlier:
            when = f"the scheduler's restart at {self._time(restart.at)} ({restart.reason})"
            if is_lost and restart is earlier[-1]:
                yield f"It was lost to {when}."
            elif self._waited_until < restart.at:
                yield f"It ran on through {when}."
            elif sent_at < restart.at:
                yield f"It waited through {when}."

    def _find_phases_on_arrival(self) -> dict[ContainerHistory, Phase]:
        """The phase of each live container that the function had when the request arrived."""
        position = self._arrival_position()
        phases = {}
        for container in self._lifetimes.overlapping(self._arrived_at, self._request.at):
            phase = container.phase_at(self._arrived_at, before_position=position)
            if phase is not None and phase in LIVE:
                phases[container] = phase
        return phases

    def _arrival_position(self) -> float:
        """Where in the stream the request arrived, or infinity if only its time is known.

        An arrival has no record, and in a simulated burst many requests arrive at one instant.
        If the request's container reacted at that instant, its record marks the request's turn.
        """
        container = self._container
        if container is None:
            return inf
        step = container.step_at(self._arrived_at)
        if step < 0 or container.times[step] < self._arrived_at:
            return inf
        # If the request has neighbours, the record is an earlier request's, and came first.
        offset = 1 if self._request.neighbours else 0
        if self._is_cold:
            was_launched_on_arrival = container.times[0] == self._arrived_at
            return container.positions[0] + offset if was_launched_on_arrival else inf
        if self._request.waited_s:
            return inf
        if self._request.start is Start.RESUMED:
            step -= 1  # The container became idle first, and then busy.
        return container.positions[step] + offset

    def _last_removed_container(self) -> ContainerHistory | None:
        """The container whose removal best explains the cold start."""
        reason = self._request.cold_reason
        wanted_reason = None if reason is ColdReason.ALL_BUSY else reason
        last = self._lifetimes.last_removed(self._waited_until, wanted_reason)
        # A request that loses its container is routed again, so the removal may follow its
        # arrival. Otherwise, a removal before its arrival is the better explanation.
        may_have_lost_container = bool(self._phases_on_arrival) and reason in REMOVAL_PHRASES
        if may_have_lost_container:
            return last
        return self._lifetimes.last_removed(self._arrived_at, wanted_reason) or last

    def _describe_why_chosen(self, container: ContainerHistory) -> str:
        if not self._request.waited_s:
            if self._request.neighbours:
                return "which had a free slot"
            if self._phases_on_arrival.get(container) in AVAILABLE:
                return "which was free"
        return "the first that was ready for it"

    def _describe_free_container(self) -> str:
        for container, phase in self._phases_on_arrival.items():
            if phase in AVAILABLE:
                return f"{container.name} was free on {container.invoker}"
        return "One was free" if self._request.concurrency == 1 else "One had a free slot"

    def _describe_removed(self, container: ContainerHistory) -> str:
        removal = describe_removal(container, self._time_beside_call(container.removed_at))
        sentences = [f"{container.name} on {container.invoker}, {removal}."]
        sentences += describe_time_unused(container)
        if container.is_prewarm and Phase.BUSY not in container.phases:
            launch = describe_launch(container, self._time(container.times[0]))
            sentences.append(f"It {launch}, and served no call.")
        return " ".join(sentences)

    def _time_beside_call(self, time: float) -> str:
        lead_s = self._arrived_at - time
        order = "before" if lead_s >= 0 else "after"
        return f"{self._time(time)}, {format_duration(abs(lead_s))} {order} the call"

    def _describe_launch(self, container: ContainerHistory) -> Iterator[str]:
        decided_at = container.times[0]
        if container.is_prewarm or self._arrived_at - decided_at >= MIN_MENTIONED_S:
            launch = describe_launch(container, self._time_beside_call(decided_at))
            yield f"{container.name} {launch}."
        else:
            rule = by_rule(container.launch_reason)
            yield f"That launch was decided at {self._time(decided_at)}{rule}."
        yield from describe_victims(self._history, container)

    def _wait_stages(self) -> Iterator[tuple[float, str]]:
        """The parts of the wait, in order: how long each took, and what it was for."""
        request = self._request
        container = self._container
        if container is None:
            yield request.waited_s, "in the queue"
        elif self._is_cold or request.start is None:
            yield from self._launch_stages(container)
        else:
            activity = self._describe_activity_during_wait(container)
            yield request.waited_s, f"in the queue, while {container.name} {activity}"

    def _launch_stages(self, container: ContainerHistory) -> Iterator[tuple[float, str]]:
        decided_at = container.times[0]
        started_at = container.first_entered(Phase.STARTING)
        ready_at = container.first_entered(Phase.IDLE)
        victims = self._history.victims.get(container, [])
        victims_gone_at = [victim.first_entered(Phase.GONE) for victim in victims]
        freed_at = min(started_at, max([decided_at, *victims_gone_at]))

        yield self._wait_between(-inf, decided_at), "until there was room and the policy launched"
        yield self._wait_between(decided_at, freed_at), "for that memory to be freed"
        yield self._wait_between(freed_at, started_at), "for a turn on the engine"
        if container.took_stem_cell:
            yield self._request.launch_s, "for a stem cell to be handed over"
        else:
            yield self._request.launch_s, "for the launch"
        yield self._request.init_s, f"for {self._function} to initialise"
        yield self._wait_between(ready_at, inf), "more once it was ready"

    def _describe_activity_during_wait(self, container: ContainerHistory) -> str:
        first_step = container.step_at(self._arrived_at) + 1
        own_step = container.step_at(self._waited_until + ROUNDING_ERROR_S)
        other_calls = container.phases[first_step:own_step].count(Phase.BUSY)
        other_calls += self._request.neighbours
        if self._phases_on_arrival.get(container) is Phase.BUSY:
            other_calls += 1
        if other_calls == 0:
            return "was not yet given to it"
        served = f"served {plural(other_calls, 'other call')}"
        if self._request.concurrency > 1:  # The records show busy spells, and not each call.
            served = f"served other calls, up to {self._request.concurrency:,} at once"
        was_starting = self._arrived_at < container.first_entered(Phase.IDLE)
        return f"started and {served}" if was_starting else served

    def _wait_between(self, start: float, end: float) -> float:
        """How many seconds of the request's wait lie between the two times."""
        return max(0.0, min(end, self._waited_until) - max(start, self._arrived_at))


def slowest_requests(requests: Iterable[RequestRecord], count: int) -> list[RequestRecord]:
    """Requests from the load come first, since their trees show the calls that they made."""

    def rank(request: RequestRecord) -> tuple[bool, float]:
        return request.origin is Origin.LOAD, request.at - request.arrived_at

    return sorted(requests, key=rank, reverse=True)[:count]
