"""Waits for a function's `min_containers` after a deploy, or says why they are not ready."""

from testbed.api.client import Client, WaitTimeoutError
from testbed.api.status import FunctionStatus, Status
from testbed.scheduling.core.lifecycle import Phase
from testbed.util.errors import UnavailableError, UserFacingError


def wait_for_minimum(client: Client, name: str) -> None:
    """Keeps waiting past the client's timeout for as long as containers are still launching."""

    def is_settled(status: Status) -> bool:
        function = _find_function(status, name)
        is_ready = function.min_containers_ready >= function.min_containers
        return is_ready or function.launch_failure is not None or not status.ready_invokers

    while True:
        try:
            status = client.wait_until(is_settled)
            break
        except WaitTimeoutError:
            status = client.status()
            if not _is_launching(status, name):
                break

    function = _find_function(status, name)
    if function.min_containers_ready >= function.min_containers:
        return
    counts = f"{function.min_containers_ready:,} of {function.min_containers:,}"
    problem = f"{name} is deployed, but only {counts} containers are ready"
    if function.launch_failure is not None:
        raise UserFacingError(
            f"{problem}: {function.launch_failure.message}\n"
            f"`testbed logs {name}` has any traceback."
        )
    if status.ready_invokers:
        raise UnavailableError(
            f"{problem}, as no invoker has room for the rest just now; see `testbed status`"
        )


def _find_function(status: Status, name: str) -> FunctionStatus:
    for function in status.functions:
        if function.name == name:
            return function
    raise UserFacingError(f"{name} was deleted while its containers started")


def _is_launching(status: Status, name: str) -> bool:
    if any(invoker.launching for invoker in status.invokers):
        return True
    return any(
        container.function == name and container.state is Phase.INITIALISING
        for invoker in status.invokers
        for container in invoker.containers
    )
