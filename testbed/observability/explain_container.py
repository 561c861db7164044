"""The sentences about one container: why it was launched and removed, and what it served."""

from collections.abc import Callable, Iterator
from math import inf

from testbed.observability.history import ContainerHistory, RunHistory
from testbed.scheduling.core.lifecycle import AVAILABLE, Phase
from testbed.scheduling.core.outcomes import ColdReason
from testbed.util.text import format_duration, format_list

MIN_MENTIONED_S = 0.0005  # A shorter duration is not worth a mention.
REMOVAL_PHRASES: dict[str, str] = {
    ColdReason.EVICTED: "was evicted",
    ColdReason.EXPIRED: "was let go by the policy",
    ColdReason.CRASHED: "crashed, timed out or was lost",
    ColdReason.REDEPLOYED: "was retired by a redeploy",
}


class ContainerWriter:
    """Writes about one container. Each public method writes one part of its explanation."""

    def __init__(
        self, history: RunHistory, container: ContainerHistory, format_time: Callable[[float], str]
    ) -> None:
        self._history = history
        self._container = container
        self._time = format_time

    def headline(self) -> str:
        container = self._container
        kind = f"a container of {container.function}" if container.function else "a stem cell"
        verb = "was" if container.phases[-1] is Phase.GONE else "is"
        return f"{container.name} {verb} {kind} on {container.invoker}."

    def launch(self) -> Iterator[str]:
        container = self._container
        if not container.has_recorded_launch:
            yield "It was launched before the records begin."
            return
        yield f"It {describe_launch(container, self._time(container.times[0]))}."
        yield from describe_victims(self._history, container)
        ready_at = container.first_entered(Phase.IDLE if container.function else Phase.STEM_CELL)
        if ready_at < inf:
            yield f"It was ready {format_duration(ready_at - container.times[0])} later."

    def use(self) -> Iterator[str]:
        container = self._container
        if container.function is None:
            return
        first_call_at = container.first_entered(Phase.BUSY)
        if first_call_at == inf:
            yield "The records show no call on it."
        elif container.has_recorded_launch:
            yield f"Its first call began at {self._time(first_call_at)}."

    def removal(self) -> Iterator[str]:
        container = self._container
        last_phase = container.phases[-1]
        since = self._time(container.times[-1])
        if container.removal_reason:
            yield f"It {describe_removal(container, self._time(container.removed_at))}."
            yield from describe_time_unused(container)
        elif last_phase is not Phase.GONE:
            phase = last_phase.replace("_", " ")
            yield f'The records end with it in the phase "{phase}", which began at {since}.'
        elif Phase.STARTING not in container.phases and container.has_recorded_launch:
            yield f"Its launch was cancelled at {since}, before the engine began it."
        elif container.function is None and Phase.REMOVING not in container.phases:
            yield f"A launch took it over at {since}."
        else:
            yield f"It was gone at {since}."


def describe_launch(container: ContainerHistory, when: str) -> str:
    """For example, 'was prewarmed at 2.0 s, by the rule "its timer is due"'."""
    verb = "was prewarmed" if container.is_prewarm else "was launched"
    return f"{verb} at {when}{by_rule(container.launch_reason)}"


def describe_victims(history: RunHistory, container: ContainerHistory) -> Iterator[str]:
    victims = history.victims.get(container)
    if victims:
        yield f"It took the memory of {format_list(map(full_name, victims))}."


def describe_removal(container: ContainerHistory, when: str) -> str:
    """For example, "was evicted at 2.0 s, to make room for c2 of resize"."""
    if container.was_lost_in_restart:
        return f"was lost in the scheduler's restart, at {when}"
    text = f"{REMOVAL_PHRASES.get(container.removal_reason, 'was removed')} at {when}"
    if container.claimed_by:
        text += f", to make room for {full_name(container.claimed_by)}"
    return text + by_rule(container.removal_rule)


def describe_time_unused(container: ContainerHistory) -> Iterator[str]:
    if container.was_lost_in_restart:
        return
    step = container.phases.index(Phase.REMOVING)
    while step > 0 and container.phases[step - 1] in AVAILABLE:
        step -= 1
    unused_s = container.removed_at - container.times[step]
    if MIN_MENTIONED_S <= unused_s < inf:
        yield f"It had been unused for {format_duration(unused_s)}."


def by_rule(rule: str) -> str:
    return f', by the rule "{rule}"' if rule else ""


def full_name(container: ContainerHistory) -> str:
    if container.function:
        return f"{container.name} of {container.function}"
    return f"the stem cell {container.name}"
