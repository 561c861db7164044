"""Functions run on a base made from each kind of Python that people have.

Each base takes a while to make, so only `make test-versions` runs this file.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from testbed.invoker.images import relay_layer
from testbed.invoker.images.archive import archive_of
from tests.conftest import lacking

VERSION = "3.99"  # Each Python goes by this name, which is never that of testbed's own.
PROBE = """
import bz2, ctypes, lzma, platform, sqlite3, ssl, zlib
from concurrent.futures import ProcessPoolExecutor

def main(params):
    with ProcessPoolExecutor(1) as pool:
        version = pool.submit(platform.python_version).result()
    return [version, ssl.create_default_context().cert_store_stats()["x509_ca"]]
"""


def program(name):
    return shutil.which(name) or lacking(f"{name} is not installed")


@pytest.fixture
def systems_python():
    return program("/usr/bin/python3")


@pytest.fixture
def relocatable_python(tmp_path):
    """A copy of this Python that names its library as uv's did before May 2025."""
    library = Path(sysconfig.get_config_var("LIBDIR"), sysconfig.get_config_var("INSTSONAME"))
    standard_library = Path(sysconfig.get_path("stdlib"))
    python = tmp_path / "python/bin/python3"
    lib = tmp_path / "python/lib"
    python.parent.mkdir(parents=True)
    lib.mkdir()
    shutil.copy(sys.executable, python)
    (lib / standard_library.name).symlink_to(standard_library)
    if library.name.encode() not in python.read_bytes():
        lacking("this Python has no shared libpython")
    shutil.copy(library, lib)
    by_path = f"$ORIGIN/../lib/{library.name}"
    subprocess.run(
        [program("patchelf"), "--replace-needed", library.name, by_path, python], check=True
    )
    return python


@pytest.fixture
def no_official_image(docker):
    """An empty image takes its name, so that a base which fails is not replaced by a pull."""
    with archive_of({}) as nothing:
        docker.import_image_from_data(nothing, "python", f"{VERSION}-slim")
    yield
    docker.remove_image(f"python:{VERSION}-slim")


@pytest.mark.parametrize("kind", ["systems_python", "relocatable_python"])
def test_a_function_runs_even_with_no_ca_file(request, cli, no_official_image, kind):
    python = request.getfixturevalue(kind)
    (cli.folder / f"python{VERSION}").write_text(f'#!/bin/sh\nexec "{python}" "$@"\n')
    (cli.folder / f"python{VERSION}").chmod(0o755)
    path = f"{cli.folder}:{os.environ['PATH']}"
    cli.up("--invokers", 1, PATH=path, SSL_CERT_FILE="/missing.pem")

    (cli.folder / "probe.py").write_text(PROBE)
    cli("deploy", "probe", "probe.py", "--python", VERSION)
    version, authorities = cli.post("probe").json()
    assert f"Python {version}\n" == subprocess.check_output([python, "-V"], text=True)
    assert authorities > 0


@pytest.mark.parametrize("kind", ["systems_python", "relocatable_python"])
def test_the_relays_bundle_starts(request, tmp_path, kind):
    for name, content in relay_layer.bundle_context().items():
        (tmp_path / name.name).write_bytes(content)
    bundle = tmp_path / "bundle"
    python = request.getfixturevalue(kind)
    subprocess.run([python, "-I", "-S", "-B", tmp_path / "bundle.py", bundle], check=True)

    command = [word.replace(relay_layer.FOLDER, str(bundle)) for word in relay_layer.RELAY_COMMAND]
    # At the end of its input, the relay kills its process group.
    relay = subprocess.run(command, input=b"", capture_output=True, start_new_session=True)
    assert relay.stdout.startswith(b"H"), relay.stderr
