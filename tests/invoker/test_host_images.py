"""What is taken from machines that are set up in other ways than this one."""

import platform
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import pytest

from testbed.invoker.engines.docker import DockerEngine
from testbed.invoker.images import build, host_libraries, host_system
from testbed.invoker.images.host import HostProgram
from testbed.invoker.images.host_libraries import OWN_LIBRARIES
from testbed.util.errors import UnavailableError
from tests.support.driver import free_port

pytestmark = pytest.mark.usefixtures("docker")  # Only a machine with Docker makes a base.


@pytest.mark.parametrize("usual_bundles", [host_system.USUAL_CERTIFICATES, []])
def test_certificates_are_found_when_pythons_own_file_is_missing(monkeypatch, usual_bundles):
    monkeypatch.setenv("SSL_CERT_FILE", "/missing.pem")
    monkeypatch.setattr(host_system, "USUAL_CERTIFICATES", usual_bundles)
    context = ssl.create_default_context(cafile=host_system.certificates())
    assert context.cert_store_stats()["x509_ca"] > 0


def test_a_library_that_is_linked_by_a_relative_path_moves_with_the_program(monkeypatch, tmp_path):
    """Older Pythons from uv name theirs $ORIGIN/../lib/libpython3.so, which ldd prints bare."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libpython3.so").touch()
    listing = subprocess.check_output(["ldd", "/bin/sh"], text=True)
    listing += f"\t{tmp_path}/bin/../lib/libpython3.so (0x00007f0000000000)\n"
    listed = [Path(path) for path in host_libraries.LDD_LINE.findall(listing)]
    monkeypatch.setattr(host_libraries, "_linked_libraries", lambda binaries: listed)
    assert OWN_LIBRARIES / "libpython3.so" in host_libraries.libraries_for_base([])


def test_a_package_brings_the_libraries_that_it_links_to(tmp_path):
    shutil.copy("/bin/bash", tmp_path / "extension.so")  # It stands for one that needs libtinfo.
    libraries = host_libraries.libraries_for_packages(tmp_path, Path(sys.executable))
    names = [library.name.partition(".")[0] for library in libraries]
    assert "libtinfo" in names
    assert "libc" not in names


@pytest.fixture(scope="module")
def working_base():
    return DockerEngine.prepare(print).base


def prepare_with_official_image(monkeypatch, image):
    """Returns the base that is chosen, and what the user is told."""
    monkeypatch.setattr(build.ImageBuilder, "_official_base", lambda self: image)
    told = []
    return DockerEngine.prepare(told.append).base, "\n".join(told)


def test_a_host_without_glibc_makes_no_base(monkeypatch, working_base):
    monkeypatch.setattr(platform, "libc_ver", lambda: ("musl", "1.2.5"))
    monkeypatch.setattr(build, "find_on_host", lambda recipe: pytest.fail("it was looked for"))
    assert prepare_with_official_image(monkeypatch, working_base)[0] == working_base


def test_a_base_that_does_not_start_gives_way_to_the_official_one(monkeypatch, working_base):
    broken = HostProgram("Python 3.11", shutil.which("false"), folders={})
    monkeypatch.setattr(build, "find_on_host", lambda recipe: broken)
    base, told = prepare_with_official_image(monkeypatch, working_base)
    assert base == working_base
    assert f"No base can be made from {broken.program}" in told

    no_registry = f"127.0.0.1:{free_port()}/python"
    with pytest.raises(UnavailableError, match=r"(?s)No base can be.*Set TESTBED_BASE_IMAGE"):
        prepare_with_official_image(monkeypatch, no_registry)
