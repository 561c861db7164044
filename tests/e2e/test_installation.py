"""A default install, outside the checkout and without the extras."""

import subprocess
import sys
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement

from testbed.util.bundled import WORKLOADS
from tests.conftest import lacking

CHECKOUT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet"]
ONE_SECOND = "load=[{function: word-count, pattern: periodic, every: 200ms, duration: 1s}]"
SHORT_EXAMPLES = ["examples", "--set", ONE_SECOND, "--set", "expect={}"]
TWO_POLICIES = ["--policy", "ch-p2c", "--policy", "cas"]


def default_dependencies():
    """The installed distributions that `pip install testbed` would bring, and no others."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    pending = [Requirement(line) for line in project["dependencies"]]
    found = {}
    while pending:
        requirement = pending.pop()
        package = distribution(requirement.name)
        for extra in ("", *requirement.extras):
            if (package.name, extra) not in found:
                found[package.name, extra] = package
                pending += requirements_of(package, extra)
    return found.values()


def requirements_of(package, extra):
    requirements = map(Requirement, package.requires or [])
    return [
        requirement
        for requirement in requirements
        if requirement.marker is None or requirement.marker.evaluate({"extra": extra})
    ]


def link_into(site_packages, package):
    top_level_names = {file.parts[0] for file in package.files} - {"..", "__pycache__"}
    for name in top_level_names:
        link = site_packages / name
        if not link.exists():  # packages can share a namespace
            link.symlink_to(package.locate_file(name))


def install(cli, origin):
    """Installs testbed in a new environment, and points `cli` at it.

    The dependencies are linked from the tests' environment, so nothing is downloaded.
    """
    build_options = ["--no-deps", "--no-build-isolation", "--wheel-dir", cli.folder]
    subprocess.run([*PIP, "wheel", *build_options, origin], check=True)
    [wheel] = cli.folder.glob("*.whl")

    environment = cli.folder / "environment"
    venv.create(environment, symlinks=True)
    install_options = ["--no-deps", "--no-compile"]
    subprocess.run([*PIP, "--python", environment, "install", *install_options, wheel], check=True)
    [site_packages] = environment.glob("lib/*/site-packages")
    for package in default_dependencies():
        link_into(site_packages, package)
    cli.command = [environment / "bin/testbed"]
    cli.environment.pop("PYTHONPATH", None)
    assert str(site_packages) in cli("workloads").stdout


def test_a_copy_installed_from_git_runs_a_comparison(cli, docker):
    if not (CHECKOUT / ".git").exists():
        lacking("this is not a git checkout")
    install(cli, f"git+{CHECKOUT.as_uri()}")
    printed = cli("compare", *SHORT_EXAMPLES, *TWO_POLICIES, "--repeats", 1).stdout
    assert "examples on docker, one repeat" in printed
    assert "Cold starts" in printed


def test_a_copy_installed_from_a_folder_needs_none_of_the_extras(every_core, cli):
    install(cli, CHECKOUT)
    assert "adaptive" in cli("policies").stdout
    assert cli.json("place", WORKLOADS / "snapshots/zones.yaml")["chosen"] == "b-1"

    simulated = ["quick", "--sim", "--repeats", 2]
    comparison = cli.json("compare", *simulated, *TWO_POLICIES)
    assert comparison["policies"][1]["ratios"]["cold_starts"]["low"] is not None
    check = cli.json("check", *simulated, "--baseline", "cas", "--candidate", "cas")
    assert check["verdict"] == "pass"
    sweep = cli.json("sweep", *simulated, "--vary", "cluster.memory=1Gi,2Gi")
    assert len(sweep["points"]) == 2

    summary = cli.json("run", *SHORT_EXAMPLES, "--engine", "process", "--out", "out")
    assert summary["requests"]["ok"] == 5
    assert "It was a cold start" in cli("explain", "r1", "--run", "out").stdout
    report = cli("report", "out")
    assert "report.html" in report.stdout

    cli.up("--engine", "process", "--invokers", 1)
    cli("deploy", "hello", WORKLOADS / "functions/hello.py")
    assert "Hello world" in cli("invoke", "hello").stdout
    assert "hello" in cli("status").stdout
    assert cli.post("hello").is_success

    # What does need an extra says what to install.
    assert "pip install matplotlib" in report.stderr
    assert "pip install" in cli("run", "placement/flow", "--sim", code=2).stderr
