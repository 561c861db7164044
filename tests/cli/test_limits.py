"""The limits in docs/reference.md that no test of their own feature reaches."""

import os

import pytest

from testbed.functions.entry import PYTHON_ENTRY
from testbed.functions.package import Package
from testbed.functions.protocols import CallProtocol
from testbed.functions.validation import check_package
from testbed.scheduling.loading.catalog import choose_policy
from testbed.util.errors import BadInputError
from testbed.workload.loader import read_workload

MIB = 2**20
CODE = {PYTHON_ENTRY: b"def main(params): ..."}
FUNCTION = "functions: [{name: f}]\n"
PERIODIC = "function: f, pattern: periodic, every: 1s, duration: 1s"
TEN_THOUSAND_FILES = {str(number): b"" for number in range(10_000)}
HUNDRED_AND_ONE_VALUES = ",".join(str(number) for number in range(1, 102))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"files": CODE | TEN_THOUSAND_FILES}, "10,000 files"),
        ({"memory": 16 * MIB - 1}, "between 16Mi and 1Ti"),
        ({"memory": 2**40 + 1}, "between 16Mi and 1Ti"),
        ({"timeout_s": 24 * 3600 + 1}, "at most 24h"),
        ({"env": {"A": "x" * 128 * 1024}}, "limit of 128Ki"),
        (
            {"protocol": CallProtocol.HTTP, "command": "serve", "env": {"PORT": "None"}},
            "is no port",
        ),
        (
            {"protocol": CallProtocol.HTTP, "command": "serve", "env": {"PORT": "65536"}},
            "is no port",
        ),
    ],
)
def test_a_function_over_a_limit_is_rejected(settings, message):
    fields = {"name": "f", "files": CODE} | settings
    with pytest.raises(BadInputError, match=message):
        check_package(Package(**fields))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * MIB + "\n", "limit of 1Mi"),
        ("a: " + "[" * 33 + "]" * 33, "32 deep"),
        (f"a: &a [{'0,' * 500}]\nb: [{'*a,' * 500}]", "200,000 values"),
        ("cluster: {stem_cells: 65}", "<= 64"),
        (f"faults: [&a {{at: 1s, action: restore}}{', *a' * 1000}]", "1,000"),
        (f"{FUNCTION}load: [{{{PERIODIC}, data: 65Mi.jsonl}}]", "limit of 64Mi"),
        (f"{FUNCTION}load: [{{trace: 1025Mi.csv}}]", "limit of 1Gi"),
    ],
    ids=["size", "depth", "values", "stem cells", "faults", "payloads", "trace"],
)
def test_a_workload_over_a_limit_is_rejected(tmp_path, workload_file, text, message):
    for name, size_mib in {"65Mi.jsonl": 65, "1025Mi.csv": 1025}.items():
        (tmp_path / name).touch()
        os.truncate(tmp_path / name, size_mib * MIB)  # a sparse file takes no space
    with pytest.raises(BadInputError, match=message):
        read_workload(workload_file(text))


def test_a_policy_file_over_the_limit_is_rejected(tmp_path):
    policy_file = tmp_path / "mine.py"
    policy_file.write_text("#" * (MIB + 1))
    with pytest.raises(BadInputError, match="limit of 1Mi"):
        choose_policy(str(policy_file))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("up --engine process --invokers 257", "1<=x<=256"),
        (f"sweep quick --sim --vary cluster.invokers={HUNDRED_AND_ONE_VALUES}", "2 to 100 values"),
        ("soak --duration 4h", "15s to 3h"),
    ],
    ids=["up", "sweep", "soak"],
)
def test_a_command_over_a_limit_is_rejected(cli, command, message):
    assert message in cli(*command.split(), code=2).stderr


def test_a_slowed_trace_of_counts_cannot_pass_the_limit_on_a_loads_length(tmp_path):
    minutes = range(1, 7201)
    percentiles = [f"percentile_Average_{rank}" for rank in (0, 1, 25, 50, 75, 99, 100)]
    tables = {
        "invocations.csv": {minute: int(minute == minutes[-1]) for minute in minutes},
        "durations.csv": dict.fromkeys(percentiles, 100),
    }
    (tmp_path / "trace").mkdir()
    for name, columns in tables.items():
        header = ",".join(map(str, ["HashOwner,HashApp,HashFunction", *columns]))
        row = ",".join(map(str, ["owner,app,f", *columns.values()]))
        (tmp_path / "trace" / name).write_text(f"{header}\n{row}\n")
    (tmp_path / "w.yaml").write_text("load: [{trace: trace, speedup: 0.001}]")
    with pytest.raises(BadInputError, match=r"13\.7 years, over the limit"):
        read_workload(str(tmp_path / "w.yaml"))


def test_a_check_refuses_two_spellings_of_one_output_file(cli):
    outputs = ["--junitxml", "out", "--markdown", cli.folder / "out"]
    assert "give each a file" in cli("check", "quick", "--sim", *outputs, code=2).stderr


def test_a_set_policy_that_only_begins_the_name_of_the_one_that_runs_is_refused(cli):
    result = cli(
        "compare",
        "quick",
        "--sim",
        "--set",
        "policy=cas:keep_alive=1m",
        "--policy",
        "cas:keep_alive=1ms",
        "--policy",
        "fpc",
        code=2,
    )
    assert "has no effect" in result.stderr
