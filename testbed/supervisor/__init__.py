"""The supervisor's process, which keeps a scheduler and this machine's invokers running.

It holds the listening sockets, and each scheduler that it starts inherits them. So a scheduler
returns at the same address, and callers wait for it instead of being refused. The invokers are the
supervisor's children too, so they outlive a scheduler and keep their containers.

Start with `server`. `scheduler` restarts the scheduler, and `invokers` the rest.
"""
