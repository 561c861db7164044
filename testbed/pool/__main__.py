"""The entry point of `python -m testbed.pool`, which the supervisor starts."""

from testbed.pool.server import serve
from testbed.pool.settings import PoolSettings
from testbed.system.daemon import run_as_child

run_as_child(PoolSettings, serve)
