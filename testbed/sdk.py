"""A small typed client, for tests and scripts. Start with `Testbed`."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any, Self

import msgspec

from testbed.api.client import Client, InvokeResult, WaitTimeoutError
from testbed.api.endpoint import Endpoint
from testbed.api.tls.join_token import check_is_no_join_token
from testbed.functions.builder import build_package
from testbed.functions.variables import gather_variables
from testbed.invoker.engines import ENGINES, engine_class
from testbed.local.testbed import TestbedConfig, private_testbed
from testbed.scheduling.core.outcomes import COLD_STARTS
from testbed.scheduling.core.specs import DEFAULT_NETWORK
from testbed.scheduling.loading.catalog import (
    DEFAULT_POLICY,
    is_user_policy,
    make_policy,
    resolve_path,
)
from testbed.util.errors import BadInputError, UnavailableError, UserFacingError, did_you_mean
from testbed.util.quantities import Duration, Size, decode_quantity
from testbed.workload.loader import check_cluster
from testbed.workload.schema import ClusterEntry

__all__ = ["BadInputError", "Call", "CallError", "Testbed", "UnavailableError"]


@dataclass(frozen=True)
class Call:
    """One call of a function: what it returned, how it started, and where its time went."""

    id: str
    result: Any
    start: str | None  # cold, prewarmed, warm or resumed; None if it reached no container
    cold_reason: str | None
    queue_ms: float
    launch_ms: float
    init_ms: float
    run_ms: float
    latency_ms: float

    @property
    def is_cold(self) -> bool:
        return self.start in COLD_STARTS


class CallError(UserFacingError):
    """The testbed accepted a call, and it failed."""

    def __init__(self, kind: str, message: str, call: Call) -> None:
        super().__init__(f"{kind}: {message}")
        self.kind = kind
        self.message = message
        self.call = call


class Testbed:
    """A connection to a testbed, made by `start` or `connect`. Threads may share it."""

    __test__ = False  # pytest would collect it by its name

    def __init__(self, client: Client, cleanup: ExitStack) -> None:
        self._client = cleanup.enter_context(client)
        self._cleanup = cleanup

    @classmethod
    def start(
        cls,
        *,
        invokers: int = 1,
        invoker_memory: str = "2Gi",
        policy: str = DEFAULT_POLICY,
        stem_cells: int = 0,
        engine: str = "docker",
    ) -> Self:
        """Starts a private, empty testbed, which is removed on `close` or when the process ends."""
        keys = {"invokers": invokers, "memory": invoker_memory, "stem_cells": stem_cells}
        try:
            cluster = msgspec.convert(keys, ClusterEntry, dec_hook=decode_quantity)
        except msgspec.ValidationError as error:
            raise BadInputError(str(error)) from None
        check_cluster(cluster)
        if engine not in ENGINES:
            raise BadInputError(did_you_mean("engine", engine, ENGINES))
        policy = resolve_path(policy, Path.cwd())
        # A bad name or parameter should fail here. A user's policy is left to the scheduler,
        # because loading it starts a watchdog, which would take over the caller's signals.
        if not is_user_policy(policy):
            make_policy(policy)

        engine_setup = engine_class(engine).prepare(lambda _: None)
        config = TestbedConfig(cluster, policy, engine_setup)
        cleanup = ExitStack()
        testbed = cleanup.enter_context(private_testbed(config))
        return cls(testbed.client(), cleanup)

    @classmethod
    def connect(cls, url: str | None = None, token: str = "", *, join: str = "") -> Self:
        """Connects by a join token, or to `url`, or else as the `testbed` command would."""
        if join and (url or token):
            raise BadInputError("a join token holds the URL and the token, so give it alone")
        check_is_no_join_token(f"{url} {token}", "`url` or `token`", right_place="`join`")
        if join:
            endpoint = Endpoint.from_join_token(join, "`join`")
        elif url:
            endpoint = Endpoint(url.rstrip("/"), token)
        else:
            found = Endpoint.from_environment()
            endpoint = Endpoint(found.url, token or found.token, found.fingerprint)
        return cls(Client.of(endpoint), ExitStack())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._cleanup.close()

    @property
    def url(self) -> str:
        return self._client.url

    @property
    def gateway_url(self) -> str:
        """Where functions are served as plain HTTP: below /fn/NAME, and at their routes."""
        return self._client.status().gateway_url

    def deploy(
        self,
        name: str,
        path: str | Path | None = None,
        *,
        memory: str = "256Mi",
        timeout: str = "60s",
        env: Mapping[str, str] | None = None,
        network: str = DEFAULT_NETWORK,
        python: str = "",
        image: str = "",
        handler: str | None = None,
        protocol: str | None = None,
        command: str | None = None,
        container_port: int | None = None,
        concurrency: int = 1,
        routes: Sequence[str] = (),
        reserved_concurrency: int | None = None,
        min_containers: int = 0,
        keep_alive: str | None = None,
        every: str | None = None,
        cron: str | None = None,
    ) -> None:
        """Deploys as `testbed deploy` does, and returns once the function can be called."""
        package = build_package(
            name,
            None if path is None else Path(path),
            memory=Size.parse(memory),
            timeout=Duration.parse(timeout),
            network=network,
            variables=gather_variables({key: str(value) for key, value in (env or {}).items()}),
            image=image,
            python=str(python),
            protocol=protocol,
            handler=handler,
            command=command,
            container_port=container_port,
            concurrency=concurrency,
            reserved_concurrency=reserved_concurrency,
            routes=[routes] if isinstance(routes, str) else routes,
            min_containers=min_containers,
            keep_alive=None if keep_alive is None else Duration.parse(keep_alive),
            every=None if every is None else Duration.parse(every),
            cron=cron,
        )
        self._client.deploy(package)
        try:
            self._client.wait_for_launches()  # `min_containers` and stem cells start at once
        except WaitTimeoutError as error:
            _warn_of_slow_calls(error)

    def invoke(self, name: str, data: Mapping[str, Any] | None = None) -> Call:
        """Calls a function and waits for its result. Raises `CallError` if the call fails."""
        return _call_or_error(self._client.invoke(name, _encode(data)))

    def invoke_async(self, name: str, data: Mapping[str, Any] | None = None) -> str:
        """Makes a call without waiting for it, and returns the id that `result` takes."""
        return self._client.submit(name, _encode(data))

    def result(self, request_id: str, *, timeout: str | None = None) -> Call:
        """Waits for an async call. Raises `CallError` if it fails, and `TimeoutError` if late."""
        status = self._client.result(
            request_id, inf if timeout is None else Duration.parse(timeout)
        )
        if not status.has_ended:
            raise TimeoutError(f"{request_id} is still {status.state} after {timeout}")
        return _call_or_error(InvokeResult.of_async_call(status))

    def make_cold(self, name: str) -> None:
        """Removes the function's containers, so that its next call is a cold start."""
        try:
            self._client.make_cold(name)
        except WaitTimeoutError as error:
            _warn_of_slow_calls(error)

    def logs(self, name: str | None = None) -> list[str]:
        """The lines that one function has printed or, given no name, that all functions have."""
        return [line.text for line in self._client.logs(name).entries]

    def delete(self, name: str) -> None:
        self._client.delete(name)


def _encode(data: Mapping[str, Any] | None) -> bytes:
    return msgspec.json.encode(dict(data or {}))


def _call_or_error(reply: InvokeResult) -> Call:
    call = Call(
        id=reply.request_id,
        result=None if reply.failure else msgspec.json.decode(reply.result),
        start=reply.start,
        cold_reason=reply.cold_reason,
        queue_ms=reply.timings_ms["queue"],
        launch_ms=reply.timings_ms["launch"],
        init_ms=reply.timings_ms["init"],
        run_ms=reply.timings_ms["run"],
        latency_ms=reply.latency_ms,
    )
    if reply.failure:
        raise CallError(reply.failure.kind.value, reply.failure.message, call)
    return call


def _warn_of_slow_calls(error: WaitTimeoutError) -> None:
    """The function can be called all the same, so this is no reason to stop the program."""
    warnings.warn(f"{error}, which may slow the next call", RuntimeWarning, stacklevel=3)
