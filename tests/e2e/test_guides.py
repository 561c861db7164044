"""Each guide, followed from top to bottom: its files are saved and its commands run."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from testbed.bundled import WORKLOADS
from tests.conftest import lacking

pytestmark = pytest.mark.open_loop

GUIDES = Path(__file__).parents[2] / "docs" / "guides"
FILE = re.compile(r"`([\w./]+)`:\n\n```(?:python|yaml|json)\n(.*?)```", re.DOTALL)
COMMANDS = re.compile(r"```sh\n(.*?)```", re.DOTALL)
SHOWN = {
    "developer": ['{"slope":2.0', "The cold start cost", '{"visits":1}', "Hello node"],
    "load-tester": ["closed-loop", "The highest load.0.rate", "The lowest cluster.memory"],
    "ci": ["2 passed", "PASS"],
}


@pytest.mark.parametrize("guide", sorted(path.stem for path in GUIDES.glob("*.md")))
def test_a_guides_commands_work(cli, docker, guide):
    text = (GUIDES / f"{guide}.md").read_text()
    if "redis-server" in text and not all(map(shutil.which, ["redis-server", "node"])):
        lacking("redis-server and node are not both installed")
    shutil.copytree(WORKLOADS, cli.folder / "workloads")
    for name, content in FILE.findall(text):
        (cli.folder / name).write_text(content)
    path = f"{Path(sys.executable).parent}:{cli.environment['PATH']}"
    with (cli.folder / "output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-exc", "".join(COMMANDS.findall(text))],
            cwd=cli.folder,
            env=cli.environment | {"PATH": path},
            stdout=output,
            stderr=output,
            process_group=0,
        )
    try:
        code = shell.wait()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)  # what it left in the background
    shown = (cli.folder / "output").read_text()
    assert code == 0 and all(it in shown for it in SHOWN[guide]), shown
