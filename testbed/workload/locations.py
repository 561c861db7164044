"""Finds and opens a workload's file, given a path, a run folder or a bundled name."""

from pathlib import Path

from testbed.util.bundled import WORKLOADS
from testbed.util.errors import BadInputError, did_you_mean
from testbed.util.yaml_file import YamlFile
from testbed.workload.schema import must_stay_text

WORKLOAD_FILE = "workload.yaml"  # the workload's copy in a run folder
ROWS_FILE = "requests.csv"  # it is beside every such copy, even that of an interrupted run
RUN_FILE = "run.json"


def bundled_workloads() -> dict[str, Path]:
    """Return the bundled workloads by name, such as `quick` and `placement/gangs`."""
    paths = sorted(WORKLOADS.glob("*.yaml")) + sorted(WORKLOADS.glob("placement/*.yaml"))
    return {path.relative_to(WORKLOADS).with_suffix("").as_posix(): path for path in paths}


def find_workload_file(reference: str) -> Path:
    path = Path(reference)
    if (path / WORKLOAD_FILE).is_file():
        return path / WORKLOAD_FILE
    if path.is_dir() and reference not in bundled_workloads():
        check_is_not_summary_only(path, WORKLOAD_FILE)
    # The only bundled names with a slash are those under placement/.
    names_a_folder = len(path.parts) > 1 and path.parts[0] != "placement"
    if path.is_file() or path.suffix or names_a_folder:
        return path
    bundled = bundled_workloads()
    if reference not in bundled:
        local_files = sorted(file.name for file in Path().glob("*.y*ml"))
        raise BadInputError(did_you_mean("workload", reference, [*bundled, *local_files]))
    return bundled[reference]


def is_saved_copy(path: Path) -> bool:
    return path.name == WORKLOAD_FILE and path.with_name(ROWS_FILE).exists()


def check_is_not_summary_only(folder: Path, needed: str) -> None:
    """Raise if this is a run that was saved with --summary-only, and so lacks what is needed."""
    is_bare = not (folder / WORKLOAD_FILE).exists() and not (folder / ROWS_FILE).exists()
    if is_bare and (folder / RUN_FILE).exists():
        raise BadInputError(
            f"{folder} has {RUN_FILE} but no {needed}, as after --summary-only; "
            "simulate it again without that flag"
        )


def open_workload_file(path: Path) -> YamlFile:
    return YamlFile(path, must_stay_text, is_generated=is_saved_copy(path))
