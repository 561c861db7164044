from testbed.daemon import run_as_child
from testbed.invoker.membership import serve
from testbed.invoker.settings import InvokerSettings

run_as_child(InvokerSettings, serve)
