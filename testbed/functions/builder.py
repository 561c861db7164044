"""Builds a `Package` from what a user gives to `deploy`, to the SDK or in a workload file."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from msgspec import UNSET
from msgspec.structs import replace

from testbed.functions.code import Code, read_code
from testbed.functions.package import MAX_TIMEOUT, Package
from testbed.functions.protocols import CallProtocol, choose_protocol
from testbed.functions.validation import check_package
from testbed.scheduling.core.specs import Requirements
from testbed.util.errors import BadInputError
from testbed.util.quantities import Duration, Size

NO_REQUIREMENTS = Requirements()


def build_package(
    name: str,
    source: Path | Code | None,
    *,
    memory: Size,
    timeout: Duration,
    network: str,
    variables: Mapping[str, str],
    image: str | None,
    python: str | None,
    protocol: str | None,
    handler: str | None,
    command: str | None,
    container_port: int | None,
    concurrency: int | None,
    reserved_concurrency: int | None,
    routes: Sequence[str] | None,
    min_containers: int | None = None,
    keep_alive: Duration | None = None,
    every: Duration | None = None,
    cron: str | None = None,
    trigger: str | None = None,
    debug_port: int | None = None,
    needs: Requirements = NO_REQUIREMENTS,
    secret_files: Collection[Path] = (),
) -> Package:
    """Return a checked package. With no `source`, the function is its image."""
    chosen_protocol = choose_protocol(protocol, handler, command)
    if isinstance(source, Path):
        is_named_by_user = bool(handler) or chosen_protocol is not CallProtocol.TESTBED
        code = read_code(source, secret_files, keep_name=is_named_by_user)
    elif source is not None:
        code = source
    elif image:
        code = Code({})
    else:
        raise BadInputError(f"{name} needs its code, as a file or a folder, or else an image")
    if debug_port is not None:
        # The port leads to one container, which must outlast any stop at a breakpoint.
        timeout = MAX_TIMEOUT
        min_containers = 1
        needs = replace(needs, max_containers=1)
    package = Package(
        name=name,
        files=code.files,
        layout=code.layout,
        memory=int(memory),
        timeout_s=float(timeout),
        network=network,
        env=dict(variables),
        image=image or "",
        python=python or "",
        needs=needs,
        protocol=chosen_protocol,
        handler=handler or "",
        command=command or "",
        container_port=container_port,
        concurrency=1 if concurrency is None else concurrency,
        reserved_concurrency=reserved_concurrency,
        routes=list(routes or []),
        min_containers=min_containers or 0,
        keep_alive_s=None if keep_alive is None else float(keep_alive),
        every_s=None if every is None else float(every),
        cron=cron or "",
        debug_port=debug_port,
        stated_trigger=UNSET if trigger is None else trigger,
    )
    check_package(package)
    return package
