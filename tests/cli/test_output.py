"""What a command does when its output is piped."""

import pytest

WORKLOAD = """
functions: [{name: f, run: 100ms}]
load: [{function: f, pattern: poisson, rate: 2, duration: 5s}]
"""


@pytest.mark.slow
def test_a_reader_that_takes_one_line_does_not_cost_the_report(cli, workload_file):
    with cli.spawn("run", workload_file(WORKLOAD), "--sim", "--out", "out") as process:
        assert process.stdout.readline()
        process.stdout.close()  # as `| head -1` does
        errors = process.stderr.read()
    assert process.returncode == 0, errors
    assert (cli.folder / "out/report.html").exists()
