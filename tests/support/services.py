"""Kills a scheduler that runs in a container, as under Compose and Swarm."""

# It runs inside the container, because Docker takes `docker kill` for a stop, and restarts nothing.
KILL = """
import psutil

scheduler = psutil.Process({pid})
(scheduler.parent() if {with_supervisor} else scheduler).kill()
"""


def kill_scheduler_in(docker, container, pid, with_supervisor):
    """`pid` is as `status` gives it. The container ends if the supervisor is killed."""
    script = KILL.format(pid=pid, with_supervisor=with_supervisor)
    docker.exec_start(docker.exec_create(container, ["python3", "-c", script]))
