"""`deploy --watch`: deploys a function whenever its files are saved, and prints its logs."""

import time
from collections.abc import Callable
from contextlib import suppress
from threading import Thread

from testbed.api.client import Client
from testbed.cli.minimums import wait_for_minimum
from testbed.cli.output import notify
from testbed.functions.changes import FileWatcher
from testbed.functions.package import Package
from testbed.util.errors import BadInputError, UnavailableError, UserFacingError

POLL_INTERVAL_S = 0.05
RECONNECT_INTERVAL_S = 0.5
# The next save waits only this long for a running deploy, whose code may hang while it loads.
MAX_WAIT_FOR_DEPLOY_S = 1.0
END_OF_LOG = 10**15  # a position past every line, so that only new lines are printed


class EditLoop:
    """Watches one function's files, and deploys the latest code that could be read.

    Each deploy is a thread, so that logs and saves are still noticed while the code loads.
    """

    def __init__(
        self,
        package: Package,
        read_package: Callable[[], Package],
        files: FileWatcher,
        on_first_deploy: Callable[[Client, Package], None],
    ) -> None:
        self._package = package
        self._read_package = read_package
        self._files = files
        self._on_first_deploy: Callable[[Client, Package], None] | None = on_first_deploy
        self._needs_deploy = True
        self._has_failed = False  # Saving the same code then tries it again.
        self._deploy: Thread | None = None
        self._deploy_began_at = 0.0

    def run(self) -> None:
        """Ends only with Ctrl-C, or with an error if the testbed is down at the start."""
        with Client.from_environment() as client:
            log_position = client.logs(start=END_OF_LOG).next
        notify(f"Watching the files of {self._package.name}. Ctrl-C stops, and leaves it deployed.")
        while True:
            try:
                with Client.from_environment() as client:
                    self._watch(client, log_position)
            except UserFacingError as error:
                notify(f"Waiting for the testbed: {error}")
            log_position = self._wait_for_testbed()

    def _watch(self, client: Client, log_position: int) -> None:
        while True:
            began_at = time.monotonic()
            if self._files.has_changed():
                self._reread_package()
            scan_s = time.monotonic() - began_at
            if self._needs_deploy and self._may_begin_deploy():
                self._begin_deploy()
            page = client.logs(start=log_position)
            log_position = page.next
            for line in page.entries:
                if line.function == self._package.name:
                    print(line, flush=True)
            # A large folder is slow to scan, and should not take a whole core.
            time.sleep(min(max(POLL_INTERVAL_S, scan_s), RECONNECT_INTERVAL_S))

    def _wait_for_testbed(self) -> int:
        """Returns the position of the next log line, once the testbed is back.

        It may come back on another port, and without the function.
        """
        while True:
            time.sleep(RECONNECT_INTERVAL_S)
            with suppress(UserFacingError), Client.from_environment() as client:
                status = client.status()
                if status.ready_invokers:
                    revisions = {function.revision for function in status.functions}
                    self._needs_deploy = self._package.spec().revision not in revisions
                    log_position = client.logs(start=END_OF_LOG).next
                    notify("The testbed is back.")
                    return log_position

    def _reread_package(self) -> None:
        try:
            package = self._read_package()
        except BadInputError as error:
            self._report_failure(error)
            return
        if package != self._package or self._has_failed:
            self._package = package
            self._needs_deploy = True

    def _may_begin_deploy(self) -> bool:
        if self._deploy is None or not self._deploy.is_alive():
            return True
        return time.monotonic() - self._deploy_began_at > MAX_WAIT_FOR_DEPLOY_S

    def _begin_deploy(self) -> None:
        self._needs_deploy = False
        self._has_failed = False
        self._deploy_began_at = time.monotonic()
        self._deploy = Thread(target=self._deploy_or_report, args=[self._package], daemon=True)
        self._deploy.start()

    def _deploy_or_report(self, package: Package) -> None:
        began_at = time.monotonic()
        try:
            with Client.from_environment() as client:
                client.deploy_after_trial(package)
                self._announce(client, package, time.monotonic() - began_at)
        except (BadInputError, UnavailableError) as error:
            if package is self._package:  # Otherwise a later save has taken its place.
                self._report_failure(error)

    def _announce(self, client: Client, package: Package, took_s: float) -> None:
        try:
            if package.min_containers:
                wait_for_minimum(client, package.name)
        except UserFacingError as error:
            notify(f"error: {error}")
            return
        on_first_deploy, self._on_first_deploy = self._on_first_deploy, None
        if on_first_deploy is None:
            print(f"{time.strftime('%T')} Deployed {package.name} in {took_s:.1f} s.", flush=True)
        else:
            on_first_deploy(client, package)

    def _report_failure(self, error: UserFacingError) -> None:
        self._has_failed = True
        notify(f"{time.strftime('%T')} error: {error}")
        notify("That was not deployed, and any earlier code is still serving. Save again to retry.")
