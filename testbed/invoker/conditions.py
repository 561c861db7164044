"""Reads the load on the host that runs an invoker's containers."""

import sys
import tempfile
from pathlib import Path

import psutil

from testbed.api.status import HostConditions
from testbed.invoker.dockerd.traits import Traits

LOAD_FILE = Path("/proc/loadavg")


def read_conditions(engine: Traits) -> HostConditions:
    if not engine.is_local:  # Docker's API has no readings of its host.
        return HostConditions(0, 0, 0, 0, is_measured=False)
    return HostConditions(
        cpu_percent=psutil.cpu_percent(),
        memory_available=psutil.virtual_memory().available,
        disk_free=_free_disk(engine.data_folder),
        processes=_count_process_ids(),
    )


def _free_disk(data_folder: str) -> int:
    try:
        return psutil.disk_usage(data_folder).free
    except OSError:  # A container cannot see that folder, but its own files are in it.
        return psutil.disk_usage(tempfile.gettempdir()).free


def _count_process_ids() -> int:
    """Linux counts threads too, and in a container this file still counts the whole host's."""
    if sys.platform != "linux":
        return len(psutil.pids())
    _, total = LOAD_FILE.read_text().split()[3].split("/")
    return int(total)
