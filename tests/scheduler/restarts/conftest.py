"""Puts every clock on virtual time, and lets a test kill a scheduler inside pytest's process."""

import asyncio
from types import SimpleNamespace

import pytest

from testbed.functions.timers import RUN_BEGINS_AT
from testbed.invoker import membership
from testbed.scheduler import service, timers
from testbed.scheduler.state import continuity, history
from tests.scheduler.fakes import hello
from tests.scheduler.restarts.world import World


@pytest.fixture
def world(tmp_path, monkeypatch):
    world = World(tmp_path / "state", monkeypatch)
    wall_clock = SimpleNamespace(time=lambda: RUN_BEGINS_AT + asyncio.get_running_loop().time())
    monkeypatch.setattr(timers, "time", wall_clock)
    monkeypatch.setattr(continuity, "time", wall_clock)
    monkeypatch.setattr(continuity, "psutil", SimpleNamespace(boot_time=lambda: world.booted_at))
    monkeypatch.setattr(service, "Database", world.open_database)
    monkeypatch.setattr(history, "Database", world.open_database)
    monkeypatch.setattr(membership, "kill_child_processes", lambda: None)
    monkeypatch.setattr(membership, "read_conditions", lambda _: hello().conditions)
    return world
