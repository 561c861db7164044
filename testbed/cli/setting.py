"""What `up` and `scheduler` are to run: a workload file's settings, with flags laid over them."""

from pathlib import Path

from testbed.load.schema import WorkloadFile
from testbed.load.workload import read_workload
from testbed.policies.catalog import anchored, make_policy


class Setting:
    def __init__(self, file: str | None, policy: str | None, stem_cells: int | None) -> None:
        workload = read_workload(file) if file else None
        defaults = workload.file if workload else WorkloadFile()
        self.cluster = defaults.cluster
        if stem_cells is not None:
            self.cluster.stem_cells = stem_cells
        self.policy = anchored(policy or defaults.policy, Path.cwd())
        make_policy(self.policy)
        self.rules = workload.rules if workload else defaults.rules()
        self.packages = list(workload.packages.values()) if workload else []
