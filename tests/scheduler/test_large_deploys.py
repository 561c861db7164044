"""Large code is worked on in another process, with the same results as small code."""

import asyncio
import os
import time
from base64 import b64encode

import msgspec
import psutil
import pytest

from testbed.functions.code import Code, zip_code
from testbed.functions.package import Package
from testbed.scheduler import code_work
from testbed.scheduler.responses import RefusedError
from testbed.system.worker_process import WorkerProcess
from testbed.util.errors import BadInputError

SOURCE = b"def main(params):\n    return {}\n"
SMALL = Package("f", {"main.py": SOURCE})
LARGE = Package("f", {"main.py": SOURCE, "data": bytes(code_work.LARGE_BYTES)})


def test_the_scheduler_does_not_hash_or_check_large_code_itself(api, monkeypatch, tmp_path):
    expected_revision = LARGE.spec().revision
    with monkeypatch.context() as patch:
        patch.delattr(Package, "spec")
        patch.delattr("testbed.scheduler.deployments.check_package")
        response = api("PUT /v1/functions/f", msgspec.json.encode(LARGE))
    assert response.json["revision"] == expected_revision

    refusal = api("PUT /v1/functions/f", msgspec.json.encode(LARGE)[:-1])
    assert (refusal.status, "the body is not a function" in refusal.text) == (400, True)
    assert len(list(tmp_path.iterdir())) == 1
    api.restart()
    assert api.functions == {"f": LARGE}


def test_the_other_apis_deploy_through_the_worker(api, monkeypatch):
    monkeypatch.setattr(code_work, "LARGE_BYTES", 0)
    files = {"__main__.py": SOURCE, "main.py": SOURCE}
    archive = b64encode(zip_code(Code(files))).decode()
    creation = {"FunctionName": "f", "Runtime": "python3.11", "Handler": "main.main"}
    action = {"exec": {"kind": "python:default", "code": archive}}
    assert (
        api("POST /2015-03-31/functions", creation | {"Code": {"ZipFile": archive}}).status == 201
    )
    assert api("PUT /api/v1/namespaces/_/actions/g", action).status == 200
    assert api.functions["f"].files == api.functions["g"].files == files
    assert api("PUT /2015-03-31/functions/f/code", {"ZipFile": "AAAA"}).status == 400
    assert api("PUT /api/v1/namespaces/_/actions/h", {"exec": {"kind": "cobol"}}).status == 400


def test_a_later_deploy_wins_unless_it_is_invalid(api):
    async def overtake(later):
        deploys = [api.deployments.deploy(LARGE), api.deployments.deploy(later)]
        outcomes = await asyncio.gather(*deploys, return_exceptions=True)
        return [isinstance(outcome, BadInputError) for outcome in outcomes]

    assert api.runner.run(overtake(SMALL)) == [True, False]
    assert api.functions == {"f": SMALL}
    assert api.runner.run(overtake(Package("f", {}))) == [False, True]
    assert api.functions == {"f": LARGE}
    assert not api.deployments.is_deploying("f")


def test_a_worker_that_dies_fails_one_job_and_is_replaced(api):
    run = api.deployments.code_work.run
    with pytest.raises(RefusedError, match="deploy again"):
        api.runner.run(run(code_work.LARGE_BYTES, os._exit, 1))
    assert api.runner.run(run(code_work.LARGE_BYTES, os.getppid)) == os.getpid()


def test_closing_the_worker_does_not_wait_for_its_job(api):
    worker = WorkerProcess()

    async def close_during_a_job():
        pid = await worker.run(os.getpid)
        job = asyncio.create_task(worker.run(time.sleep, 10))
        await asyncio.sleep(0.05)
        worker.close()
        with pytest.raises(ChildProcessError):
            await job
        return pid

    assert not psutil.pid_exists(api.runner.run(close_during_a_job()))
