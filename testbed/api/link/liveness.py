"""The intervals and timeouts by which each end of a link notices that the other is silent.

Each process counts silence in ticks of its own event loop, and never reads it off a clock. So a
process that has stalled, or a laptop that has slept, does not blame its peers when it wakes.
"""

# The scheduler
TICK_S = 0.25
PING_S = 2.0  # how often it pings each invoker
LOST_AFTER_S = 2.5  # how long an invoker may be silent

# After a restart, callers wait this long for the invokers, so that their containers are found.
REJOIN_WAIT_S = 2.0
REJOIN_TIMEOUT_S = 10.0  # An invoker that is later than this is lost.

# An invoker
HEARTBEAT_S = 0.5  # This is also its tick.
RECONNECT_S = 0.5  # the delay between attempts to connect
# This is longer than LOST_AFTER_S, because more can hold up the scheduler's loop than an invoker's.
SCHEDULER_TIMEOUT_S = 10.0
KEEP_CONTAINERS_S = 60.0  # how long it keeps its containers for a scheduler that may return
