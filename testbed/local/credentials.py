"""The folder with a scheduler's certificate, key, secret and join token, which outlast it."""

import re
import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple, Self

import psutil

from testbed.api.tls.identity import Identity
from testbed.api.tls.join_token import JoinToken
from testbed.api.tls.self_signed import make_certificate_and_key
from testbed.api.tls.trust import fingerprint_of
from testbed.system.home import MAX_TOKEN_SIZE, check_secret, token_from_environment
from testbed.util.constants import ALL_ADDRESSES, LOOPBACK, MAX_PORT
from testbed.util.errors import BadInputError
from testbed.util.files import read_text, write_atomically
from testbed.util.text import format_list

HOST_PATTERN = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*", re.ASCII)
ADDRESS_PATTERN = re.compile(rf"(?P<host>{HOST_PATTERN.pattern})(:(?P<port>\d{{1,5}}))?", re.ASCII)
# The bridges of containers and virtual machines, which no other machine can reach.
LOCAL_INTERFACES = ("docker", "br-", "veth", "virbr", "podman", "cni", "lxc", "lxd", "bridge")


class Advertised(NamedTuple):
    """The address at which others reach the API. What is not given is worked out."""

    host: str = ""
    port: int = 0

    @classmethod
    def parse(cls, text: str | None) -> Self:
        if text is None:
            return cls()
        match = ADDRESS_PATTERN.fullmatch(text.lower())
        if not match or match["host"] == ALL_ADDRESSES or int(match["port"] or 0) > MAX_PORT:
            raise BadInputError(
                f"--advertise takes a name or an IPv4 address that other machines can reach, "
                f"such as 10.0.0.5 or lab.example:8640, and not {text!r}"
            )
        return cls(match["host"], int(match["port"] or 0))


@dataclass(frozen=True)
class Credentials:
    identity: Identity
    host: str
    join_token: JoinToken


class CredentialsFolder:
    """Makes what is missing and keeps the rest, so that the join token stays the same."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.join_token_file = path / "join-token"
        self._certificate_file = path / "certificate.pem"
        self._key_file = path / "key.pem"
        self._secret_file = path / "token"

    def prepare(
        self, bind: str, port: int, advertised: Advertised, own_identity: Identity | None = None
    ) -> Credentials:
        """`bind` and `port` are where the API listens."""
        secret = self._secret()
        advice = "give --advertise a name that it lists"
        try:
            self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise BadInputError(f"cannot make the folder {self._path}: {error.strerror}") from None
        if own_identity is None:
            host = advertised.host or self._default_host(bind)
            identity = self._stored_identity(host)
            advice += ", or delete it to get a new certificate and a new join token"
        else:
            identity = own_identity
            host = advertised.host or _host_named_by(identity, bind)
        identity.check_is_for(host, advice)

        address = f"{host}:{advertised.port or port}"
        join_token = JoinToken(address, secret, fingerprint_of(identity.anchor))
        _write(self._secret_file, f"{secret}\n")
        _write(self.join_token_file, f"{join_token.encode()}\n")
        return Credentials(identity, host, join_token)

    def _secret(self) -> str:
        if secret := token_from_environment():
            return check_secret(secret, "TESTBED_TOKEN")
        if self._secret_file.exists():
            secret = read_text(self._secret_file, MAX_TOKEN_SIZE).strip()
            return check_secret(secret, str(self._secret_file))
        return secrets.token_hex(24)

    def _stored_identity(self, host: str) -> Identity:
        if not self._certificate_file.exists():
            hosts = [host, "localhost", LOOPBACK, socket.gethostname(), *_reachable_addresses()]
            certificate, key = make_certificate_and_key(filter(HOST_PATTERN.fullmatch, hosts))
            _write(self._key_file, key)  # first, so that a certificate always has its key
            _write(self._certificate_file, certificate)
        return Identity(self._certificate_file, self._key_file)

    def _default_host(self, bind: str) -> str:
        if bind != ALL_ADDRESSES:
            return bind
        last_host = self._last_host()
        if last_host not in ("", LOOPBACK):
            return last_host
        addresses = _reachable_addresses()
        if len(addresses) > 1:
            raise BadInputError(
                f"this machine has the addresses {format_list(addresses)}; "
                "give --advertise the one that other machines should use"
            )
        return addresses[0] if addresses else LOOPBACK

    def _last_host(self) -> str:
        with suppress(BadInputError):
            text = read_text(self.join_token_file, MAX_TOKEN_SIZE)
            host, _, _ = JoinToken.parse(text, str(self.join_token_file)).address.partition(":")
            return host
        return ""


def _host_named_by(identity: Identity, bind: str) -> str:
    if bind != ALL_ADDRESSES and identity.is_for(bind):
        return bind
    names = list(filter(HOST_PATTERN.fullmatch, identity.names))
    if not names:
        raise BadInputError(
            f"{identity.certificate_file} names no single host; "
            "give --advertise the name that other machines should use"
        )
    other_names = [name for name in names if name not in ("localhost", LOOPBACK)]
    return (other_names or names)[0]


def _reachable_addresses() -> list[str]:
    """This machine's IPv4 addresses that another machine might reach."""
    states = psutil.net_if_stats()
    found = []
    for name, entries in psutil.net_if_addrs().items():
        if name in states and states[name].isup and not name.startswith(LOCAL_INTERFACES):
            found += [
                ip_address(entry.address) for entry in entries if entry.family == socket.AF_INET
            ]
    return [str(address) for address in found if not (address.is_loopback or address.is_link_local)]


def _write(path: Path, text: str) -> None:
    write_atomically(path, text.encode(), durable=True)
