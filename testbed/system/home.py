"""The folder that holds one testbed's state, and how a command finds its testbed from there."""

import os
import re
import secrets
from pathlib import Path
from typing import Literal, Self

import msgspec
import platformdirs

from testbed.util.errors import BadInputError, UnavailableError
from testbed.util.files import read_text, write_atomically
from testbed.util.quantities import Size

MAX_TOKEN_SIZE = Size.parse("4Ki")
JOIN_VARIABLE = "TESTBED_JOIN"
NO_JOIN_TOKEN = {JOIN_VARIABLE: "", f"{JOIN_VARIABLE}_FILE": ""}  # hides one from a child process
TOKEN_PATTERN = re.compile(r"[!-~]+")  # printable ASCII with no spaces, to fit an HTTP header


class RunningTestbed(msgspec.Struct, kw_only=True):
    """The contents of `running.json`, which `up` writes for other commands and `down` removes."""

    format: Literal[1]
    url: str
    pid: int = msgspec.field(name="scheduler_pid")  # the supervisor's
    engine: msgspec.Raw  # an `EngineSetup`, which belongs to a higher layer
    has_died: bool = False  # The supervisor was found dead, and its leftovers have been cleared.


class Home:
    """The folder with a testbed's id, token, deployed functions, logs and calibrated costs."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.functions = self.path / "functions"
        self.state = self.path / "state"  # what one scheduler leaves for the next
        self.logs = self.path / "logs"
        self.costs = self.path / "costs.json"
        self.scratch = self.path / "scratch"
        self.credentials = self.path / "credentials"  # of a scheduler with TLS
        self.ca_bundles = self.path / "ca-bundles"
        self.lock = self.path / "lock"
        self._id_file = self.path / "id"
        self._running_file = self.path / "running.json"
        self._token_file = self.path / "token"

    @classmethod
    def default(cls) -> Self:
        configured = os.environ.get("TESTBED_HOME")
        if not configured:
            return cls(platformdirs.user_state_path("testbed"))
        try:
            return cls(Path(configured).expanduser())
        except RuntimeError:
            raise BadInputError(f"TESTBED_HOME: {configured} is under no user's home") from None

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.logs.mkdir(exist_ok=True)
        except OSError as error:
            raise self._unusable_error(error) from None

    def testbed_id(self) -> str:
        """The id never changes, so that what an earlier testbed left behind can still be found."""
        if not self._id_file.exists():
            write_atomically(self._id_file, secrets.token_hex(6).encode())
        return self._id_file.read_text().strip()

    def new_token(self) -> str:
        token = secrets.token_urlsafe(32)
        write_atomically(self._token_file, token.encode())
        return token

    def token(self) -> str:
        if not self._token_file.exists():
            return ""
        return self._token_file.read_text().strip()

    def running(self) -> RunningTestbed | None:
        """What `up` recorded, if anything. The testbed may have died since."""
        try:
            return msgspec.json.decode(self._running_file.read_bytes(), type=RunningTestbed)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._unusable_error(error) from None
        except msgspec.DecodeError as error:
            message = f"{self._running_file} is damaged ({error}); delete it"
            raise UnavailableError(message) from None

    def is_in_use(self) -> bool:
        return self._running_file.exists()

    def mark_running(self, running: RunningTestbed) -> None:
        write_atomically(self._running_file, msgspec.json.encode(running))

    def mark_stopped(self) -> None:
        self._running_file.unlink(missing_ok=True)
        self._token_file.unlink(missing_ok=True)

    def _unusable_error(self, error: OSError) -> UnavailableError:
        return UnavailableError(
            f"cannot keep state in {self.path}: {error.strerror}; "
            "set TESTBED_HOME to a folder that you can write to"
        )


def secret_from_environment(variable: str) -> str:
    """Reads VARIABLE, or else VARIABLE_FILE, since Swarm hands out secrets as files."""
    secret = os.environ.get(variable, "").strip()
    secret_file = os.environ.get(f"{variable}_FILE")
    if secret_file and not secret:
        try:
            return read_text(Path(secret_file), MAX_TOKEN_SIZE).strip()
        except BadInputError as error:
            raise BadInputError(f"{variable}_FILE: {error}") from None
    return secret


def has_join_token() -> bool:
    return any(os.environ.get(name) for name in NO_JOIN_TOKEN)


def token_from_environment() -> str:
    return secret_from_environment("TESTBED_TOKEN")


def check_secret(secret: str, source: str) -> str:
    if not TOKEN_PATTERN.fullmatch(secret):
        raise BadInputError(
            f"set {source} to a long secret with no spaces; `openssl rand -hex 32` makes one"
        )
    return secret


def url_from_environment() -> str:
    return os.environ.get("TESTBED_URL", "").rstrip("/")


def locate_testbed() -> tuple[str, str]:
    """The URL and token of the testbed at TESTBED_URL, or else of the one that `up` started."""
    url = url_from_environment()
    token = token_from_environment()
    home = Home.default()
    running = home.running()
    if running is not None and url in ("", running.url):
        if running.has_died:
            raise UnavailableError(
                f"the scheduler was killed or crashed, and did not come back (see {home.logs}); "
                "`testbed up` brings the testbed back with its functions"
            )
        return running.url, token or home.token()
    if not url:
        raise UnavailableError("no testbed is up; start one with `testbed up`, or set TESTBED_URL")
    return url, token  # This home's token must not be sent to another testbed.
