from msgspec import Struct

from testbed.core.specs import Traits
from testbed.invoker.engines import EngineSetup


class InvokerSettings(Struct):
    testbed_id: str
    token: str
    scheduler: tuple[str, int]
    name: str
    memory: int
    engine: EngineSetup
    traits: Traits
    dies_with_parent: bool
    heartbeat_file: str = ""  # touched while it is joined, for a health check
