"""What `invoke --cold` prints."""

from testbed.api.client import InvokeResult
from testbed.report.terminal.console import make_console
from testbed.report.terminal.requests import show_cold_start


def call(start, **timings_ms):
    return InvokeResult("r1", start, None, timings_ms, 0, b"null", None)


def test_waiting_for_room_is_no_part_of_a_cold_starts_cost(capsys):
    cold = call("cold", queue=5000, launch=200, init=100, run=30)
    warm = call("warm", queue=1, launch=0, init=0, run=10)
    show_cold_start(make_console(), cold, warm)
    assert "The cold start cost 320 ms" in capsys.readouterr().out
