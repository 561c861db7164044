"""Reading a function from disk, and checking it before it is deployed."""

import os

import pytest

from testbed.functions.code import MAX_CODE_SIZE, Code, Layout, read_code
from testbed.functions.package import Package
from testbed.functions.validation import check_package
from testbed.util.errors import BadInputError

MAIN = b"def main(params): return {}"


def create_files(folder, *names):
    """Each file's content is its name."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def with_layout(**layout):
    return Package("f", {"main.py": MAIN}, layout=Layout(**layout))


@pytest.mark.parametrize(
    ("package", "message"),
    [
        (Package("../x", {"main.py": MAIN}), "not a valid function name"),
        (Package("f", {"main.py": b"x = 1\ndef main(:"}), "syntax error on line 2"),
        (Package("f", {"main.py": b"def handler(params): ..."}), "defines no main"),
        (Package("f", {"app.py": MAIN}), "has no main.py"),
        (Package("f", {"main.py": MAIN, "../escape": b""}), "not a path inside"),
        (Package("f", {"main.py": MAIN, "/etc/passwd": b""}), "not a path inside"),
        (Package("f", {"main.py": MAIN}, memory=2**20), "between 16Mi and 1Ti"),
        (Package("f", {"main.py": MAIN}, memory=2**70), "between 16Mi and 1Ti"),
        (Package("f", {"src/main.py": MAIN}), "give its subfolder src"),
        (Package("f", {"main.py": MAIN.decode().encode("utf-16")}), "save it as UTF-8"),
        (Package("f", {"main.py": b"def main(event, context): ..."}), "context=None"),
        (Package("f", {"main.py": b"def main(a, *, b): ..."}, python="3.12"), "one argument"),
        (with_layout(links={"up": "../x"}), "not a path inside"),
        (with_layout(links={"a": ".", "a/b": "."}), "more than one of file, link and folder"),
        (with_layout(empty_folders=["main.py"]), "more than one of file, link and folder"),
        (with_layout(modes={"main.py": 0o4755}), "not the mode of a file"),
        (with_layout(modes={"../x": 0o755}), "not the mode of a file"),
        (Package("f", {"main.py": b"def main(): ..."}), "line 1 must be `def main"),
        (Package("f", {"main.py": MAIN}, timeout_s=0), "timeout above zero"),
        (Package("f", {"main.py": MAIN}, python="3.7"), "not a Python version from 3.8 on"),
        (Package("f", {"main.py": MAIN}, python="3.12", image="x"), "has its own Python"),
        (Package("f", {"main.py": MAIN}, image="x\nRUN y"), "not an image's name"),
    ],
)
def test_a_package_that_cannot_work_is_rejected(package, message):
    with pytest.raises(BadInputError, match=message):
        check_package(package)


def test_a_folder_is_read_without_its_secrets_and_tooling(tmp_path):
    create_files(tmp_path, "main.py", "lib/a.py")
    create_files(tmp_path, ".env", "lib/.env", ".git/HEAD", ".venv/x", "lib/__pycache__/a.pyc")
    create_files(tmp_path, "lib/.DS_Store")
    assert read_code(tmp_path).files == {"main.py": b"main.py", "lib/a.py": b"lib/a.py"}


def test_excluded_files_and_virtualenvs_of_any_name_are_not_read(tmp_path):
    create_files(tmp_path, "main.py", "any/pyvenv.cfg", "secrets")
    assert list(read_code(tmp_path, excluded=[tmp_path / "secrets"]).files) == ["main.py"]


def test_code_over_the_limit_is_rejected(tmp_path):
    with (tmp_path / "weights").open("wb") as file:
        file.truncate(MAX_CODE_SIZE + 1)
    with pytest.raises(BadInputError, match="over the limit of 32Mi"):
        read_code(tmp_path)


@pytest.mark.parametrize(
    "source",
    [
        "async def main(params): ...",
        "def main(event, context=None): ...",
        "def main(*arguments): ...",
        "@adapt\ndef main(event, context): ...",
        "def main(event, context): ...\nmain = partial(main, context=None)",
        "def main(event, context): ...\nif True:\n    from other import main",
    ],
)
def test_a_main_that_may_take_one_argument_is_accepted(source):
    assert check_package(Package("f", {"main.py": source.encode()})) is None


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("bootstrap", b"\x7fELF\0", "is a binary file"),
        ("main.go", b"package main", "a language that testbed does not run"),
    ],
)
def test_a_file_that_is_no_function_is_named_for_what_it_is(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(BadInputError, match=message):
        read_code(tmp_path / name)


def test_a_file_name_that_is_not_text_is_refused(tmp_path):
    create_files(tmp_path, "main.py")
    (tmp_path / os.fsdecode(b"caf\xe9")).touch()
    with pytest.raises(BadInputError, match="not UTF-8; rename it"):
        read_code(tmp_path)


def test_links_stay_links_unless_their_targets_would_be_missing(tmp_path):
    create_files(tmp_path, "f/app.py", "f/.git/HEAD", "lib/a.py", "one")
    links = {
        "f/main.py": tmp_path / "f/app.py",
        "f/self": ".",
        "f/lib": "../lib",
        "f/lib2": "../lib",
        "lib/again": ".",
        "f/one": "../one",
        "f/revision": ".git/HEAD",
        "f/broken": "nowhere",
        "f/loop": "loop",
    }
    for path, target in links.items():
        (tmp_path / path).symlink_to(target)
    code = read_code(tmp_path / "f")
    assert sorted(code.files) == ["app.py", "lib/a.py", "one", "revision"]
    kept_links = {"main.py": "app.py", "self": ".", "lib2": "lib", "lib/again": "lib"}
    assert code.layout.links == kept_links
    assert code.reachable_files["main.py"] == b"f/app.py"
    assert code.reachable_files["lib2/a.py"] == b"lib/a.py"


def test_a_layout_that_is_applied_reads_back_the_same(tmp_path):
    create_files(tmp_path, "bin/tool")
    layout = Layout({"bin/tool": 0o750}, {"a/tool": "bin/tool", "a/top": "."}, ["b/empty"])
    layout.apply(tmp_path)
    assert read_code(tmp_path) == Code({"bin/tool": b"bin/tool"}, layout)
