from testbed.daemon import run_as_child
from testbed.scheduler.server import serve
from testbed.scheduler.settings import SchedulerSettings

run_as_child(SchedulerSettings, serve)
