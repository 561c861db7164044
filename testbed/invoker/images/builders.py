"""Sends a Dockerfile and its files to one of the daemon's two builders."""

import json
from collections.abc import Iterable
from typing import IO, Any

from docker import APIClient

OUTPUT_LINES_SHOWN = 5  # of a build that failed


def build_classic(api: APIClient, context: IO[bytes], tag: str, base: str) -> None:
    """Every daemon has this builder, and its errors come with the step's output."""
    progress = api.build(
        fileobj=context,
        custom_context=True,
        tag=tag,
        buildargs={"BASE": base},
        network_mode="none",
        rm=True,  # Podman takes `forcerm` to be only for a build that fails.
        forcerm=True,
        decode=True,
    )
    check_progress(progress)


def build_with_buildkit(
    api: APIClient, context: IO[bytes], tag: str, base: str, platform: str
) -> None:
    """docker-py cannot ask for BuildKit, which needs no session for images that the daemon has."""
    options = {
        "version": "2",
        "t": tag,
        "buildargs": json.dumps({"BASE": base}),
        "networkmode": "none",
        "platform": platform,
    }
    url = f"{api.base_url}/v{api.api_version}/build"
    reply = api.post(url, params=options, data=context, headers={"Content-Type": "application/tar"})
    if not reply.ok:
        raise OSError(reply.text.strip())
    check_progress(json.loads(line) for line in reply.text.splitlines())


def check_progress(progress: Iterable[dict[str, Any]]) -> None:
    """Read a streamed reply to its end. The daemon reports a failure inside it, after a 200."""
    output = ""
    for step in progress:
        if "errorDetail" in step:
            last_lines = output.strip().splitlines()[-OUTPUT_LINES_SHOWN:]
            raise OSError("\n".join([step["errorDetail"]["message"].strip(), *last_lines]))
        output += step.get("stream", "")
