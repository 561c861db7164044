"""The functions that a soak deploys, and how often each is called."""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from testbed.functions.package import Package
from testbed.functions.protocols import CallProtocol
from testbed.invoker.dockerd.traits import Traits
from testbed.util.errors import UnavailableError

FUNCTION_FILE = Path(__file__).with_name("function.py")
NUMBERS_PER_CALL = 3  # A chain's two children take the numbers after their parent's.

Entry = dict[str, object]  # an item of a list in a workload file

MEDIUM = "medium"
CHAIN = "chain"
LAMBDA = "lambda"
WEB = "web"
ACTION = "action"
HANDLER = "function.handler"
# What each function's entry in the workload has, besides the keys that they all share.
FUNCTIONS: dict[str, Entry] = {
    "quick": {},
    MEDIUM: {},
    "slow": {},
    CHAIN: {},
    LAMBDA: {"handler": HANDLER},
    "timer": {"handler": HANDLER, "every": "1s"},
    WEB: {"command": "python function.py http"},
    "custom-runtime": {"command": "python function.py custom-runtime", "protocol": "lambda"},
}


class Bursts(NamedTuple):
    function: str
    run_ms: int
    size: int
    every_s: int


LOAD = [
    Bursts("quick", run_ms=2, size=80, every_s=1),
    Bursts(MEDIUM, run_ms=100, size=20, every_s=2),
    Bursts("slow", run_ms=1000, size=4, every_s=3),
    Bursts(CHAIN, run_ms=10, size=2, every_s=1),
    Bursts(LAMBDA, run_ms=10, size=5, every_s=1),
    Bursts(WEB, run_ms=10, size=4, every_s=1),
    Bursts("custom-runtime", run_ms=10, size=4, every_s=1),
]


def network_to_counter(engine: Traits) -> str:
    """A function must reach the counter, which is on this machine's loopback."""
    if engine.is_desktop:
        return "bridge"
    if engine.shares_loopback:
        return "host"
    raise UnavailableError(
        "a soak's functions must reach this machine's loopback, so it cannot use an engine that "
        "is remote, rootless or under userns-remap"
    )


def function_entries(counter_port: int, network: str) -> list[Entry]:
    shared = {"code": str(FUNCTION_FILE), "memory": "64Mi", "network": network}
    return [
        {"name": name, **shared, "env": {"COUNTER_PORT": str(counter_port)}, **own}
        for name, own in FUNCTIONS.items()
    ]


def action_like(package: Package) -> Package:
    """A workload cannot hold an OpenWhisk action, and OpenWhisk's API cannot set its network."""
    return replace(package, name=ACTION, protocol=CallProtocol.OPENWHISK, handler="function.main")


def params_for(function: str, number: int, run_ms: int) -> Entry:
    params: Entry = {"call": number, "ms": run_ms}
    if function == CHAIN:
        params["child"] = MEDIUM
    return params
