"""The entry point of `python -m testbed.supervisor`, which `testbed up` starts."""

from testbed.supervisor.server import serve
from testbed.supervisor.settings import SupervisorSettings
from testbed.system.daemon import run_as_child

run_as_child(SupervisorSettings, serve)
