"""What it takes to reach a private daemon by TLS or by SSH, on loopback."""

import os
import shutil
import socket
import subprocess
from contextlib import suppress

from tests.support.driver import eventually, free_port
from tests.support.engines import PrivateDaemon

# dockerd takes its listening socket as it would from systemd, so that it is on the tests' loopback.
INHERIT_LISTENER = """
exec 3<&0 </dev/null
export LISTEN_FDS=1 LISTEN_PID=$$
"""
SSHD_CONFIG = """
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host
AuthorizedKeysFile {folder}/user.pub
AuthenticationMethods publickey
StrictModes no
PidFile none
PermitUserRC no
SetEnv DOCKER_HOST={docker_host} HOME={folder}
"""
# sshd insists on a folder in /run, so it is given a /run of its own.
START_SSHD = 'mount -t tmpfs tmpfs /run && mkdir -m 755 /run/sshd && exec "$@"'
SSH_WRAPPER = """#!/bin/sh
exec {ssh} -F /dev/null -o IdentitiesOnly=yes -o IdentityAgent=none -i {key} \\
  -o UserKnownHostsFile={known_hosts} -o GlobalKnownHostsFile=/dev/null "$@"
"""


def make_certificates(folder):
    """Writes an authority, and a daemon's and a client's certificates, as Docker's docs do."""
    folder.mkdir()

    def issue(certificate, key, *options):
        command = ["openssl", "req", "-x509", "-nodes", "-subj", f"/CN={certificate}"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-out", f"{certificate}.pem", "-keyout", f"{key}.pem", *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    signed = ["-CA", "ca.pem", "-CAkey", "ca-key.pem", "-addext", "basicConstraints=CA:FALSE"]
    issue("ca", "ca-key")
    issue("server", "server-key", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    issue("cert", "key", *signed, "-addext", "extendedKeyUsage=clientAuth")
    return folder


class TlsDaemon(PrivateDaemon):
    """A private daemon that also listens at `url`, for clients with the files in `certificates`."""

    def __init__(self, config):
        super().__init__(config)
        self.certificates = make_certificates(self.folder / "certificates")
        self._script += INHERIT_LISTENER
        self._input = socket.create_server(("127.0.0.1", 0))
        self.url = f"tcp://127.0.0.1:{self._input.getsockname()[1]}"
        self.variables = {
            "DOCKER_HOST": self.url,
            "DOCKER_TLS_VERIFY": "1",
            "DOCKER_CERT_PATH": str(self.certificates),
        }

    def __exit__(self, *_):
        super().__exit__()
        self._input.close()

    def _command(self):
        files = {"tlscacert": "ca", "tlscert": "server", "tlskey": "server-key"}
        options = [f"--{option}={self.certificates}/{name}.pem" for option, name in files.items()]
        return [*super()._command(), "--host=fd://", "--tlsverify", *options]


class SshServer:
    """An sshd with keys of its own, on whose side `docker` uses the daemon at `docker_host`."""

    def __init__(self, folder, docker_host):
        self._folder = folder
        self._port = free_port()
        self.url = f"ssh://root@127.0.0.1:{self._port}"
        for key in ("host", "user", "stranger"):
            command = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key]
            subprocess.run(command, check=True)
        config = SSHD_CONFIG.format(port=self._port, folder=folder, docker_host=docker_host)
        (folder / "sshd_config").write_text(config)

    def __enter__(self):
        sshd = [shutil.which("sshd"), "-D", "-f", self._folder / "sshd_config"]
        command = ["unshare", "--mount", "sh", "-c", START_SSHD, "sh", *sshd]
        self.process = subprocess.Popen([*command, "-E", self._folder / "log"])
        eventually(self._is_listening)
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()

    def variables(self, key="user", known_host_key="host"):
        """Variables under which `ssh` uses these keys, and nothing of the user's own."""
        folder = self._folder / f"{key}-{known_host_key}"
        folder.mkdir(exist_ok=True)
        known_hosts = folder / "known_hosts"
        if known_host_key:
            public_key = (self._folder / f"{known_host_key}.pub").read_text()
            known_hosts.write_text(f"[127.0.0.1]:{self._port} {public_key}")
        wrapper = SSH_WRAPPER.format(
            ssh=shutil.which("ssh"), key=self._folder / key, known_hosts=known_hosts
        )
        (folder / "ssh").write_text(wrapper)
        (folder / "ssh").chmod(0o755)
        return {"DOCKER_HOST": self.url, "PATH": f"{folder}:{os.environ['PATH']}"}

    def _is_listening(self):
        assert self.process.poll() is None, (self._folder / "log").read_text()
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", self._port)):
            return True
