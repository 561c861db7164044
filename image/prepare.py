"""The Dockerfile's steps that need more than one command, since its base may have no shell."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

# The scheduler and the invoker send no load, and these would bring gevent, Flask and ZeroMQ.
LOCUST_PACKAGES = {"locust", "geventhttpclient"}
NOBODY = 65534
PYPROJECT = Path(__file__).with_name("pyproject.toml")  # The Dockerfile copies it here.


def make_folders() -> None:
    home = Path(os.environ["TESTBED_HOME"])
    home.mkdir()
    os.chown(home, NOBODY, NOBODY)

    temporary = Path("/tmp")
    temporary.mkdir(exist_ok=True)
    temporary.chmod(0o1777)


def read_dependencies() -> list[str]:
    project = tomllib.loads(PYPROJECT.read_text())["project"]
    return list(project["dependencies"])


def is_for_locust(requirement: str) -> bool:
    name = re.split(r"[^\w.-]", requirement)[0]
    return name in LOCUST_PACKAGES


def install(requirements: list[str]) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", os.environ["PYTHONPATH"]]
    subprocess.run([*pip, *requirements], check=True)


def main(step: str) -> None:
    dependencies = read_dependencies()
    if step == "services":
        make_folders()
        install([requirement for requirement in dependencies if not is_for_locust(requirement)])
    elif step == "locust" and os.environ["WITH_LOCUST"] == "true":
        install([requirement for requirement in dependencies if is_for_locust(requirement)])


if __name__ == "__main__":
    main(sys.argv[1])
