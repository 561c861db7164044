"""Reads which daemon the user has chosen, from the same variables and contexts as `docker`."""

import os
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from docker.context import ContextAPI

from testbed.invoker.dockerd.endpoint import Endpoint, TlsFiles
from testbed.util.errors import UnavailableError

DEFAULT_SOCKET = "/var/run/docker.sock"
PLAIN_PORT = 2375
TLS_PORT = 2376
TCP_SCHEMES = ("tcp", "http", "https")


def chosen_endpoint() -> Endpoint:
    url = os.environ.get("DOCKER_HOST", "").strip()
    endpoint = _from_variables(url) if url else _from_context(os.environ.get("DOCKER_CONTEXT"))
    try:
        _ = endpoint.tls_context
    except (ssl.SSLError, PermissionError) as error:
        raise UnavailableError(_explain_bad_files(endpoint, error)) from None
    return endpoint


def parse_endpoint(url: str, tls: TlsFiles | None = None) -> Endpoint:
    """Fill in what `docker` lets a user leave out."""
    scheme, _, address = url.removeprefix("http+").rpartition("://")
    if scheme == "unix":
        return Endpoint(f"unix://{Path(address or DEFAULT_SOCKET).absolute()}")
    if scheme not in ("", "ssh", *TCP_SCHEMES) or address.startswith("/"):
        raise UnavailableError(f"Docker's address {url} must begin with unix://, tcp:// or ssh://")
    try:
        parts = urlsplit(f"//{address}")
        port = parts.port or (TLS_PORT if tls else PLAIN_PORT)
    except ValueError as error:
        raise UnavailableError(f"Docker's address {url} is not valid: {error}") from None
    if scheme == "ssh":
        if parts.password:
            raise UnavailableError("an ssh:// address cannot hold a password; log in with a key")
        return Endpoint(url)
    host = parts.hostname or "127.0.0.1"
    return Endpoint(f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}", tls)


def _from_variables(url: str) -> Endpoint:
    verifies = bool(os.environ.get("DOCKER_TLS_VERIFY")) or url.startswith("https:")
    uses_tls = verifies or bool(os.environ.get("DOCKER_TLS"))
    if not uses_tls or parse_endpoint(url).scheme != "tcp":
        return parse_endpoint(url)
    named = os.environ.get("DOCKER_CERT_PATH") or os.environ.get("DOCKER_CONFIG") or "~/.docker"
    folder = Path(named).expanduser().absolute()
    files = _files_in(folder, verifies)
    if verifies and not files.ca:
        raise UnavailableError(
            f"Docker at {url} is to be verified, but there is no {folder / 'ca.pem'}; "
            "set DOCKER_CERT_PATH to the folder with ca.pem, cert.pem and key.pem"
        )
    return parse_endpoint(url, files)


def _from_context(name: str | None) -> Endpoint:
    """Unlike in docker-py, an unknown context is an error and not the default."""
    context = ContextAPI.get_context(name)
    if context is None:
        chosen = f"the Docker context {name!r}" if name else "the current Docker context"
        raise UnavailableError(f"{chosen} does not exist; `docker context ls` lists them")
    skips_verifying = context.endpoints["docker"]["SkipTLSVerify"]
    files = _files_in(Path(context.tls_path, "docker").absolute(), not skips_verifying)
    uses_tls = files.ca or files.certificate or skips_verifying
    return parse_endpoint(str(context.Host), files if uses_tls else None)


def _files_in(folder: Path, verifies: bool) -> TlsFiles:
    paths = [folder / name for name in ("ca.pem", "cert.pem", "key.pem")]
    ca, certificate, key = (str(path) if os.access(path, os.F_OK) else "" for path in paths)
    if bool(certificate) != bool(key):
        raise UnavailableError(f"{folder} has only one of cert.pem and key.pem; Docker needs both")
    return TlsFiles(ca, certificate, key, verifies)


def _explain_bad_files(endpoint: Endpoint, error: OSError) -> str:
    assert endpoint.tls is not None
    folder = Path(endpoint.tls.ca or endpoint.tls.certificate).parent
    reason = getattr(error, "reason", None)
    if isinstance(error, PermissionError):
        cause = "no permission to read them"
    elif reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
        cause = "key.pem is not the key of cert.pem"
    elif reason == "NO_CERTIFICATE_OR_CRL_FOUND":
        cause = "ca.pem holds no certificate in PEM form"
    else:
        cause = "each must be in PEM form, and key.pem must have no passphrase"
    return f"cannot use the TLS files for Docker in {folder}: {cause}"
