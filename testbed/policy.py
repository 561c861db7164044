"""The public API for writing a scheduling policy. docs/extending.md is its manual."""

from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.model import (
    Cluster,
    Container,
    EngineState,
    Function,
    Invoker,
    Queue,
    Request,
)
from testbed.scheduling.core.outcomes import ColdReason
from testbed.scheduling.core.policy import (
    Action,
    Binding,
    Keeper,
    KeepFor,
    Launch,
    Plan,
    Policy,
    Prewarm,
    Rescale,
    Route,
)
from testbed.scheduling.core.records import (
    FOUND,
    TOOK_STEM_CELL,
    ContainerRecord,
    Record,
    RequestRecord,
)
from testbed.scheduling.core.turns import worth_trying
from testbed.scheduling.policies.adaptive import adaptive
from testbed.scheduling.policies.aws_lambda import aws_lambda
from testbed.scheduling.policies.cas import cas
from testbed.scheduling.policies.ch_p2c import ch_p2c
from testbed.scheduling.policies.cidre import cidre
from testbed.scheduling.policies.flow import flow
from testbed.scheduling.policies.fpc import fpc
from testbed.scheduling.policies.hiku import hiku
from testbed.scheduling.policies.knative import knative
from testbed.scheduling.policies.kubernetes import kubernetes
from testbed.scheduling.policies.openwhisk import openwhisk
from testbed.scheduling.policies.parts.keep import KEEP_ALIVE, LeastRecentlyUsed
from testbed.scheduling.policies.parts.per_function import PerFunction
from testbed.scheduling.policies.parts.place import (
    ChosenInvokers,
    candidates,
    evicting_launches,
    first_fit,
    has_free_memory,
    invokers_with_free_memory,
    make_room,
    random_fit,
)
from testbed.scheduling.policies.parts.scale import (
    AtLeastOne,
    containers_for,
    count_arrived_by,
    one_per_request,
)
from testbed.util.quantities import Duration, Size

__all__ = [
    "FOUND",
    "KEEP_ALIVE",
    "TOOK_STEM_CELL",
    "Action",
    "AtLeastOne",
    "Binding",
    "ChosenInvokers",
    "Cluster",
    "ColdReason",
    "Container",
    "ContainerRecord",
    "Duration",
    "EngineState",
    "Function",
    "Invoker",
    "KeepFor",
    "Keeper",
    "Launch",
    "LeastRecentlyUsed",
    "PerFunction",
    "Phase",
    "Plan",
    "Policy",
    "Prewarm",
    "Queue",
    "Record",
    "Request",
    "RequestRecord",
    "Rescale",
    "Route",
    "Size",
    "adaptive",
    "aws_lambda",
    "candidates",
    "cas",
    "ch_p2c",
    "cidre",
    "containers_for",
    "count_arrived_by",
    "evicting_launches",
    "first_fit",
    "flow",
    "fpc",
    "has_free_memory",
    "hiku",
    "invokers_with_free_memory",
    "knative",
    "kubernetes",
    "make_room",
    "one_per_request",
    "openwhisk",
    "random_fit",
    "worth_trying",
]
