"""What the core is told about functions, invokers and its own limits. Memory is in bytes."""

from typing import NamedTuple

from msgspec import Struct

# A short timeout should not rule out a slow import.
MIN_INIT_TIMEOUT_S = 10.0
DEFAULT_NETWORK = "bridge"
DEFAULT_IMAGE = ""  # Python with no packages
STEM_CELL_MEMORY = 32 * 2**20  # a bare runtime takes about a quarter of this


class Mould(NamedTuple):
    """What cannot change once a container has started, so a stem cell must share it."""

    network: str = DEFAULT_NETWORK
    image: str = DEFAULT_IMAGE


class FunctionSpec(Struct, frozen=True):
    name: str
    revision: str
    memory: int
    timeout_s: float
    network: str = DEFAULT_NETWORK
    image: str = DEFAULT_IMAGE  # the same for functions whose images are made alike

    @property
    def mould(self) -> Mould:
        return Mould(self.network, self.image)

    @property
    def init_timeout_s(self) -> float:
        return max(self.timeout_s, MIN_INIT_TIMEOUT_S)


class InvokerSpec(Struct, frozen=True):
    name: str
    memory: int
    engine: str  # invokers that name the same engine share its launch limit
    launch_limit: int


class Limits(Struct, frozen=True):
    queue_length: int = 10_000
    queue_timeout_s: float = 60.0
    launch_timeout_s: float = 60.0
    # Pausing and resuming cost about 11 ms each, too much to pay around every call.
    pause_after_s: float = 10.0
    stem_cells: int = 0  # on each invoker, for each mould in use
