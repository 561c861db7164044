"""`--help`, and the messages that guide a user who has mistyped a command."""

import re
import shlex

import pytest
import typer
from typer.testing import CliRunner

from testbed.cli import app

COMMANDS = typer.main.get_command(app).commands
NEED_ARGUMENTS = [
    name
    for name, command in COMMANDS.items()
    if any(parameter.required for parameter in command.params)
]


def help_text(cli, *command):
    """The help on a wide terminal, with no colours."""
    return cli(*command, "--help", COLUMNS="200", TERM="dumb").stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_examples_that_parse(name):
    command = COMMANDS[name]
    heading, *examples = command.epilog.splitlines()
    assert heading == "Examples:"
    assert examples
    for example in examples:
        program, subcommand, *arguments = shlex.split(example)
        assert program == "testbed"
        assert subcommand == name
        command.make_context(name, arguments)  # raises on a usage error


@pytest.mark.parametrize("name", COMMANDS)
def test_every_parameter_is_explained(name):
    unexplained = [parameter.name for parameter in COMMANDS[name].params if not parameter.help]
    assert unexplained == []


@pytest.mark.parametrize("name", COMMANDS)
def test_no_help_has_a_bracket_that_rich_would_drop_as_markup(name):
    command = COMMANDS[name]
    for text in [command.help, command.epilog, *(parameter.help for parameter in command.params)]:
        assert "[" not in text


@pytest.mark.parametrize("name", NEED_ARGUMENTS)
def test_a_command_that_lacks_its_arguments_gives_a_usage_error(name):
    result = CliRunner().invoke(app, [name], catch_exceptions=False)
    assert result.exit_code == 2
    assert "Missing" in result.stderr


def test_deploy_alone_names_what_is_missing(cli):
    assert "Missing argument" in cli("deploy", code=2).stderr


def test_the_overview_groups_the_commands(cli):
    assert re.search(r"Functions\W+deploy +Deploy a function", help_text(cli))


def test_a_commands_help_has_its_usage_and_defaults_and_ends_with_examples(cli):
    text = help_text(cli, "compare")
    usage = r"\s*Usage: testbed compare \[OPTIONS\] \{?WORKLOAD\}? \[-- LOCUST_ARGS\]"
    assert re.match(usage, text)
    assert "[required]" in text
    assert "[default: 3]" in text
    assert re.search(r"Examples: *\n +testbed compare demo .*\n +testbed compare .*\s*\Z", text)


def test_a_usage_error_is_one_plain_line(cli):
    stderr = cli("up", "--invokers", "none", code=2, COLUMNS="20").stderr
    assert stderr.splitlines()[-1].startswith("Error: Invalid value for '--invokers': 'none'")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("deploy mine.py hello", "deploy hello mine.py"),
        ("deploy hello workloads/functions/hello.py", "the bundled one is /"),
        ("place workloads/snapshots/zones.yaml", "the bundled one is /"),
        ("run quick --locustfile workloads/locustfiles/spike.py", "the bundled one is /"),
        ("run w", "did you mean 'w.yaml'"),
        ("run quick --sim --policy mine", "did you mean 'mine.py'"),
        ("explain results", "--run results"),
    ],
)
def test_a_common_mistake_gets_advice_on_what_to_type(cli, arguments, advice):
    (cli.folder / "results").mkdir()
    (cli.folder / "mine.py").touch()
    (cli.folder / "w.yaml").touch()
    assert advice in cli(*arguments.split(), code=2).stderr
