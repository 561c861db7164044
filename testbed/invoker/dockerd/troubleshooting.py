"""Says why a daemon cannot be reached, and what to do about it."""

import os
import shlex
import shutil
import ssl
from pathlib import Path

from testbed.invoker.dockerd.client import describe_error, root_cause
from testbed.invoker.dockerd.endpoint import Endpoint
from testbed.invoker.dockerd.ssh_tunnel import SshError, login_arguments

# Where each product puts its socket. macOS has no XDG_RUNTIME_DIR, and uses TMPDIR.
USUAL_SOCKETS = {
    "$HOME/.docker/run/docker.sock": "Docker Desktop",
    "$HOME/.docker/desktop/docker.sock": "Docker Desktop",
    "$HOME/.rd/docker.sock": "Rancher Desktop",
    "$HOME/.colima/default/docker.sock": "Colima",
    "$HOME/.config/colima/default/docker.sock": "Colima",
    "$HOME/.orbstack/run/docker.sock": "OrbStack",
    "$XDG_RUNTIME_DIR/docker.sock": "rootless Docker",
    "$XDG_RUNTIME_DIR/podman/podman.sock": "Podman",
    "$TMPDIR/podman/podman-machine-default-api.sock": "Podman",
    "/run/podman/podman.sock": "Podman",
    "/var/run/docker.sock": "Docker",
}
# By what ssh prints, in order of precedence
SSH_ADVICE = {
    "IDENTIFICATION HAS CHANGED": (
        "its host key has changed; if you know why, remove the old one with `ssh-keygen -R`"
    ),
    "Host key verification failed": "its host key is unknown; run `{login}` once to accept it",
    "Permission denied": (
        "it accepted no key, and testbed cannot ask for a password; "
        "use `ssh-copy-id`, or `ssh-add` for a key with a passphrase"
    ),
    "ssh: not found": "ssh is not installed; install OpenSSH's client",
}
USE_TLS = "set DOCKER_TLS_VERIFY=1, and DOCKER_CERT_PATH to the folder of its certificates"


def explain_unreachable(endpoint: Endpoint, error: BaseException) -> str:
    cause = root_cause(error)
    description = describe_error(error)
    if endpoint.scheme == "ssh":
        return _explain_ssh(endpoint, cause)
    if endpoint.tls and isinstance(cause, ssl.SSLError | ConnectionResetError | BrokenPipeError):
        return f"TLS with Docker at {endpoint.url} failed: {_explain_tls(endpoint, cause)}"
    if "HTTP request to an HTTPS server" in description:
        return f"Docker at {endpoint.url} expects TLS; {USE_TLS}"
    if isinstance(cause, PermissionError):
        problem = f"no permission to use Docker at {endpoint.url}"
        advice = "join the `docker` group and log in again, or use rootless Docker"
    else:
        problem = f"no Docker daemon answers at {endpoint.url} ({description})"
        advice = "start Docker, or use --engine process to run without containers"
    return "; ".join([problem, *_other_engines(endpoint)[:1], advice])


def _other_engines(chosen: Endpoint) -> list[str]:
    """Look for the sockets of engines that the user could choose. None is connected to."""
    chosen_path = os.path.realpath(chosen.url.removeprefix("unix://"))
    found = []
    for template, product in USUAL_SOCKETS.items():
        path = os.path.expandvars(template)
        is_usable = os.access(path, os.W_OK) and Path(path).is_socket()
        if is_usable and os.path.realpath(path) != chosen_path:
            setting = shlex.quote(f"unix://{os.path.normpath(path)}")
            found.append(f"{product} has a socket, which `export DOCKER_HOST={setting}` selects")
    if shutil.which("podman"):
        found.append("for Podman, `systemctl --user start podman.socket` or `podman machine start`")
    return found


def _explain_ssh(endpoint: Endpoint, cause: BaseException) -> str:
    if not isinstance(cause, SshError):
        return (
            f"ssh logged in, but no Docker daemon answers at {endpoint.url}; check that it runs "
            "there, that the user is in the `docker` group, and that sshd's AllowTcpForwarding "
            "and AllowStreamLocalForwarding are on"
        )
    login = shlex.join(["ssh", *(word for word in login_arguments(endpoint.url) if word != "--")])
    printed = str(cause).strip() or "ssh exited"
    last_line = printed.splitlines()[-1]
    for sign, advice in SSH_ADVICE.items():
        if sign in printed:
            return f"cannot log in to {endpoint.url}: {advice.format(login=login)}"
    return f"cannot log in to {endpoint.url} ({last_line}); `{login}` must work without a prompt"


def _explain_tls(endpoint: Endpoint, cause: OSError) -> str:
    assert endpoint.tls is not None
    if isinstance(cause, ssl.SSLCertVerificationError):
        detail = cause.verify_message.rstrip(".")
        if "mismatch" in detail:
            return f"its certificate is not for {endpoint.host}; use a name that it lists"
        if "expired" in detail or "not yet valid" in detail:
            return f"{detail}; check this machine's clock, or renew the daemon's certificate"
        trusted = endpoint.tls.ca or "the system"
        return f"{trusted} does not vouch for its certificate ({detail}); use the daemon's ca.pem"
    if getattr(cause, "reason", None) in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return "it does not speak TLS on this port; use its TLS port, or unset DOCKER_TLS_VERIFY"
    if not endpoint.tls.certificate:
        return "it wants a client's certificate; put cert.pem and key.pem beside ca.pem"
    return (
        f"it refused {endpoint.tls.certificate}; "
        "use a current certificate that the daemon's authority has signed"
    )
