"""A workload's handlers, web servers and whole images, and the HTTP requests of its load."""

import pytest

from testbed.results.folder import save_workload
from testbed.util.errors import BadInputError
from testbed.workload.arrivals import HttpRequest
from testbed.workload.function_times import FunctionTimes, check_times_are_stated
from testbed.workload.loader import read_workload
from testbed.workload.saved_copy import copy_files, digest
from testbed.workload.schedule import draw_schedule

HANDLER = "def handler(event, context): return event"
LOAD = """
functions: [{name: f}]
load:
  - {function: f, pattern: poisson, rate: 5, duration: 2s, %s}
"""
JSON = {"Content-Type": "application/json"}
TEXT = {"Content-Type": "text/plain; charset=utf-8"}
PNG = b"\x89PNG\xff"


@pytest.fixture
def read(workload_file):
    return lambda text: read_workload(workload_file(text, app_py=HANDLER, a_png=PNG))


@pytest.mark.parametrize(
    ("keys", "protocol", "files", "is_synthetic"),
    [
        ("image: base", "testbed", ["main.py"], True),
        ("concurrency: 4, routes: [/a], reserved_concurrency: 0", "testbed", ["main.py"], True),
        ("image: web, protocol: http, container_port: 80", "http", [], False),
        ("image: web, command: /serve $PORT", "http", [], False),
        ("image: fn, protocol: lambda", "lambda", [], False),
        ("code: app.py, handler: app.handler", "lambda", ["app.py"], False),
        ("code: app.py, command: python app.py", "http", ["app.py"], False),
    ],
)
def test_the_keys_decide_what_a_function_is(read, tmp_path, keys, protocol, files, is_synthetic):
    workload = read(f"functions: [{{name: f, {keys}}}]")
    package = workload.packages["f"]
    assert (package.protocol, list(package.files)) == (protocol, files)
    assert bool(workload.synthetic_functions) == is_synthetic

    save_workload(tmp_path / "run", workload)
    copy = read_workload(str(tmp_path / "run"))
    assert copy.packages == workload.packages
    assert digest(copy) == digest(workload)


@pytest.mark.parametrize(
    ("functions", "problem"),
    [
        ("{name: f, handler: app.handler}", "f needs its code"),
        ("{name: f, protocol: htp}", "http"),
        ("{name: f, concurrency: 0}", "concurrency from 1"),
        ("{name: f, routes: [/a]}, {name: g, routes: [/a/]}", "f and g both have the route"),
    ],
)
def test_a_bad_function_is_named_by_its_line(read, functions, problem):
    with pytest.raises(BadInputError, match=rf"w\.yaml:1.*{problem}"):
        read(f"functions: [{functions}]")


def test_only_a_key_that_changes_a_function_changes_the_digest(read):
    plain, spelt_out, changed = (
        digest(read(f"functions: [{{name: f, {keys}}}]"))
        for keys in ("", "concurrency: 1, routes: [], protocol: testbed", "concurrency: 2")
    )
    assert plain == spelt_out != changed


def test_a_whole_image_is_simulated_only_with_stated_times(read):
    with pytest.raises(BadInputError, match="needs `init` and `run` for f"):
        check_times_are_stated(read("functions: [{name: f, image: web, protocol: http}]"))


@pytest.mark.parametrize(
    ("http", "expected"),
    [
        ("{}", HttpRequest("GET", "/")),
        ("{method: delete, path: '/é b?x=%41'}", HttpRequest("DELETE", "/%C3%A9%20b?x=%41")),
        (
            "{headers: {X-N: 1.10, X-B: true}}",
            HttpRequest("GET", "/", {"X-N": "1.10", "X-B": "true"}),
        ),
        (
            "{body: {n: 1, path: 2, s: '1e3'}}",
            HttpRequest("POST", "/", JSON, b'{"n":1,"path":2,"s":"1e3"}'),
        ),
        ("{body: []}", HttpRequest("POST", "/", JSON, b"[]")),
        ("{body: 12}", HttpRequest("POST", "/", TEXT, b"12")),
        ("{body: '@@me'}", HttpRequest("POST", "/", TEXT, b"@me")),
        ("{body: '@a.png'}", HttpRequest("POST", "/", {"Content-Type": "image/png"}, PNG)),
        (
            "{body: a, headers: {content-type: x/y}}",
            HttpRequest("POST", "/", {"content-type": "x/y"}, b"a"),
        ),
    ],
)
def test_a_request_is_sent_as_written_also_from_a_saved_copy(read, tmp_path, http, expected):
    workload = read(LOAD % f"http: {http}")
    save_workload(tmp_path / "run", workload)
    copy = read_workload(str(tmp_path / "run"))
    assert draw_schedule(workload, 1)[0].http == expected
    assert draw_schedule(copy, 1) == draw_schedule(workload, 1)
    assert digest(copy) == digest(workload)


def test_requests_are_taken_in_turn_at_the_times_that_data_would_have(read):
    plain = draw_schedule(read(LOAD % "data: {}"), 1)
    workload = read(LOAD % "http: [{path: /a}, {path: /b, body: {duration_s: 3}}]")
    schedule = draw_schedule(workload, 1)
    assert [arrival.at_s for arrival in schedule] == [arrival.at_s for arrival in plain]
    assert [arrival.http.path for arrival in schedule[:3]] == ["/a", "/b", "/a"]
    assert [FunctionTimes(workload).run_s(arrival) for arrival in schedule[:2]] == [0, 3]


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ("http: {}, data: {a: 1}", "`http` replaces `data`"),
        ("http: []", "lists no request"),
        ("http: {method: PSOT}", "POST"),
        ("http: {path: items}", "starts with /"),
        ("http: {path: /%2e%2e/g}", "starts with /"),
        ("http: {headers: {'a b': c}}", "a header's name"),
        ('http: {headers: {A: "b\\r\\nC: d"}}', "one line"),
        ("http: {headers: {A: b, a: c}}", "given twice"),
        ("http: {headers: {Content-Length: 1}}", "leave it out"),
        ("http: {headers: {A: '${NOT_EXPORTED}'}}", "NOT_EXPORTED has no value"),
        ("http: {body: '@absent'}", "absent"),
    ],
)
def test_a_bad_request_is_named_by_its_line(read, keys, problem):
    with pytest.raises(BadInputError, match=rf"w\.yaml:4.*{problem}"):
        read(LOAD % keys)


def test_a_secret_stays_out_of_the_saved_copy_or_gets_a_warning(read, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "hunter2")
    workload = read(LOAD % "http: {headers: {Authorization: 'Bearer ${SHOP_TOKEN}', X-Api-Key: k}}")
    assert draw_schedule(workload, 1)[0].http.headers["Authorization"] == "Bearer hunter2"
    assert b"hunter2" not in b"".join(copy_files(workload).values())
    assert workload.mask_values("got hunter2") == "got ${SHOP_TOKEN}"
    [warning] = workload.warnings
    assert "X-Api-Key is saved in the run folder" in warning
