"""A function finds in its image what it finds in a virtual environment, or under plain `node`.

A test runs a probe from `image_probes` both ways, and compares the results.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import venv
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from testbed.functions.code import read_code
from testbed.functions.package import Package
from testbed.invoker.engines.docker import DockerEngine
from testbed.util.errors import BadInputError
from tests.conftest import lacking
from tests.support.driver import containers_of, eventually
from tests.support.wheels import write_wheel

PROBES = Path(__file__).parent / "image_probes"
CALL_IN_PYTHON = "import json, main; print(json.dumps(main.main({params})))"
CALL_IN_NODE = "require('./main.js').main().then((result) => console.log(JSON.stringify(result)))"

REQUIREMENTS = "--no-index\r\n-f wheels\r\ntool\r\ndataclasses\r\n-e ./own\r\n"
TOOL_SOURCE = "def answer(): return 42\ndef main(): print(answer())"
TOOL_FILES = {
    "tool-1.0.dist-info/entry_points.txt": "[console_scripts]\ntool = tool:main",
    "tool-1.0.data/scripts/tool-script": "#!python\nimport tool; tool.main()",
    "tool-1.0.data/data/share/tool/data.txt": "some data",
    "tool.pth": "import os; os.environ['SET_BY_PTH_FILE'] = 'yes'",
    "plugins/one.py": "NAME = 'one'",
}
# A project with a build backend of its own, so that installing it needs no package index.
OWN_PROJECT = {
    "pyproject.toml": "[build-system]\nrequires=[]\nbuild-backend='backend'\nbackend-path=['.']",
    "backend.py": """
import os, shutil, zipfile
def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    path = shutil.copy("own-1.0-py3-none-any.whl", wheel_directory)
    with zipfile.ZipFile(path, "a") as wheel:
        wheel.writestr("own.pth", os.path.abspath("src"))
    return os.path.basename(path)
""",
    "src/editable.py": "",
    "notes.txt": "beside the source",
}
# Like many images, this one keeps its packages in a virtual environment.
BASE_WITH_PACKAGES = """
FROM {parent}
RUN python3 -m venv --without-pip --system-site-packages /app \
 && cd /app/lib/*/site-packages && touch tool.py only_in_base.py
ENV PATH=/app/bin:$PATH
"""
REGISTRY_CONFIG = """
version: 0.1
storage: {{filesystem: {{rootdirectory: {folder}}}}}
http: {{addr: '{address}'}}
"""


def run_outside(command, folder, program_folder):
    environment = {"PATH": f"{program_folder}:{os.defpath}", "LANG": "C.UTF-8"}
    return json.loads(subprocess.check_output(command, cwd=folder, env=environment))


def run_inside(cli, files, params=None, **settings):
    cli.client.deploy(Package("probe", files, **settings))
    response = cli.post("probe", params)
    assert response.is_success, response.text
    return response.json()


@pytest.fixture
def registry(tmp_path):
    """The address of an empty registry on loopback."""
    if shutil.which("docker-registry") is None:
        lacking("docker-registry is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    config = tmp_path / "registry.yml"
    config.write_text(REGISTRY_CONFIG.format(folder=tmp_path / "blobs", address=address))

    def is_up():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{address}/v2/", trust_env=False).is_success

    command = ["docker-registry", "serve", config]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(is_up)
            yield address
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def docker_cli(module_cli):
    module_cli.up("--invokers", 1, "--policy", "cas")
    return module_cli


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The Python probe's folder, with a requirements.txt as PowerShell would save it."""
    folder = tmp_path_factory.mktemp("project")
    shutil.copy(PROBES / "python/main.py", folder)
    (folder / "requirements.txt").write_bytes(REQUIREMENTS.encode("utf-16"))
    write_wheel(folder / "wheels", "tool", TOOL_SOURCE, ["second"], TOOL_FILES)
    write_wheel(folder / "wheels", "second", "", other_files={"plugins/two.py": "NAME = 'two'"})
    write_wheel(folder / "wheels", "dataclasses", "# an old backport")
    write_wheel(folder / "own", "own", "")
    (folder / "own/src").mkdir()
    for name, content in OWN_PROJECT.items():
        (folder / "own" / name).write_text(content)
    return folder


@pytest.fixture(scope="module")
def packages_in_a_venv(project, tmp_path_factory):
    """What the probe reports of its packages in a real virtual environment."""
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "--quiet", "-r", "requirements.txt"], cwd=project, check=True)
    call = CALL_IN_PYTHON.format(params={"packages": True})
    result = run_outside([python, "-c", call], project, python.parent)
    assert result["console script"] == [0, "42\n", ""]
    return result


@pytest.mark.parametrize(
    ("language", "command"),
    [
        ("python", [sys.executable, "-B", "-c", CALL_IN_PYTHON.format(params={})]),
        ("node", ["node", "-e", CALL_IN_NODE]),
    ],
)
def test_the_system_is_like_this_machines(docker_cli, tmp_path, language, command):
    program = shutil.which(command[0])
    if program is None:
        lacking(f"{command[0]} is not installed")
    folder = shutil.copytree(PROBES / language, tmp_path / "probe")
    shutil.copy(PROBES / "commands.sh", folder)
    outside = run_outside(command, folder, Path(program).parent)
    assert outside["#!/usr/bin/env"] == [0, "é\n", ""]
    assert run_inside(docker_cli, read_code(folder).files) == outside


def test_packages_on_a_host_made_base(docker_cli, project, packages_in_a_venv):
    assert (
        run_inside(docker_cli, read_code(project).files, {"packages": True}) == packages_in_a_venv
    )


def test_packages_under_the_process_engine(cli, project, packages_in_a_venv):
    cli.up("--invokers", 1, "--engine", "process", XDG_CACHE_HOME=str(cli.folder / "cache"))
    assert run_inside(cli, read_code(project).files, {"packages": True}) == packages_in_a_venv


def test_a_base_is_pulled_and_its_packages_come_after_the_functions(
    cli, docker, registry, project, packages_in_a_venv, tmp_path
):
    base = f"{registry}/python:test"
    refusal = cli("doctor", code=3, TESTBED_BASE_IMAGE=base)
    assert "cannot make the runtime's image" in refusal.stderr

    context = tmp_path / "base"
    context.mkdir()
    parent = DockerEngine.prepare(print).base
    (context / "Dockerfile").write_text(BASE_WITH_PACKAGES.format(parent=parent))
    list(docker.build(str(context), base, rm=True))  # the build ends with its output
    assert "error" not in docker.push(base)
    docker.remove_image(base)
    assert f"Pulling {base}" in cli.up("--invokers", 1, TESTBED_BASE_IMAGE=base).stderr

    files = read_code(project).files
    files["main.py"] += b"import only_in_base"
    assert run_inside(cli, files, {"packages": True}, image=base) == packages_in_a_venv
    with pytest.raises(BadInputError, match=r"(?s)shared.txt.*only what is in the function's"):
        run_inside(cli, files | {"requirements.txt": b"-r ../shared.txt"})

    image = docker.inspect_container(cli.containers("probe")[0].id)["Image"]
    cli("down")
    assert containers_of(docker, cli.home.testbed_id()) == []
    docker.remove_image(base)
    docker.remove_image(image)
