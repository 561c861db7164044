"""Rarer set-ups, each on a private daemon. Only `make test-engines` runs these."""

import asyncio
import hashlib
import json
import shutil
import time
from pathlib import Path, PurePosixPath

import pytest
from msgspec.structs import replace

from testbed.functions.package import Package
from testbed.functions.recipe import NO_RUNTIME, Recipe
from testbed.invoker.dockerd.traits import DOCKER_DESKTOP
from testbed.invoker.engines import docker as docker_engine
from testbed.invoker.engines.docker import DockerEngine
from testbed.invoker.engines.docker_daemon import find_daemon
from testbed.invoker.images.archive import archive_of
from testbed.util.errors import BadInputError
from tests.support.driver import SLEEPER, error_of
from tests.support.engines import CurrentDocker, PrivateDaemon
from tests.support.remote_engines import SshServer
from tests.support.wheels import write_wheel


@pytest.fixture(scope="module")
def current_docker(newer_packages):
    with CurrentDocker(newer_packages) as daemon:
        yield daemon


@pytest.fixture
def setup(current_docker, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", current_docker.endpoint)
    return DockerEngine.prepare(print)


def tar_of(files):
    with archive_of({PurePosixPath("/", name): data for name, data in files.items()}) as archive:
        return archive.read()


def load_foreign_image(api, tag):
    """Its program is this machine's, so it runs with no emulator."""
    layer = tar_of({"busybox": Path(shutil.which("busybox")), "index.html": b"foreign"})
    config = {
        "os": "linux",
        "architecture": "s390x",
        "config": {"Cmd": ["/busybox", "sh", "-c", "exec /busybox httpd -f -p $PORT"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]
    documents = {"config.json": config, "manifest.json": manifest}
    files = {name: json.dumps(document).encode() for name, document in documents.items()}
    list(api.load_image(tar_of(files | {"layer.tar": layer})))


def test_a_foreign_image_is_built_on_with_a_warning_and_served(current_docker, setup, cli):
    load_foreign_image(current_docker.api, "foreign:1")
    said = []
    recipe = Recipe(NO_RUNTIME, "foreign:1", has_relay=True, is_whole_image=True)
    image = DockerEngine(setup, "test").build(recipe, said.append)
    assert current_docker.api.inspect_image(image)["Architecture"] == "s390x"
    assert "foreign:1 is for linux/s390x" in said[0]

    cli.up("--invokers", 1, DOCKER_HOST=current_docker.endpoint)
    cli("deploy", "page", "--image", "foreign:1", "--protocol", "http")
    assert cli.http.get(f"{cli.gateway_url}/fn/page/").text == "foreign"


def test_an_images_size_is_alike_in_both_stores(setup, monkeypatch):
    def size_on(setup):
        return asyncio.run(DockerEngine(setup, "test").image_size(setup.image))

    monkeypatch.undo()
    assert size_on(setup) == pytest.approx(size_on(DockerEngine.prepare(print)), rel=0.15)


def test_only_docker_desktop_is_woken_and_no_container_stays(current_docker, setup, monkeypatch):
    def starts_during_prepare():
        since = time.time()
        DockerEngine.prepare(print)
        events = current_docker.api.events(since, time.time(), {"event": "start"}, decode=True)
        return len(list(events))

    assert starts_during_prepare() == 0
    desktop = replace(setup, traits=replace(setup.traits, product=DOCKER_DESKTOP))
    monkeypatch.setattr(docker_engine, "find_daemon", lambda: (find_daemon()[0], desktop))
    assert starts_during_prepare() == 1
    assert current_docker.api.containers(all=True) == []


def test_by_ssh_doctor_describes_the_engine_a_platform_is_emulated_and_a_soak_is_refused(
    current_docker, setup, cli, tmp_path_factory
):
    with SshServer(tmp_path_factory.mktemp("ssh"), current_docker.endpoint) as sshd:
        cli.environment |= sshd.variables()
        report = cli("doctor")
        assert "containerd image store, cgroup v" in report.stdout
        assert "is on another machine" in report.stderr
        assert "cannot use an engine that is remote" in cli("soak", code=3).stderr

        cli.up("--invokers", 2, "--platform", "hosts")
        cli.deploy("sleeper", SLEEPER)
        assert cli.post("sleeper", {}).is_success
        assert "Host:" not in cli("status").stdout
        cli("down")
        assert current_docker.api.containers(all=True) == []


def test_under_userns_remap_pip_runs_in_a_container(root, docker, cli, tmp_path):
    write_wheel(tmp_path / "wheels", "tool", "ANSWER = 42")
    [wheel] = (tmp_path / "wheels").iterdir()
    files = {
        "main.py": b"import tool\ndef main(params): return tool.ANSWER",
        "requirements.txt": f"--no-index\n./{wheel.name}".encode(),
        wheel.name: wheel.read_bytes(),
    }
    with PrivateDaemon({"userns-remap": "nobody:nogroup"}) as daemon:
        cli.up("--invokers", 1, DOCKER_HOST=daemon.endpoint, PIP_INDEX_URL="http://127.0.0.1:1/")
        [base] = daemon.api.images("testbed-host-python")[0]["RepoTags"]
        cli.client.deploy(Package("packaged", files, image=base))
        assert cli.post("packaged").json() == 42

        files["requirements.txt"] = b"--no-index\nabsent"
        with pytest.raises(BadInputError, match="PIP_INDEX_URL is on this machine's loopback"):
            cli.client.deploy(Package("packaged", files, image=base))

        cli.deploy("sharing", SLEEPER, network="host")
        refusal = cli.post("sharing")
        assert error_of(refusal) == (502, "init_failed")
        assert "user namespaces" in refusal.text
        cli("down")
