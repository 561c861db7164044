"""Choosing the folder for a command's results."""

import atexit

import pytest

from testbed.results.folder import choose_folder
from testbed.util.errors import BadInputError


@pytest.fixture
def exit_command(monkeypatch):
    """A function that does what the exit of the process would."""
    handlers = []
    monkeypatch.setattr(atexit, "register", lambda *call: handlers.append(call))

    def run_handlers():
        while handlers:
            function, argument = handlers.pop()
            function(argument)

    yield run_handlers
    run_handlers()


def test_a_folder_is_refused_by_any_path_until_its_command_exits(tmp_path, exit_command):
    out = tmp_path / "out"
    out.mkdir()
    (tmp_path / "link").symlink_to(out)
    choose_folder(out, "run")
    for path in (out, tmp_path / "link"):
        with pytest.raises(BadInputError, match="is in use"):
            choose_folder(path, "run")
    exit_command()
    assert out.is_dir(), "the user made it"
    assert choose_folder(out, "run") == out


def test_only_a_new_folder_with_results_stays(tmp_path, monkeypatch, exit_command):
    monkeypatch.chdir(tmp_path)
    unused = choose_folder(None, "run")
    used = choose_folder(None, "run")
    (used / "run.json").touch()
    exit_command()
    assert not unused.exists()
    assert used.exists()


def test_a_folder_that_finder_has_only_shown_counts_as_empty(tmp_path, exit_command):
    (tmp_path / ".DS_Store").touch()
    assert choose_folder(tmp_path, "run") == tmp_path
