"""Installs a function's requirements in a virtual environment of the Python that will import them.

pip's --platform is not enough: pip would evaluate markers such as `python_version` for the Python
that it runs on.
"""

import ast
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, Any

import psutil

from testbed.functions.recipe import REQUIREMENTS_FILE
from testbed.functions.runtimes import PYTHON
from testbed.invoker.dockerd.traits import HOST_NAME, Traits
from testbed.invoker.images.archive import ENTRY_MODE, archive_of
from testbed.util.bundled import RUNTIMES
from testbed.util.errors import BadInputError

if TYPE_CHECKING:  # The process engine does without docker-py.
    from docker import APIClient

MAKE_VENV = RUNTIMES / PYTHON / "make_venv.py"
PROJECT_FOLDER = "project"  # where that script looks for the requirements, in the environment
PIP_ENVIRONMENT = {
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_REQUIRE_VIRTUALENV": "0",
    "PIP_ROOT_USER_ACTION": "ignore",
}
TIMEOUT_S = 1800
ERROR_LINES_SHOWN = 30

# Of the user's own settings, only these can apply inside a container.
FORWARDED_OPTIONS = ("index-url", "extra-index-url", "trusted-host", "no-index", "proxy", "cert")
FORWARDED_VARIABLES = ("http_proxy", "https_proxy", "no_proxy")
CONFIG_SECTIONS = ("global", "install", ":env:")  # Each overrides the one before.
LOOPBACK_HOST = re.compile(r"(?:(?<=://)|(?<=@))(?:localhost|127(?:\.\d+){3}|\[::1\])(?![\w.-])")

# Paths inside the container that runs pip
SCRIPT_FILE = PurePosixPath("/tmp/make_venv.py")
CERTIFICATES_FILE = PurePosixPath("/tmp/certificates")


def install_on_host(python: str, requirements: Mapping[str, bytes], venv: Path) -> None:
    """Make a virtual environment of `python` in the new folder `venv`."""
    for name, content in requirements.items():
        path = venv / PROJECT_FOLDER / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(ENTRY_MODE)  # A project's build may run its own scripts.
    with subprocess.Popen(
        [python, "-I", MAKE_VENV, venv],
        env=_without_secrets(os.environ) | PIP_ENVIRONMENT,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as installer:
        try:
            output, _ = installer.communicate(timeout=TIMEOUT_S)
        except subprocess.TimeoutExpired:
            _kill_with_children(installer.pid)
            raise BadInputError(f"pip was stopped after {TIMEOUT_S} s") from None
    if installer.returncode != 0:
        raise _install_error(requirements, output)


def _without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """A package's build runs its own code, which must not be handed the testbed's token."""
    return {name: value for name, value in environment.items() if not name.startswith("TESTBED_")}


def install_in_container(
    api: "APIClient",
    traits: Traits,
    base: str,
    requirements: Mapping[str, bytes],
    venv: PurePosixPath,
    labels: dict[str, str],
    output: IO[bytes],
) -> None:
    """Make the virtual environment `venv` in a container of `base`, and write its tar to `output`.

    Only that folder leaves the container, so no password in the user's settings reaches an image.
    """
    from docker.types import LogConfig

    files: dict[PurePosixPath, Path | bytes] = {SCRIPT_FILE: MAKE_VENV}
    for name, content in requirements.items():
        files[venv / PROJECT_FOLDER / name] = content
    environment = PIP_ENVIRONMENT | _forwarded_environment()
    if traits.is_desktop:
        environment = redirect_loopback(environment)
    # pip must reach whichever index the host reaches, but some daemons have no such network.
    network = "bridge" if traits.is_desktop or traits.remaps_users else "host"
    certificates = environment.get("PIP_CERT")
    if certificates:
        files[CERTIFICATES_FILE] = Path(certificates).expanduser()
        environment["PIP_CERT"] = str(CERTIFICATES_FILE)
    container: str = api.create_container(
        base,
        entrypoint=["python3", "-I", str(SCRIPT_FILE), str(venv), "--with-base-packages"],
        environment=environment,
        user="0",
        labels=labels,
        host_config=api.create_host_config(
            network_mode=network,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            log_config=LogConfig(type="json-file"),
        ),
    )["Id"]
    try:
        with archive_of(files) as archive:
            api.put_archive(container, "/", archive)
        api.start(container)
        exit_code = api.wait(container, timeout=TIMEOUT_S)["StatusCode"]
        if exit_code != 0:
            hints = [] if traits.shares_loopback else _loopback_hints(environment)
            raise _install_error(requirements, api.logs(container), *hints)
        chunks: Any = api.get_archive(container, str(venv))[0]
        output.writelines(chunks)
    finally:
        api.remove_container(container, force=True, v=True)


def _kill_with_children(pid: int) -> None:
    parent = psutil.Process(pid)
    for process in [parent, *parent.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _forwarded_environment() -> dict[str, str]:
    """Return the user's proxies and pip options, as environment variables."""
    environment = {
        name: value for name, value in os.environ.items() if name.lower() in FORWARDED_VARIABLES
    }
    config = _read_pip_config()
    for section in CONFIG_SECTIONS:
        for option in FORWARDED_OPTIONS:
            quoted_value = config.get(f"{section}.{option}")
            if quoted_value is not None:
                variable = "PIP_" + option.upper().replace("-", "_")
                environment[variable] = ast.literal_eval(quoted_value)
    return environment


def redirect_loopback(environment: Mapping[str, str]) -> dict[str, str]:
    """Make an index or a proxy on the user's loopback reachable from the engine's VM."""
    redirected = {name: LOOPBACK_HOST.sub(HOST_NAME, value) for name, value in environment.items()}
    if any(re.search(rf"http://(\S*@)?{HOST_NAME}", value) for value in redirected.values()):
        # pip allows plain HTTP on loopback, but elsewhere only for a host that it is told to trust.
        trusted = redirected.get("PIP_TRUSTED_HOST", "").split()
        redirected["PIP_TRUSTED_HOST"] = " ".join([*trusted, HOST_NAME])
    return redirected


def _loopback_hints(environment: Mapping[str, str]) -> list[str]:
    return [
        f"{name} is on this machine's loopback, which this engine's containers cannot reach; "
        "give it the machine's network address."
        for name, value in environment.items()
        if LOOPBACK_HOST.search(value)
    ]


def _read_pip_config() -> dict[str, str]:
    """Parse `pip config list`, whose lines look like global.index-url='https://example.com'."""
    command = [sys.executable, "-I", "-m", "pip", "config", "list"]
    listing = subprocess.run(command, capture_output=True, text=True).stdout
    config = {}
    for line in listing.splitlines():
        key, _, quoted_value = line.partition("=")
        config[key] = quoted_value
    return config


def _install_error(
    requirements: Mapping[str, bytes], pip_output: bytes, *hints: str
) -> BadInputError:
    lines = pip_output.decode(errors="replace").strip().splitlines()
    heading = f"pip could not install {REQUIREMENTS_FILE}:"
    message = [heading, *lines[-ERROR_LINES_SHOWN:], *hints]
    if b"../" in requirements.get(REQUIREMENTS_FILE, b""):
        message.append("pip sees only what is in the function's folder: copy the rest into it.")
    return BadInputError("\n".join(message))
