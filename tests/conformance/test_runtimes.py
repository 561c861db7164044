"""What every runtime must do. Each language has a test function in a folder beside this file."""

import json
import shutil
from pathlib import Path

import pytest

from testbed.functions.code import read_code
from testbed.functions.package import Package
from testbed.functions.protocols import CallProtocol
from testbed.functions.runtimes import runtimes
from tests.conftest import lacking
from tests.support.driver import alive, error_of, eventually

MIB = 2**20


class SampleFunction:
    """Holds one language's test function, which is deployed under the language's name."""

    def __init__(self, driver, language):
        program = runtimes()[language].program
        if shutil.which(program) is None:
            lacking(f"{program} is not installed")
        self.driver = driver
        self.name = language
        self.files = read_code(Path(__file__).parent / language).files

    def deploy(self, extra_files=None, **settings):
        settings = {"memory": 96 * MIB, "network": "none"} | settings
        files = self.files | (extra_files or {})
        self.driver.client.deploy(Package(self.name, files, **settings))

    def call(self, action, argument=None):
        body = json.dumps({"action": action, "argument": argument}, ensure_ascii=False).encode()
        return self.driver.post(self.name, content=body)

    def logs(self):
        return "\n".join(line.text for line in self.driver.client.logs(self.name).entries)


@pytest.fixture(scope="module")
def driver(module_cli):
    module_cli.up("--invokers", 1, "--policy", "cas")
    return module_cli


@pytest.fixture(params=runtimes())
def function(driver, request):
    function = SampleFunction(driver, request.param)
    function.deploy()
    yield function
    driver.client.delete(function.name)


def test_values_come_back_exactly_from_one_warm_container(function):
    just_under_the_limit = "é" * (MIB // 2 - 20)
    values = [None, True, -1.5, "é\u2028\U0001f600\0", [1, {"a": []}], just_under_the_limit]
    assert [function.call("echo", value).json() for value in values] == values
    assert function.call("count").json() == len(values) + 1
    assert function.call("read input").json() == "", "the protocol is out of the function's reach"
    timing = function.call("sleep", 0.05).headers["Server-Timing"]
    run_ms = float(timing.rpartition("run;dur=")[2])
    assert run_ms >= 45


def test_files_and_variables_are_there_when_the_function_loads(function, docker):
    setting = "a secret=é\nof two lines"
    function.deploy({"data/é.txt": b"x" * 300_000}, env={"SETTING": setting})
    assert function.call("read file", "data/é.txt").json() == "x" * 300_000
    assert function.call("setting").json() == setting
    container = function.driver.containers(function.name)[0]
    details = docker.inspect_container(container.id)
    assert "a secret" not in json.dumps(details)
    assert "${SETTING}" in function.call("raise", "refused: of two lines").text


@pytest.mark.parametrize(
    ("action", "argument", "error", "message", "next_start"),
    [
        ("raise", "no", (502, "function_error"), "Error: no", "warm"),
        ("unencodable", None, (502, "function_error"), "TypeError", "warm"),
        ("repeat", MIB, (502, "result_too_large"), "over 1 MiB", "warm"),
        ("sleep", 60, (504, "timeout"), "timeout of 2s", "cold"),
        ("write file", "/usr/x", (502, "function_error"), "can write only in /tmp", "warm"),
        ("connect", "192.0.2.1", (502, "function_error"), "has no network", "warm"),
        ("outgrow in a child", 256 * MIB, (502, "function_error"), "share 96Mi", "warm"),
        ("start processes", 300, (502, "function_error"), "can have 256 processes", "warm"),
        ("abort", None, (502, "crashed"), "signal 6: Aborted", "cold"),
        ("exit", 7, (502, "crashed"), "status 7", "cold"),
        ("allocate", 256 * MIB, (502, "out_of_memory"), "limit is 96Mi", "cold"),
    ],
)
def test_a_failure_has_its_kind_and_the_next_call_works(
    function, action, argument, error, message, next_start
):
    memory = 512 * MIB if action == "start processes" else 96 * MIB
    function.deploy(memory=memory, timeout_s=2 if action == "sleep" else 60)
    response = function.call(action, argument)
    assert error_of(response) == error
    assert message in response.text
    response = function.call("echo", "fine")
    assert response.json() == "fine"
    assert response.headers["Testbed-Start"] == next_start


def test_the_error_of_a_killed_child_names_the_signal(function):
    """The traceback names it too, but may reach the invoker after the reply."""
    function.deploy(memory=96 * MIB)
    assert "SIGKILL" in function.call("outgrow in a child", 256 * MIB).text


def test_garbage_is_collected_before_the_memory_limit_is_reached(function):
    function.deploy(memory=128 * MIB)
    assert [function.call("make garbage", 200_000).json() for _ in range(15)] == [200_000] * 15


def test_a_failure_to_load_is_named_and_its_trace_is_logged(function):
    function.deploy(env={"REFUSE_TO_LOAD": "1"})
    response = function.call("echo")
    assert error_of(response) == (502, "init_failed")
    assert "not today" in response.text
    eventually(lambda: "function/main." in function.logs())


def test_whatever_is_printed_is_only_a_log_line(function):
    like_a_result_frame = "O\0\0\0\x0c" + "\0" * 8 + "1234"
    assert function.call("print", like_a_result_frame).json() is None
    eventually(lambda: function.logs().count("1234") == 3)
    assert function.call("print", "x" * 900_000).json() is None
    eventually(lambda: "output was dropped" in function.logs())


@pytest.mark.parametrize("protocol", [CallProtocol.LAMBDA, CallProtocol.OPENWHISK])
def test_the_image_holds_what_another_protocol_and_concurrency_need(function, protocol):
    adapters = {
        "python": {"app.py": b"def run(event, context=None): return [event['argument']]"},
        "node": {"app.js": b"exports.run = async (event) => [event.argument]"},
    }
    function.deploy(adapters[function.name], protocol=protocol, handler="app.run", concurrency=2)
    assert function.call("echo", "é").json() == ["é"]


@pytest.mark.parametrize("language", runtimes())
def test_a_stem_cell_grows_to_the_functions_memory(cli, docker, language):
    cli.up("--invokers", 1, "--stem-cells", 1, "--policy", "cas")
    function = SampleFunction(cli, language)
    function.deploy(memory=900 * MIB, env={"SETTING": "late"})
    cli.client.wait_for_launches()
    response = function.call("allocate", 400 * MIB)
    assert response.json() == 400 * MIB
    assert response.headers["Testbed-Start"] == "prewarmed"
    assert function.call("setting").json() == "late"

    function.deploy(memory=128 * MIB)
    cli.client.wait_for_launches()
    responses = [function.call("make garbage", 200_000) for _ in range(15)]
    assert responses[0].headers["Testbed-Start"] == "prewarmed"
    assert [response.json() for response in responses] == [200_000] * 15


@pytest.mark.parametrize("language", runtimes())
def test_a_runtime_as_a_plain_process_serves_and_ends_with_its_invoker(cli, language):
    cli.up("--invokers", 1, "--engine", "process", "--policy", "cas")
    function = SampleFunction(cli, language)
    function.deploy()
    assert function.call("print", "heard").json() is None
    eventually(lambda: function.logs().count("heard") == 3)
    invoker = cli.processes()[1]
    [runtime] = invoker.children()
    invoker.kill()
    eventually(lambda: not alive([runtime]))
