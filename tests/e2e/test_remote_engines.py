"""One private daemon, which has no default bridge, reached by TLS and by SSH."""

import shutil
import subprocess

import psutil
import pytest

from testbed.invoker.engines.docker_daemon import find_daemon
from testbed.util.errors import UnavailableError
from tests.conftest import lacking
from tests.support.driver import eventually
from tests.support.engines import NETWORK_PROBE
from tests.support.remote_engines import SshServer, TlsDaemon, make_certificates

ECHO = "def main(params): return params"
LARGE = {"text": "0123456789" * 90_000}
MORE_THAN_SSHD_HAS_SESSIONS = 11


@pytest.fixture(scope="module")
def daemon(root, docker):
    with TlsDaemon({"bridge": "none"}) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def sshd(daemon, tmp_path_factory):
    if shutil.which("sshd") is None:
        lacking("openssh-server is not installed")
    with SshServer(tmp_path_factory.mktemp("ssh"), daemon.endpoint) as server:
        yield server


@pytest.fixture
def find(monkeypatch):
    """Looks for the daemon under some variables, as every command does, and returns its setup."""

    def find(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        return find_daemon()[1]

    return find


def test_by_tls_an_image_is_built_calls_are_served_and_down_needs_no_variables(daemon, cli):
    started = cli.up("--invokers", 1, "--policy", "cas", **daemon.variables)
    assert "Building the runtime's image" in started.stderr
    assert "has no default bridge" in started.stderr
    cli.deploy("echo", ECHO)
    assert cli.post("echo", LARGE).json() == LARGE

    cli.deploy("unplugged", NETWORK_PROBE, network="bridge")
    assert cli.post("unplugged").json() == {"interfaces": ["lo"], "host": None}
    network = daemon.api.inspect_network(daemon.api.create_network("own")["Id"])
    cli.deploy("plugged", NETWORK_PROBE, network="own")
    gateway = network["IPAM"]["Config"][0]["Gateway"]
    assert cli.post("plugged").json() == {"interfaces": ["eth0", "lo"], "host": gateway}

    cli("down")
    assert daemon.api.containers(all=True) == []


def test_by_ssh_calls_are_served_after_a_lost_login_and_down_leaves_no_login(daemon, sshd, cli):
    def logins():
        return psutil.Process(sshd.process.pid).children()

    cli.environment |= sshd.variables()
    cli.up("--invokers", 1, "--policy", "cas")
    cli.deploy("echo", ECHO)
    assert cli.post("echo", LARGE).json() == LARGE

    eventually(lambda: len(logins()) == 1)
    logins()[0].kill()
    eventually(lambda: cli.containers("echo") == [])
    eventually(lambda: cli.post("echo").is_success)
    eventually(lambda: cli.agrees_with(daemon.api))

    cli("down")
    assert daemon.api.containers(all=True) == []
    eventually(lambda: logins() == [])


def test_one_login_carries_many_connections(sshd, find):
    endpoint = find(sshd.variables()).endpoint
    connections = [endpoint.open_socket(60) for _ in range(MORE_THAN_SSHD_HAS_SESSIONS)]
    for connection in connections:
        connection.sendall(b"GET /_ping HTTP/1.1\r\nHost: docker\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 200"
    for connection in connections:
        connection.close()


def test_a_context_brings_its_own_certificates(daemon, find, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    (tmp_path / "config.json").write_text("{}")
    files = ",".join(f"{name}={daemon.certificates}/{name}.pem" for name in ("ca", "cert", "key"))
    command = ["docker", "context", "create", "far", "--docker", f"host={daemon.url},{files}"]
    subprocess.run(command, check=True, capture_output=True)
    setup = find({"DOCKER_HOST": "", "DOCKER_CONTEXT": "far"})
    assert setup.info.id.startswith(daemon.name)
    assert setup.tls.verifies


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ca": None}, "there is no .*ca.pem; set DOCKER_CERT_PATH"),
        ({"ca": "other/ca"}, "ca.pem does not vouch for its certificate"),
        ({"ca": "own/key"}, "ca.pem holds no certificate"),
        ({"cert": None, "key": None}, "it wants a client's certificate"),
        ({"cert": "other/cert", "key": "other/key"}, "it refused .*cert.pem"),
        ({"key": None}, "only one of cert.pem and key.pem"),
        ({"key": "other/key"}, "key.pem is not the key of cert.pem"),
        ({"cert": "own/key"}, "each must be in PEM form"),
    ],
)
def test_a_wrong_tls_file_is_named(daemon, find, tmp_path, changes, message):
    make_certificates(tmp_path / "other")
    (tmp_path / "own").symlink_to(daemon.certificates)
    sources = {"ca": "own/ca", "cert": "own/cert", "key": "own/key"} | changes
    for name, source in sources.items():
        if source:
            shutil.copy(tmp_path / f"{source}.pem", tmp_path / f"{name}.pem")
    with pytest.raises(UnavailableError, match=message):
        find(daemon.variables | {"DOCKER_CERT_PATH": tmp_path})


def test_a_wrong_tls_setting_is_named(daemon, sshd, find):
    by_name = daemon.url.replace("127.0.0.1", "localhost")
    with pytest.raises(UnavailableError, match="its certificate is not for localhost"):
        find(daemon.variables | {"DOCKER_HOST": by_name})
    with pytest.raises(UnavailableError, match="expects TLS; set DOCKER_TLS_VERIFY=1"):
        find(daemon.variables | {"DOCKER_TLS_VERIFY": ""})
    with pytest.raises(UnavailableError, match="does not speak TLS on this port"):
        find(daemon.variables | {"DOCKER_HOST": sshd.url.replace("ssh://root@", "tcp://")})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"known_host_key": None}, r"host key is unknown; run `ssh -p \d+ -l root 127.0.0.1` once"),
        ({"known_host_key": "stranger"}, "host key has changed"),
        ({"key": "stranger"}, "accepted no key"),
    ],
)
@pytest.mark.parametrize("path", ["", "/given.sock"])
def test_a_failed_login_is_named(sshd, find, keys, message, path):
    with pytest.raises(UnavailableError, match=message):
        find(sshd.variables(**keys) | {"DOCKER_HOST": sshd.url + path})


def test_a_login_with_no_daemon_behind_it_is_named(sshd, cli):
    variables = sshd.variables() | {"DOCKER_HOST": f"{sshd.url}{cli.folder}/none.sock"}
    [line] = cli("doctor", code=3, **variables).stderr.splitlines()
    assert "ssh logged in, but no Docker daemon answers" in line
