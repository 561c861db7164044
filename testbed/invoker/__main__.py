"""The entry point of `python -m testbed.invoker`, which the supervisor starts."""

from testbed.invoker.membership import serve
from testbed.invoker.settings import InvokerSettings
from testbed.system.daemon import run_as_child

run_as_child(InvokerSettings, serve)
