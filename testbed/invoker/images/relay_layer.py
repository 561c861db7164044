"""The layer that puts the relay in an image, with an interpreter of its own.

The interpreter is copied out of the default base image, so it suits the engine on any machine.
"""

import json
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from testbed.functions.runtimes import PYTHON, runtimes
from testbed.invoker.code_frames import join_words
from testbed.util.bundled import RUNTIMES

RELAY_SOURCE = RUNTIMES / "relay/relay.py"
FOLDER = "/opt/testbed/relay"
INTERPRETER_ARGUMENTS = ["-I", "-S", "-B", "-X", "utf8"]
_INTERPRETER = [f"{FOLDER}/loader", "--library-path", f"{FOLDER}/lib", f"{FOLDER}/bin/python3"]
RELAY_COMMAND = [*_INTERPRETER, *INTERPRETER_ARGUMENTS, f"{FOLDER}/runtime.pyc", "/tmp/function"]
LAUNCHER_COMMAND = [*_INTERPRETER, *INTERPRETER_ARGUMENTS, f"{FOLDER}/launcher.pyc"]

BUNDLE_DOCKERFILE = f"""\
ARG BASE
FROM $BASE
USER 0
COPY bundle.py launcher.py runtime.py /source/
RUN ["python3", "-I", "-S", "-B", "/source/bundle.py", "{FOLDER}"]
"""
# Docker would run a health check in the container every few seconds, to no purpose.
LAYER_DOCKERFILE = """\
ARG BASE
FROM {bundle} AS bundle
FROM $BASE
COPY --from=bundle {folder} {folder}
COPY ENTRYPOINT CMD {folder}/
HEALTHCHECK NONE
ENTRYPOINT {command}
"""
UNPRIVILEGED_USER = "ENV HOME=/tmp\nUSER 65534:65534\n"

BuildContext = dict[PurePosixPath, bytes]


def bundle_context() -> BuildContext:
    """Return the files that build the relay's folder, on a base that has Python."""
    python = runtimes()[PYTHON]
    return _context(
        {
            "Dockerfile": BUNDLE_DOCKERFILE.encode(),
            "bundle.py": RELAY_SOURCE.with_name("bundle.py").read_bytes(),
            "launcher.py": (python.folder / python.launcher).read_bytes(),
            "runtime.py": RELAY_SOURCE.read_bytes(),
        }
    )


def layer_context(bundle: str, base_config: Mapping[str, Any], keeps_user: bool) -> BuildContext:
    """Return the files that add the relay to a base. They save the command that it replaces."""
    command = json.dumps(RELAY_COMMAND)
    dockerfile = LAYER_DOCKERFILE.format(bundle=bundle, folder=FOLDER, command=command)
    if not keeps_user:
        dockerfile += UNPRIVILEGED_USER
    return _context(
        {
            "Dockerfile": dockerfile.encode(),
            "ENTRYPOINT": join_words(base_config.get("Entrypoint") or []),
            "CMD": join_words(base_config.get("Cmd") or []),
        }
    )


def _context(files: Mapping[str, bytes]) -> BuildContext:
    return {PurePosixPath("/", name): content for name, content in files.items()}
