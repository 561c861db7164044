"""Functions that only sleep. They are deployed like any other, so no policy can tell."""

import msgspec

from testbed.package import ENTRY

DURATION_PARAMETER = "duration_s"
SOURCE = """\
import time

time.sleep({init_s!r})


def main(params):
    time.sleep(params.get("duration_s", {run_s!r}))
    return {{}}
"""


def synthetic_code(init_s: float, run_s: float) -> dict[str, bytes]:
    return {ENTRY: SOURCE.format(init_s=float(init_s), run_s=float(run_s)).encode()}


def params_to_sleep(duration_s: float) -> bytes:
    return msgspec.json.encode({DURATION_PARAMETER: duration_s})
