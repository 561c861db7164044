"""Installed outside the checkout. The dependencies are borrowed, so nothing is downloaded."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.conftest import lacking

pytestmark = pytest.mark.open_loop

CHECKOUT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_a_comparison(cli, docker, tmp_path, source):
    if source == "git" and not (CHECKOUT / ".git").exists():
        lacking("this is not a git checkout")
    origin = f"git+{CHECKOUT.as_uri()}" if source == "git" else CHECKOUT
    build = [*PIP, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, origin]
    subprocess.run(build, check=True)
    venv.create(environment := tmp_path / "environment", symlinks=True)
    install = [*PIP, "--python", environment, "install", "--no-deps", *tmp_path.glob("*.whl")]
    subprocess.run(install, check=True)
    [site_packages] = environment.glob("lib/*/site-packages")
    (site_packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    cli.command = [environment / "bin" / "testbed"]
    assert str(site_packages) in cli("workloads").stdout
    short = "load=[{function: word-count, pattern: periodic, every: 200ms, duration: 1s}]"
    policies = ["--policy", "ch-p2c", "--policy", "cas", "--repeats", 1]
    result = cli("compare", "examples", *policies, "--set", short, "--set", "expect={}")
    assert "examples on docker, one repeat" in result.stdout and "Cold starts" in result.stdout
