"""An arrival is one call in a schedule."""

from msgspec import Struct

from testbed.functions.synthetic import params_to_sleep
from testbed.scheduling.core.outcomes import Origin
from testbed.scheduling.core.specs import GangSpec
from testbed.workload.call_plans import CallPlan

NO_DATA = b"{}"


class HttpRequest(Struct, frozen=True, array_like=True):
    """A plain HTTP request to a function, through the gateway."""

    method: str
    path: str  # with the query, percent-encoded
    headers: dict[str, str] = {}
    body: bytes = b""


class Arrival(Struct, gc=False):
    """When a call is due, which function it goes to, and what it carries."""

    at_s: float  # from the start of the run
    function: str
    data: bytes = NO_DATA
    duration_s: float | None = None  # how long a trace says that the call takes
    gang: GangSpec | None = None
    http: HttpRequest | None = None  # If given, this is sent in place of `params`.
    # Only the simulator reads the rest, which a recording gives.
    plan: CallPlan | None = None  # If given, the call does this, whatever its function states.
    origin: Origin = Origin.LOAD
    is_async: bool = False

    @property
    def params(self) -> bytes:
        """The request's JSON body. A trace's duration takes the place of `data`."""
        if self.duration_s is None:
            return self.data
        return params_to_sleep(self.duration_s)


class WarmContainer(Struct, frozen=True):
    """A container that a simulation begins with, besides its function's minimum.

    If its invoker is unknown or full it goes to the emptiest, and if all are full it is left out.
    """

    function: str
    invoker: str = ""
    idle_s: float = 0.0  # how long it has been unused when the load begins
