"""Runs the end-to-end tests on a private engine: `python -m tests.support.run_on_engine podman`.

Any more arguments go to pytest, in place of the usual files. The tests run in the engine's network
namespace, so that they share its loopback. No package index is in reach there.
"""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.engines import CurrentDocker, Podman
from tests.support.newer_packages import FOLDER, debian_mirror, fetch

ENGINES = {"docker": CurrentDocker, "podman": Podman}
ROOT = Path(__file__).parents[2]
WHEELS = FOLDER.parent / "wheels"
# These start daemons of their own, or need a package index.
LEFT_OUT = ["compose", "installation", "newer_engines", "remote_engines", "swarm"]
USUAL_ARGUMENTS = [
    "tests/e2e",
    *(f"--ignore=tests/e2e/test_{name}.py" for name in LEFT_OUT),
    "--deselect=tests/e2e/test_engine_faults.py::test_after_the_daemon_restarts",
    *("--numprocesses=3", "--dist=loadfile", "--no-loadscope-reorder"),
]


def download_wheels():
    """Gets the packages that the tests' functions ask for."""
    files = [*ROOT.glob("tests/e2e/*/requirements.txt")]
    files += ROOT.glob("workloads/functions/*/requirements.txt")
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", WHEELS]
    command += ["boto3", "debugpy", *(f"--requirement={path}" for path in files)]
    subprocess.run(command, check=True)


def main(name, *arguments):
    mirror = debian_mirror()
    if mirror is None or os.geteuid() != 0:
        return "only root on Debian can fetch and start the other engines"
    packages = fetch(mirror)
    download_wheels()
    with ENGINES[name](packages) as daemon:
        print(f"Testing on {name} {daemon.api.version()['Version']}", flush=True)
        variables = {
            "DOCKER_HOST": daemon.endpoint,
            "TESTS_HAVE_OWN_NETWORK": "1",
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(WHEELS),
        }
        pytest = [sys.executable, "-m", "pytest", *(arguments or USUAL_ARGUMENTS)]
        return subprocess.call([*daemon.enter, *pytest], cwd=ROOT, env=os.environ | variables)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
