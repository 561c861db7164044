"""The fixtures that all tests share, and the rules for skipping a test."""

import os
import re
import signal
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from testbed.invoker.engines.docker_daemon import find_daemon
from testbed.util.errors import UnavailableError
from tests.support.driver import MAX_LAG, Driver
from tests.support.newer_packages import debian_mirror, fetch

# Data that the project may not ship is looked for beside the checkout.
SHARED = Path(__file__).parents[2] / "shared"


def pytest_configure(config):
    # A background job ignores SIGINT, and `nohup` SIGHUP. The commands that tests interrupt would
    # inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    settings.register_profile(
        "seeded",
        derandomize=config.getoption("hypothesis_seed") is None,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects by marker
def pytest_collection_modifyitems(items):
    for item in items:
        if "docker" in item.fixturenames:
            item.add_marker("docker")
        if re.search(r"\[.*\bflow\b", item.name):
            item.add_marker("flow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("flow") and find_spec("ortools") is None:
        lacking("OR-Tools is not installed")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a test may skip only for lack of the shared data, so with that data none may."""
    report = yield
    if report.skipped and os.environ.get("CI") and SHARED.is_dir():
        _, _, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"No test may skip in CI while {SHARED} exists. {reason}"
    return report


def lacking(reason):
    """Skips a test that needs something which this machine lacks. In CI, fails it instead."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session", autouse=True)
def _environment(tmp_path_factory):
    """For code that runs in pytest's own process. A `Driver` sets these for its commands."""
    os.environ["TESTBED_HOME"] = str(tmp_path_factory.mktemp("home"))
    os.environ["TESTBED_MAX_LAG"] = MAX_LAG
    # Starting worker processes takes longer than most tests' simulations do.
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"
    # numpy's threads spin when it is imported, which is a tenth of a short command's CPU time.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"


@pytest.fixture
def every_core(monkeypatch):
    """Simulations run in worker processes, as they do for users. Name this before `cli`."""
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT")


@pytest.fixture(scope="session")
def root():
    if os.geteuid() != 0:
        lacking("only root can mount a disk, start a daemon or become another user")


@pytest.fixture(scope="session")
def docker():
    """docker-py's low-level client. A test that needs Docker says so by using this fixture."""
    try:
        client, _ = find_daemon()
    except UnavailableError as error:
        lacking(str(error))
    return client


@pytest.fixture(scope="session")
def newer_packages(root, docker):
    """The folder in which a current Docker and Podman are unpacked."""
    mirror = debian_mirror()
    if mirror is None:
        lacking("a current Docker and Podman are fetched with Debian's apt")
    return fetch(mirror)


@pytest.fixture(scope="session")
def azure_traces():
    """The folder of excerpts from Microsoft's Azure Functions traces."""
    folder = Path(os.environ.get("AZURE_TRACES", SHARED / "traces"))
    if not folder.is_dir():
        pytest.skip(f"the Azure traces are not in {folder}; AZURE_TRACES names their folder")
    return folder


@pytest.fixture
def cli(tmp_path):
    """The `testbed` command, with a home of its own."""
    driver = Driver(tmp_path)
    yield driver
    driver.take_down()


@pytest.fixture(scope="module")
def module_cli(docker, tmp_path_factory):
    """Like `cli`, for a testbed that all the tests of a module share."""
    driver = Driver(tmp_path_factory.mktemp("module"))
    yield driver
    driver.take_down()


@pytest.fixture
def workload_file(tmp_path):
    """Writes `w.yaml` and returns its path. A keyword such as `f_py` writes `f.py` beside it."""

    def write(text, **other_files):
        for keyword, content in {"w_yaml": text, **other_files}.items():
            path = tmp_path / keyword.replace("_", ".")
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(tmp_path / "w.yaml")

    return write
