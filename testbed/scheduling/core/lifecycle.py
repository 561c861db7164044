"""The phases of a container, and the legal transitions between them."""

from enum import StrEnum


class Phase(StrEnum):
    QUEUED = "queued"  # it waits for its victims to go, and then for a launch slot
    STARTING = "starting"  # the engine creates it, and the runtime boots
    STEM_CELL = "stem_cell"  # it has started with no function, and waits for a launch to take it
    INITIALISING = "initialising"  # the function's module-level code runs
    IDLE = "idle"
    BUSY = "busy"
    PAUSED = "paused"
    REMOVING = "removing"  # it holds its memory until the invoker confirms that it is gone
    GONE = "gone"


TRANSITIONS = {
    Phase.QUEUED: {Phase.STARTING, Phase.GONE},
    Phase.STARTING: {Phase.INITIALISING, Phase.STEM_CELL, Phase.REMOVING},
    Phase.STEM_CELL: {Phase.REMOVING, Phase.GONE},
    Phase.INITIALISING: {Phase.IDLE, Phase.REMOVING},
    Phase.IDLE: {Phase.BUSY, Phase.PAUSED, Phase.REMOVING},
    Phase.BUSY: {Phase.IDLE, Phase.REMOVING},
    Phase.PAUSED: {Phase.IDLE, Phase.REMOVING},
    Phase.REMOVING: {Phase.GONE},
    Phase.GONE: set(),
}

# Every call reads these, and on Python 3.11 it is slow to look a member up on its enum.
STARTING = Phase.STARTING
IDLE = Phase.IDLE
BUSY = Phase.BUSY
PAUSED = Phase.PAUSED
REMOVING = Phase.REMOVING

NOT_READY = frozenset({Phase.QUEUED, Phase.STARTING, Phase.INITIALISING})
AVAILABLE = frozenset({Phase.IDLE, Phase.PAUSED})
LIVE = NOT_READY | AVAILABLE | {Phase.BUSY}
