"""Each guide in docs/guides, followed from top to bottom: its files are saved, its commands run."""

import csv
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from testbed.util.bundled import WORKLOADS
from tests.conftest import lacking

GUIDES = Path(__file__).parents[2] / "docs" / "guides"
# A file is a code block that follows its name and a colon.
FILE_BLOCK = re.compile(r"`([\w./]+)`:\n\n```(?:python|yaml|json)\n(.*?)```", re.DOTALL)
SHELL_BLOCK = re.compile(r"```sh\n(.*?)```", re.DOTALL)
EXPECTED_OUTPUT = {
    "developer": [
        '"total": 5',
        '{"item":7}',
        '{"slope":2.0',
        "Why cold",
        "The cold start cost",
        '{"visits":1}',
        "Hello node",
    ],
    "load-tester": [
        "The cheapest functions.front.min_containers",
        "closed-loop",
        "The highest load.0.rate",
        "The lowest cluster.memory",
    ],
    "ci": ["2 passed", "FAIL: resize's initialisation rose", "PASS", "cold_starts changed by +"],
    "researcher": ["simulated", "hosts", "cluster.launch", "at equal idle memory"],
}


def write_azure_day(folder):
    """Stands in for the download: three timers, each with a call every 5 minutes for 5 hours."""
    minutes = range(1, 301)
    percentiles = [f"percentile_Average_{rank}" for rank in (0, 1, 25, 50, 75, 99, 100)]
    tables = {
        "invocations.csv": {"Trigger": "timer"}
        | {minute: int(minute % 5 == 0) for minute in minutes},
        "durations.csv": dict.fromkeys(percentiles, 100),
    }
    folder.mkdir()
    for name, columns in tables.items():
        with (folder / name).open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["HashOwner", "HashApp", "HashFunction", *columns])
            for function in "fgh":
                writer.writerow(["owner", "app", function, *columns.values()])


def run_script(cli, script):
    """Returns the script's exit code and output. What it leaves in the background is killed."""
    search_path = f"{Path(sys.executable).parent}:{cli.environment['PATH']}"
    output_path = cli.folder / "output"
    with output_path.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-exc", script],
            cwd=cli.folder,
            env=cli.environment | {"PATH": search_path},
            stdout=output,
            stderr=output,
            process_group=0,
        )
    try:
        code = shell.wait()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return code, output_path.read_text()


@pytest.mark.parametrize("guide", sorted(path.stem for path in GUIDES.glob("*.md")))
def test_a_guides_commands_work(every_core, cli, docker, guide):
    text = (GUIDES / f"{guide}.md").read_text()
    if "redis-server" in text:
        for program in ("redis-server", "node"):
            if not shutil.which(program):
                lacking(f"{program} is not installed")
    shutil.copytree(WORKLOADS, cli.folder / "workloads")
    write_azure_day(cli.folder / "azure2019")
    for name, content in FILE_BLOCK.findall(text):
        (cli.folder / name).write_text(content)

    code, output = run_script(cli, "".join(SHELL_BLOCK.findall(text)))
    assert code == 0, output
    for phrase in EXPECTED_OUTPUT[guide]:
        assert phrase in output
