"""What the open loop and the closed one share, in Locust's process."""

import os
from typing import Any

import msgspec
from gevent.select import select

from testbed.api import REQUEST_ID_HEADER, ErrorReply
from testbed.load.exchange import NO_REPLY


def id_and_outcome_of(response: Any) -> tuple[str | None, str]:
    request = (response.headers or {}).get(REQUEST_ID_HEADER)
    if response.status_code == 200:
        return request, "ok"
    try:
        return request, msgspec.json.decode(response.content or b"", type=ErrorReply).error.kind
    except msgspec.DecodeError:
        return request, NO_REPLY


def exit_with_parent() -> None:
    select([0], [], [])  # the parent never writes, so readable means closed
    os._exit(1)
