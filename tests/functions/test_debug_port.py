"""What a debug port changes in a package, and where it is refused."""

import pytest

from testbed.cli.deploy_flags import check_debug_flags
from testbed.functions.package import Package
from testbed.functions.protocols import CallProtocol
from testbed.functions.validation import check_package
from testbed.invoker.environment import variables_for
from testbed.scheduling.core.specs import Requirements
from testbed.util.errors import BadInputError


def debugged(requirements=b"", **settings):
    files = {"main.py": b"def main(params): pass", "requirements.txt": requirements}
    defaults = {"debug_port": 5678, "min_containers": 1, "needs": Requirements(max_containers=1)}
    return Package("f", files, **defaults | settings)


@pytest.mark.parametrize(
    ("listed", "installed"),
    [(b"", b"debugpy"), (b"numpy", b"numpy\ndebugpy"), (b"debugpy==1.8", b"debugpy==1.8")],
)
def test_debugpy_is_installed_unless_it_is_listed(listed, installed):
    assert debugged(listed).recipe.requirements == {"requirements.txt": installed}


def test_on_the_hosts_network_the_debugger_itself_listens_on_loopback():
    variables = variables_for(debugged(network="host"), "c1", is_isolated=True)
    assert variables["TESTBED_DEBUG_ADDRESS"] == "127.0.0.1:5678"


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"debug_port": 0}, "from 1 to 65535"),
        ({"network": "none"}, "use bridge or host"),
        ({"protocol": CallProtocol.HTTP, "command": "serve"}, "a program of its own"),
        ({"min_containers": 0}, "max_containers are 1"),
        ({"requirements": b"--no-index\n./own.whl"}, "list debugpy"),
    ],
)
def test_a_debugger_that_could_not_work_is_refused(settings, problem):
    with pytest.raises(BadInputError, match=problem):
        check_package(debugged(**settings))


def test_a_timeout_is_refused_and_not_overridden():
    with pytest.raises(BadInputError, match="leave out --timeout"):
        check_debug_flags("5s", None, None, None)
