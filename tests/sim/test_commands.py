"""--sim, through the `testbed` command and with no Docker in reach."""

import json
import signal
import tracemalloc

import msgspec
import psutil
import pytest

from testbed.experiments.simulated import simulate
from testbed.workload.loader import read_workload
from testbed.workload.run_plan import plan_run
from tests.support.driver import alive, eventually, rows_of
from tests.support.simulating import PLAIN_COSTS

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("every_core")]


@pytest.fixture
def cli(cli):
    cli.environment["DOCKER_HOST"] = f"unix://{cli.folder}/none.sock"
    return cli


def test_a_seed_gives_the_same_bytes_in_any_process(cli):
    def rows(folder):
        return (cli.folder / folder / "requests.csv").read_bytes()

    cli("run", "demo", "--sim", "--seed", 2, "--out", "alone", PYTHONHASHSEED="1")
    policies = ["--policy", "ch-p2c", "--policy", "adaptive", "--repeats", 2]
    cli("compare", "demo", "--sim", *policies, "--out", "pool", PYTHONHASHSEED="2")
    cli("run", "alone", "--sim", "--seed", 2, "--out", "copy", PYTHONHASHSEED="3")
    assert rows("alone") == rows("pool/2-adaptive-seed2") == rows("copy")
    assert rows("alone") != rows("pool/2-adaptive-seed1")


def test_the_summary_agrees_with_the_rows_and_the_records(cli):
    summary = cli.json("run", "bursty", "--sim", "--policy", "ch-p2c:overtake=true", "--out", "o")
    rows = rows_of(cli.folder / "o")
    lines = (cli.folder / "o/records.jsonl").read_text().splitlines()
    records = [json.loads(line) for line in lines]
    assert summary == json.loads((cli.folder / "o/run.json").read_text())
    assert (summary["engine"], summary["valid"], len(rows)) == ("sim", True, 1703)
    assert [row["id"] for row in rows] == [f"r{number}" for number in range(1, 1704)]
    assert summary["cold_starts"] == sum(row["start"] == "cold" for row in rows)
    assert summary["containers_created"] == sum(record["type"] == "start" for record in records)
    latencies_ms = sorted(float(row["latency_ms"]) for row in rows)
    assert summary["latency_ms"]["p95"] == latencies_ms[1617]


def test_summary_only_gives_the_same_summary_and_says_what_it_lacks(cli):
    full = cli.json("run", "quick", "--sim")
    bare = cli.json("run", "quick", "--sim", "--summary-only", "--out", "o")
    assert bare == json.loads((cli.folder / "o/run.json").read_text())
    assert bare | {"provenance": None} == full | {"provenance": None}
    assert {path.name for path in (cli.folder / "o").iterdir()} == {
        "run.json",
        "costs.json",
        "logs",
    }
    assert "no requests.csv or records.jsonl, as after --sum" in cli("report", "o", code=2).stderr
    assert "no workload.yaml, as after --summary-only" in cli("run", "o", "--sim", code=2).stderr


def test_a_result_says_which_costs_it_used(cli):
    assert "Simulated with the built-in costs" in cli("run", "quick", "--sim").stdout
    cli.home.create()
    cli.home.costs.write_bytes(msgspec.json.encode(PLAIN_COSTS))
    calibrated = cli.json("run", "quick", "--sim", "--out", "first")
    assert calibrated["provenance"]["costs"] == json.loads(cli.home.costs.read_text())

    slow = (cli.folder / "first/costs.json").read_text().replace("200", "900")
    (cli.folder / "slow.json").write_bytes(slow.replace("\n", "\r\n").encode("utf-8-sig"))
    chosen = cli.json("run", "quick", "--sim", "--costs", "slow.json")
    assert chosen["wait_ms"]["p95"] > calibrated["wait_ms"]["p95"] + 600
    assert "launch 900 ms" in chosen["notes"][-1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"launch"', '"lunch"', r"c.json:6: lunch: unknown key 'lunch'; did you mean 'launch'"),
        ("200", "-200", "c.json:7: launch.ms"),
        ('"format": 1', '"format": 2', "c.json:2: format"),
    ],
)
def test_a_bad_costs_file_is_named_with_its_line(cli, old, new, message):
    text = msgspec.json.format(msgspec.json.encode(PLAIN_COSTS)).decode()
    (cli.folder / "c.json").write_text(text.replace(old, new))
    assert message in cli("run", "quick", "--sim", "--costs", "c.json", code=2).stderr


@pytest.mark.parametrize(
    "options",
    [
        ["--costs", "c.json"],
        ["--summary-only"],
        ["--sim", "--existing"],
        ["--sim", "--engine", "process"],
    ],
)
def test_options_that_would_be_ignored_are_refused(cli, options):
    cli("run", "quick", *options, code=2)
    assert not (cli.folder / "testbed-runs").exists()


@pytest.mark.parametrize(("signal_number", "code"), [(signal.SIGTERM, 3), (signal.SIGKILL, -9)])
def test_a_comparison_that_is_stopped_leaves_no_process(cli, signal_number, code):
    day_long = "load=[{function: f0, pattern: poisson, rate: 10, duration: 24h}]"
    policies = ["--policy", "ch-p2c", "--policy", "cas"]
    arguments = ["compare", "quick", "--sim", *policies, "--set", day_long, "--out", "out"]
    with cli.spawn(*arguments) as command:
        eventually(lambda: list(cli.folder.glob("out/*/requests.csv")))
        workers = psutil.Process(command.pid).children()
        command.send_signal(signal_number)
        assert command.wait() == code
        eventually(lambda: not alive(workers), timeout_s=10)


def test_a_longer_run_keeps_only_a_few_numbers_for_each_request(tmp_path, workload_file):
    def peak_bytes(seconds):
        load = f"{{function: f, pattern: poisson, rate: 100, duration: {seconds}s}}"
        workload = read_workload(workload_file(f"functions: [{{name: f}}]\nload: [{load}]"))
        tracemalloc.start()
        simulate(plan_run(workload, "cas", 1), tmp_path / str(seconds), PLAIN_COSTS)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    short_run_bytes = peak_bytes(30)
    long_run_bytes = peak_bytes(230)
    extra_requests = 200 * 100
    assert (long_run_bytes - short_run_bytes) / extra_requests < 150
