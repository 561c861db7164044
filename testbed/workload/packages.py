"""Turns an entry of a workload's `functions` into the package that is deployed."""

from collections.abc import Collection
from pathlib import Path

from testbed.functions.builder import build_package
from testbed.functions.code import Code
from testbed.functions.package import NO_NETWORK, Package
from testbed.functions.synthetic import SyntheticCalls, synthetic_code
from testbed.functions.variables import gather_variables
from testbed.scheduling.core.specs import DEFAULT_NETWORK
from testbed.util.errors import BadInputError
from testbed.workload.schema import FunctionEntry


def package_of(function: FunctionEntry, folder: Path, secret_files: Collection[Path]) -> Package:
    env_file = folder / function.env_file if function.env_file else None
    source: Path | Code | None = None
    if function.is_synthetic:
        source = _synthetic_code_of(function)
    elif function.code is not None:
        source = folder / function.code
    default_network = NO_NETWORK if function.is_synthetic else DEFAULT_NETWORK
    package = build_package(
        function.name,
        source,
        memory=function.memory,
        timeout=function.timeout,
        network=function.network or default_network,
        variables=gather_variables(function.env or {}, env_file),
        image=function.image,
        python=function.python,
        protocol=function.protocol,
        handler=function.handler,
        command=function.command,
        container_port=function.container_port,
        concurrency=function.concurrency,
        reserved_concurrency=function.reserved_concurrency,
        routes=function.routes,
        min_containers=function.min_containers,
        keep_alive=function.keep_alive,
        every=function.every,
        cron=function.cron,
        trigger=function.trigger,
        needs=function.requirements(),
        secret_files=secret_files,
    )
    if function.code is not None and not package.files:  # a saved copy would lack the folder
        raise BadInputError(f"the folder {function.code} has no file to upload")
    return package


def _synthetic_code_of(function: FunctionEntry) -> Code:
    entries = function.calls or []
    files = synthetic_code(
        init_s=function.init or 0,
        run_s=function.run or 0,
        compute_s=function.compute or 0,
        calls=tuple(SyntheticCalls(entry.function, entry.count, entry.wait) for entry in entries),
        is_concurrent=(function.concurrency or 1) > 1,
    )
    return Code(files)
