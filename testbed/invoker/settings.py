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
    heartbeat_file: str = ""  # touched each second, for a health check
