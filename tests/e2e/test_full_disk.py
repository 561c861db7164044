"""A full disk is reported, and damages nothing that was stored before."""

import errno
import subprocess

import pytest

from testbed.system.home import Home

DISK_BYTES = 16 * 2**20
ONE_CALL = """
cluster: {invokers: 1}
functions: [{name: f}]
load: [{function: f, pattern: periodic, every: 1s, duration: 1s}]
"""


@pytest.fixture
def disk(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("disk")
    subprocess.run(["mount", "-t", "tmpfs", f"-osize={DISK_BYTES}", "tmpfs", folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    with pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC):
        (disk / "filler").write_bytes(bytes(DISK_BYTES))


def read_files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("mode", [["--sim"], []], ids=["simulated", "live"])
def test_a_run_that_cannot_be_saved_says_so_and_harms_no_other(
    disk, cli, docker, workload_file, mode
):
    path = workload_file(ONE_CALL)
    cli("run", path, "--sim", "--out", disk / "first")
    first_files = read_files(disk / "first")
    fill(disk)
    result = cli("run", path, *mode, "--out", disk / "second", code=3)
    assert result.stderr.endswith("second: No space left on device\n")
    assert not (disk / "second/run.json").exists()
    assert read_files(disk / "first") == first_files


def test_a_full_disk_refuses_a_deploy_and_an_async_call_and_loses_nothing(disk, cli, docker):
    cli.home = Home(disk / "home")
    cli.environment["TESTBED_HOME"] = str(cli.home.path)
    cli.up("--invokers", 1)
    cli.deploy("f", "def main(params): return 'old'")
    fill(disk)
    (cli.folder / "new.py").write_text("def main(params): return 'new'")
    assert "No space left" in cli("deploy", "f", "new.py", code=3).stderr
    assert "disk is full" in cli("invoke", "f", "--async", code=3).stderr
    assert cli.post("f").json() == "old"

    cli("down")
    (disk / "filler").unlink()
    cli.up("--invokers", 1)
    assert cli.post("f").json() == "old"
