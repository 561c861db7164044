"""Taints an invoker whose host is short of memory, disk or process ids, as Kubernetes does."""

from testbed.api.models import InvokerChange
from testbed.api.status import HostConditions
from testbed.scheduling.core.pod_spec import Taint
from testbed.scheduling.placement.settings import Pressure

MEMORY_PRESSURE = "node.kubernetes.io/memory-pressure"
DISK_PRESSURE = "node.kubernetes.io/disk-pressure"
PID_PRESSURE = "node.kubernetes.io/pid-pressure"
PRESSURE_KEYS = (MEMORY_PRESSURE, DISK_PRESSURE, PID_PRESSURE)


class PressureTaints:
    """Holds one invoker's pressure taints, and when each expires.

    A taint outlasts its cause for a while. Otherwise a host at a threshold would flap.
    """

    def __init__(self, thresholds: Pressure) -> None:
        self._thresholds = thresholds
        self._expires_at: dict[str, float] = {}  # by the taint's key

    def change_for(self, conditions: HostConditions, now: float) -> InvokerChange | None:
        """Take in a new reading, and return the change to the invoker's taints, if any."""
        thresholds = self._thresholds
        pressures = {
            MEMORY_PRESSURE: conditions.memory_available < thresholds.memory_available,
            DISK_PRESSURE: conditions.disk_free < thresholds.disk_free,
            PID_PRESSURE: conditions.processes > thresholds.processes,
        }
        keys_before = set(self._expires_at)
        for key, is_under_pressure in pressures.items():
            if is_under_pressure and conditions.is_measured:
                self._expires_at[key] = now + thresholds.hold
            elif key in self._expires_at and self._expires_at[key] <= now:
                del self._expires_at[key]
        keys_after = set(self._expires_at)
        if keys_after == keys_before:
            return None
        taints = [Taint(key=key, effect="NoSchedule") for key in self._expires_at]
        return InvokerChange(taint=taints, untaint=sorted(keys_before - keys_after))
