"""Run folders on disk."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path

import msgspec

from testbed.core.records import Record
from testbed.errors import BadInputError, UnavailableError
from testbed.experiment.rows import Row
from testbed.files import write_atomically

DEFAULT_PARENT = Path("testbed-runs")
RUN_FILE, COMPARISON_FILE, CHECK_FILE = "run.json", "compare.json", "check.json"
ROWS_FILE, RECORDS_FILE = "requests.csv", "records.jsonl"
CSV_HEADER = f"{','.join(Row.__struct_fields__)}\n".encode()
SPELLINGS = [(b"[null", b"["), (b",null", b","), (b"false]", b"False"), (b"true]", b"True")]


def choose_folder(out: Path | None, label: str) -> Path:
    """A folder for results that is sure to be empty, so that no earlier result is lost."""
    if out is None:
        name = f"{datetime.now():%Y%m%d-%H%M%S}-{file_name(label)}"
        numbered = (DEFAULT_PARENT / (f"{name}-{n}" if n > 1 else name) for n in count(1))
        out = next(path for path in numbered if not path.exists())
    try:
        out.mkdir(parents=True, exist_ok=True)
        if any(out.iterdir()):
            raise BadInputError(f"{out} is not empty; give --out a new folder")
    except OSError as error:
        raise BadInputError(f"cannot use {out} for the results: {error.strerror}") from None
    return out


def file_name(label: str) -> str:
    return re.sub(r"([^\w.-]|\./)+", "-", label.replace(".py", "")).strip(".-")[:100]


@contextmanager
def saving_in(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnavailableError(f"cannot save the results in {folder}: {error.strerror}") from None


def save_files(folder: Path, files: Mapping[str, bytes]) -> None:
    with saving_in(folder):
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / name, content, mode=0o666)


def as_json(document: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def as_json_lines(records: list[Record]) -> bytes:
    return msgspec.json.Encoder().encode_lines(records)


def as_csv(rows: list[Row]) -> bytes:
    """The lines of requests.csv that follow `CSV_HEADER`.

    The csv module would take a tenth of a simulation's time. No field can need quoting, since all
    are numbers and checked names, so a row is its JSON array without the punctuation.
    """
    lines = msgspec.json.Encoder().encode_lines(rows)
    for json, csv in SPELLINGS:
        lines = lines.replace(json, csv)
    return lines.translate(None, b'[]"')
