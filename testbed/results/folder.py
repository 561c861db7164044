"""Creates, writes and reads the folders in which results are saved."""

import atexit
import fcntl
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import msgspec

from testbed.scheduling.core.records import Record
from testbed.scheduling.loading.sources import PolicySource
from testbed.util.errors import BadInputError, UnavailableError
from testbed.util.files import read_text, unreadable_error, write_atomically
from testbed.util.quantities import Size
from testbed.workload.loader import Workload
from testbed.workload.saved_copy import copy_files, function_folder

DEFAULT_PARENT = Path("testbed-runs")
RUN_FILE = "run.json"
COMPARISON_FILE = "compare.json"
CHECK_FILE = "check.json"
SWEEP_FILE = "sweep.json"
FRONTIER_FILE = "frontier.json"
REPORT_FILE = "report.html"
ROWS_FILE = "requests.csv"
RECORDS_FILE = "records.jsonl"
LOG_FILE = "functions.log"
COSTS_FILE = "costs.json"

MAX_DOCUMENT_SIZE = Size.parse("256Mi")
MAX_NAME_CHARS = 100
BLOCK_CHARS = 2**18
UNSAFE_IN_NAME = re.compile(r"([^\w.-]|\./)+")

T = TypeVar("T")


def choose_folder(out: Path | None, label: str) -> Path:
    """Create a folder for results, which is this process's alone until it exits.

    The folder must be empty, so that no earlier result is lost. A new one that is still empty at
    the exit is removed.
    """
    try:
        if out is None:
            out = _create_numbered(f"{datetime.now():%Y%m%d-%H%M%S}-{file_name(label)}")
            is_new = True
        else:
            is_new = _create(out)
        _lock_until_exit(out)
        if any(path.name != ".DS_Store" for path in out.iterdir()):  # Finder leaves that file.
            raise BadInputError(f"{out} is not empty; give --out a new folder")
    except BlockingIOError:
        raise BadInputError(
            f"{out} is in use: another command is saving its results there; give --out a new folder"
        ) from None
    except OSError as error:
        raise BadInputError(
            f"cannot use {out or DEFAULT_PARENT} for the results: {error.strerror}; "
            "give --out another folder"
        ) from None
    if is_new:
        atexit.register(_remove_if_empty, out.absolute())
    return out


def _create(folder: Path) -> bool:
    """Return whether this call created the folder. Of two that race, only one does."""
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        return False
    return True


def _create_numbered(name: str) -> Path:
    DEFAULT_PARENT.mkdir(exist_ok=True)
    path = DEFAULT_PARENT / name
    number = 1
    while not _create(path):
        number += 1
        path = DEFAULT_PARENT / f"{name}-{number}"
    return path


def _lock_until_exit(folder: Path) -> None:
    """The lock is on the folder itself, so even a command that is killed leaves nothing in it."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    atexit.register(os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def file_name(label: str) -> str:
    """Turn a label, such as a policy with its parameters, into a safe file name."""
    name = UNSAFE_IN_NAME.sub("-", label.replace(".py", ""))
    return name.strip(".-")[:MAX_NAME_CHARS]


@contextmanager
def saving_in(folder: Path) -> Iterator[None]:
    """Turn a failure to write into an error that names the folder."""
    try:
        yield
    except OSError as error:
        raise UnavailableError(f"cannot save the results in {folder}: {error.strerror}") from None


def save_files(folder: Path, files: Mapping[str, bytes]) -> None:
    with saving_in(folder):
        for name, content in files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content, mode=0o666)


def save_workload(folder: Path, workload: Workload, policy: PolicySource | None = None) -> None:
    """Save a copy of the workload, from which the run can be repeated."""
    save_files(folder, copy_files(workload, policy))
    with saving_in(folder):
        for package in workload.packages.values():
            package.layout.apply(folder / function_folder(package.name))


def as_json(document: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def as_json_lines(records: list[Record]) -> bytes:
    return msgspec.json.Encoder().encode_lines(records)


def read_document(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(read_text(path, MAX_DOCUMENT_SIZE), type=kind)
    except msgspec.DecodeError as error:
        raise _damaged_error(path, error) from None


def read_records(path: Path) -> Iterator[Record]:
    decoder = msgspec.json.Decoder(Record)
    try:
        for block in read_in_blocks(path):
            yield from decoder.decode_lines(block)
    except msgspec.DecodeError as error:
        raise _damaged_error(path, error) from None


def read_in_blocks(path: Path) -> Iterator[str]:
    """Read a file that may be gigabytes long, in blocks of whole lines."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            while block := file.read(BLOCK_CHARS) + file.readline():
                yield block
    except OSError as error:
        raise unreadable_error(path, error) from None
    except UnicodeDecodeError:
        raise BadInputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def no_result_error(folder: Path) -> BadInputError:
    if not folder.is_dir():
        return BadInputError(f"{folder} is not a folder; results are saved in {DEFAULT_PARENT}/")
    missing = f"{folder} has no {RUN_FILE}, {COMPARISON_FILE} or {CHECK_FILE}"
    run_folders = [path.parent for path in folder.glob(f"*/{RUN_FILE}")]
    if run_folders:
        return BadInputError(f"{missing}; try a run inside it, such as {max(run_folders)}")
    return BadInputError(missing)


def _damaged_error(path: Path, error: msgspec.DecodeError) -> BadInputError:
    return BadInputError(f"{path} is damaged, or from a later testbed: {error}")
