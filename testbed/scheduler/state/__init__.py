"""What a scheduler keeps on disk, so that the next one can take over when it is killed.

There are two SQLite files. `state.sqlite` has what must not be lost: async calls, invokers,
timers, and the ids that have been used. `history.sqlite` has the recent records and logs, and may
be a tick behind. Deployed functions are kept apart, by `testbed.scheduler.store`.

`database` is the storage, and each of the scheduler's parts has its own tables there. `continuity`
carries the clock and the ids across a restart, and `history` the journals.
"""
