"""A runtime as a child process, which a real session drives with no testbed around it."""

import json
import os
import shutil
import subprocess
import sys
from typing import NamedTuple

from testbed.api.link.calls import CallOptions
from testbed.api.link.messages import Invoke
from testbed.functions.package import Package
from testbed.functions.runtimes import PYTHON, runtimes
from testbed.functions.validation import check_package
from testbed.invoker.environment import variables_for
from testbed.invoker.runtime_protocol import RuntimeSession
from testbed.scheduling.core.outcomes import Failure
from tests.conftest import lacking

UUID = "01234567-89ab-cdef-0123-456789abcdef"


class Answer(NamedTuple):
    result: bytes
    failure: Failure | None

    def json(self):
        return json.loads(self.result)


class BareRuntime:
    """Holds the process, and what its session has heard. It begins with the function loaded."""

    def __init__(self, folder, files, **settings):
        encoded_files = {path: text.encode() for path, text in files.items()}
        package = Package("f", encoded_files, **settings)
        check_package(package)
        runtime = runtimes()[package.recipe.runtime]
        program = sys.executable if runtime.name == PYTHON else shutil.which(runtime.program)
        if program is None:
            lacking(f"{runtime.program} is not installed")
        self.folder = folder / "function"
        self.answers = {}  # by request, in the order of their arrival
        self.failure = None
        self._is_loaded = False
        self._package = package
        self._log = folder / "log"
        self._session = RuntimeSession(self._write, self)
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [program, *runtime.arguments, runtime.folder / runtime.source, self.folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={},
            )
        self._read_until(lambda: self._is_loaded)

    def begin(self, request, event, **options):
        payload = json.dumps(event).encode()
        self._session.call(Invoke("c1", request, payload, UUID, CallOptions(**options)))

    def answer_to(self, request):
        """Returns None if the runtime fails first."""
        self._read_until(lambda: request in self.answers)
        return self.answers.get(request)

    def call(self, event=None, **options):
        request = f"r{len(self.answers)}"
        self.begin(request, event, **options)
        return self.answer_to(request)

    def log(self):
        return self._log.read_text()

    def stop(self):
        self.process.kill()
        self.process.communicate()

    def _write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def _read_until(self, condition):
        while not condition() and self.failure is None:
            data = os.read(self.process.stdout.fileno(), 2**16)
            assert data, f"the runtime exited: {self.log()}"
            self._session.data_received(data)

    # The `SessionListener` protocol

    def booted(self):
        self._session.load(self._package, variables_for(self._package, "c1", is_isolated=False))

    def loaded(self):
        self._is_loaded = True

    def replied(self, request, run_s, result, failure):
        self.answers[request] = Answer(result, failure)

    def failed(self, failure):
        self.failure = failure
