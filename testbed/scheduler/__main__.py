"""The entry point of `python -m testbed.scheduler`, which a supervisor starts."""

from testbed.api.link.supervisor_messages import SchedulerStart
from testbed.scheduler.server import serve
from testbed.scheduler.settings import SchedulerSettings
from testbed.system.daemon import run_as_child

run_as_child(SchedulerStart[SchedulerSettings], serve)
