"""Calls that are large, and calls that share a runtime."""

import sys

import pytest

from testbed.api.link.calls import MAX_BODY_BYTES, RequestHead
from testbed.invoker.runtime_protocol import MAX_CALL_THREADS
from testbed.scheduling.core.outcomes import ErrorKind, Failure
from testbed.util.constants import MIB

ECHOES = {
    "app.py": "def echo(event): return event",
    "app.js": "exports.echo = (event) => event",
}
# In each of these, a call "wait" ends only after a call "open" has run.
THREADED = """
import sys, threading
gate = threading.Event()
def main(action):
    if action == "wait": gate.wait()
    if action == "open": gate.set()
    if action == "raise": raise KeyboardInterrupt("no")
    if action == "exit": sys.exit(3)
    return action
"""
ASYNC = """
import asyncio, sys
gate = asyncio.Event()
async def main(action):
    if action == "wait": await gate.wait()
    if action == "open": gate.set()
    if action == "raise": raise KeyboardInterrupt("no")
    if action == "exit": sys.exit(3)
    return action
"""
DECORATED = ASYNC + "main = (lambda inner: lambda action: inner(action))(main)"
NODE = """
let open;
const gate = new Promise((resolve) => (open = resolve));
exports.main = async (action) => {
  if (action === "wait") await gate;
  if (action === "open") open();
  if (action === "raise") throw Error("no");
  return action;
};
"""
PYTHON_GATES = {"threads": THREADED, "async": ASYNC, "decorated": DECORATED}
GATES = {name: {"main.py": code} for name, code in PYTHON_GATES.items()}
GATES["node"] = {"main.js": NODE}


@pytest.mark.parametrize("path", ECHOES)
def test_each_call_has_its_own_limit_on_its_result(start, path):
    runtime = start({path: ECHOES[path]}, handler="app.echo")
    fits = "x" * (MAX_BODY_BYTES - 2)
    assert runtime.call(fits, max_result_bytes=MAX_BODY_BYTES).json() == fits
    for event, limit, message in [
        (fits + "x", MAX_BODY_BYTES, "the result has 6,291,457 bytes, over 6 MiB"),
        ("x" * 9 * MIB, MIB, "the result has 9,437,186 bytes, over 1 MiB"),
    ]:
        answer = runtime.call(event, max_result_bytes=limit)
        assert answer == (b"", Failure(ErrorKind.RESULT_TOO_LARGE, message))

    escaped_body = "\0" * MIB
    request = RequestHead("GET", "/", [], "127.0.0.1")
    assert runtime.call(escaped_body, http=request).json() == escaped_body


@pytest.mark.parametrize("kind", GATES)
def test_calls_run_at_once_and_one_failure_leaves_the_others_running(start, kind):
    runtime = start(GATES[kind], concurrency=3)
    runtime.begin("first", "wait")
    runtime.begin("second", "wait")
    assert runtime.call("raise").failure.message.endswith(": no")
    assert list(runtime.answers) == ["r0"]
    assert runtime.call("open").json() == "open"
    assert [runtime.answer_to(request).json() for request in ("first", "second")] == ["wait"] * 2


@pytest.mark.parametrize("kind", PYTHON_GATES)
def test_sys_exit_in_one_call_ends_the_runtime(start, kind):
    runtime = start(GATES[kind], concurrency=2)
    runtime.begin("neighbour", "wait")
    assert runtime.call("exit") is None
    message = "the function called sys.exit, with status 3"
    assert runtime.failure == Failure(ErrorKind.CRASHED, message)
    assert runtime.process.wait() == 3


def test_an_async_function_runs_more_calls_than_it_could_have_threads(start):
    runtime = start(GATES["async"], concurrency=1000)
    for number in range(999):
        runtime.begin(f"waiter {number}", "wait")
    assert runtime.call("open").json() == "open"
    assert all(runtime.answer_to(f"waiter {number}").json() == "wait" for number in range(999))


def test_calls_beyond_the_limit_on_threads_wait_for_one(start):
    source = f"""
import threading
barrier = threading.Barrier({MAX_CALL_THREADS})
def main(_):
    barrier.wait()
    return threading.get_ident()
"""
    runtime = start({"main.py": source}, concurrency=1000)
    requests = [f"call {number}" for number in range(2 * MAX_CALL_THREADS)]
    for request in requests:
        runtime.begin(request, None)
    assert len({runtime.answer_to(request).json() for request in requests}) == MAX_CALL_THREADS
    assert f"Only {MAX_CALL_THREADS} calls run at once" in runtime.log()


def test_large_results_from_several_threads_arrive_whole(start):
    runtime = start({"main.py": "def main(letter): return letter * 500_000"}, concurrency=8)
    for letter in "abcdefgh":
        runtime.begin(letter, letter)
    assert all(runtime.answer_to(letter).json() == letter * 500_000 for letter in "abcdefgh")


@pytest.mark.parametrize(("concurrency", "is_main_thread"), [(1, True), (2, False)])
def test_a_plain_function_has_an_event_loop_on_whichever_thread(start, concurrency, is_main_thread):
    source = """
import asyncio, threading
def main(_):
    is_main_thread = threading.current_thread() is threading.main_thread()
    return asyncio.get_event_loop().run_until_complete(asyncio.sleep(0, is_main_thread))
"""
    answer = start({"main.py": source}, concurrency=concurrency).call()
    if is_main_thread and sys.version_info >= (3, 14):  # as outside, where Python makes none
        assert "no current event loop" in answer.failure.message
    else:
        assert answer.json() is is_main_thread


def test_a_plain_function_loads_none_of_the_other_modules(start):
    python = "import sys\ndef main(_): return [name for name in sys.modules if '_testbed' in name]"
    assert start({"main.py": python}).call().json() == []
    node = "exports.main = () => Object.keys(require.cache).map((file) => file.split('/').pop())"
    assert start({"main.js": node}).call().json() == ["runtime.js", "main.js"]
