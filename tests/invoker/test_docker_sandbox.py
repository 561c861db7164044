"""Pausing on a daemon whose state lags behind its own replies."""

import pytest

from testbed.invoker.engines import EngineError, EngineSetup
from testbed.invoker.engines.docker import PAUSE_ATTEMPTS, DockerSandbox
from tests.support.virtual_time import in_virtual_time


class RefusingEngine:
    setup = EngineSetup(info=None)

    def __init__(self, reason, refusals):
        self.reason = reason
        self.refusals_left = refusals

    async def request(self, operation):
        if self.refusals_left:
            self.refusals_left -= 1
            raise EngineError(self.reason)


@in_virtual_time
async def test_a_resume_is_tried_again_until_the_daemon_has_noted_the_pause():
    engine = RefusingEngine("Container abc is not paused", refusals=3)
    await DockerSandbox(engine, {"name": "c1"}, listener=None).resume()
    assert engine.refusals_left == 0


@pytest.mark.parametrize(
    ("reason", "attempts"), [("abc is already paused", PAUSE_ATTEMPTS), ("abc is not running", 1)]
)
@in_virtual_time
async def test_a_refusal_that_lasts_is_an_error(reason, attempts):
    engine = RefusingEngine(reason, refusals=100)
    with pytest.raises(EngineError, match=reason):
        await DockerSandbox(engine, {"name": "c1"}, listener=None).pause()
    assert engine.refusals_left == 100 - attempts
