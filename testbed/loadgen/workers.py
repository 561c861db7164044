"""How many Locust workers send a schedule, where they run, and the commands that start them."""

import os
import site
import socket
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

from testbed.api.endpoint import Endpoint
from testbed.util.constants import LOOPBACK
from testbed.util.errors import BadInputError

OPEN_LOOP_LOCUSTFILE = Path(__file__).parent / "in_locust" / "open_loop.py"
DEFAULT_MASTER_PORT = 5557  # Locust's own default
JOIN_TIMEOUT_S = 300  # as long as a Locust worker keeps trying to reach its master


class Address(NamedTuple):
    """Where Locust's master listens for workers."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse HOST or HOST:PORT, and resolve the host to an IP address."""
        try:
            parts = urlsplit(f"//{text}")
            if not parts.hostname or parts.path:
                raise ValueError
            return cls(socket.gethostbyname(parts.hostname), parts.port or DEFAULT_MASTER_PORT)
        except ValueError:
            raise BadInputError(
                f"{text!r} is not an address like 10.0.0.5:{DEFAULT_MASTER_PORT}"
            ) from None
        except OSError as error:
            raise BadInputError(f"cannot find the host of {text}: {error.strerror}") from None

    def check_free(self) -> Self:
        """Bind the address briefly, to check that it is free and to turn port 0 into a real one."""
        try:
            with socket.create_server(self) as probe:
                _, port = probe.getsockname()
        except OSError as error:
            cause, _, _ = str(error.strerror).partition(" (")  # the rest repeats the address
            raise BadInputError(f"cannot listen on {self.host}:{self.port}: {cause}") from None
        return self._replace(port=port)


@dataclass(frozen=True)
class Workers:
    """The workers of a run. They are forked on this machine, unless `listen` is set."""

    count: int = 1
    listen: Address | None = None  # where `testbed worker` joins from other machines

    def master_options(self) -> list[str]:
        count = str(self.count)
        options = ["--users", count, "--spawn-rate", count]  # one user on each worker, at once
        if self.listen is None and self.count == 1:
            return options  # a single process is both master and worker
        host, port = self.listen or Address(LOOPBACK, 0).check_free()
        options += ["--master-bind-host", host, "--master-bind-port", str(port)]
        options += ["--expect-workers-max-wait", str(JOIN_TIMEOUT_S)]
        if self.listen:
            options += ["--master", "--expect-workers", count]
        else:
            options += ["--processes", count, "--master-port", str(port)]
        return options


ONE_WORKER = Workers()


def worker_options(master: Address, processes: int) -> list[str]:
    options = ["--worker", "--master-host", master.host, "--master-port", str(master.port)]
    if processes > 1:
        options += ["--processes", str(processes)]
    return options


def open_loop_popen_arguments(
    options: list[str], endpoint: Endpoint, folder: Path
) -> dict[str, Any]:
    """Return the `Popen` arguments that run the open-loop locustfile, as master or as worker.

    The caller must add a pipe as standard input. Locust exits when that pipe closes.
    """
    command = [sys.executable, "-P", "-m", "locust", "-f", str(OPEN_LOOP_LOCUSTFILE), "--headless"]
    command += ["--only-summary", "--exit-code-on-error", "0", *options]
    # The user's own Locust settings must not affect this run, so hide both their variables and
    # their ~/.locust.conf. Moving HOME would also hide packages from `pip install --user`.
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("LOCUST_")
    }
    environment["HOME"] = str(folder)
    environment["PYTHONUSERBASE"] = site.getuserbase()
    environment |= endpoint.variables_in_another_folder()
    return {"args": command, "cwd": folder, "env": environment}
