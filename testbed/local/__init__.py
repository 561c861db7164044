"""Starts and stops a testbed's processes on this machine.

Start with `LocalTestbed` in `testbed.py`, which is behind `up`, `down`, the SDK and live runs. It
starts a supervisor as a child process, which starts the scheduler and the invokers. `services` runs
one scheduler or one invoker in the foreground instead, as Compose and Swarm need. `leftovers`
cleans up after a crash, and `doctor` checks that the machine can run a testbed at all.
"""
