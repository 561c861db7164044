"""Fetches a current Docker and Podman from Debian's next release, without installing them."""

import os
import platform
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

SUITE = os.environ.get("ENGINES_SUITE", "forky")
FOLDER = Path(__file__).parents[2] / ".venv/engines" / SUITE
PACKAGES = ["docker.io", "podman", "netavark", "aardvark-dns", "catatonit"]
# The engines' packages depend on these, but never run them here.
UNUSED = ("systemd_", "libsystemd-shared_", "gnupg-l10n_", "libc-gconv-modules-extra_")
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# With an empty status, apt takes every library from the newer release too.
APT_CONFIG = """
Dir::Etc::SourceList "{folder}/sources.list";
Dir::Etc::SourceParts "{folder}/none";
Dir::State::Lists "{folder}/lists";
Dir::State::status "/dev/null";
Dir::Cache "{folder}";
Dir::Cache::Archives "{folder}/debs";
Acquire::Languages "none";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


def debian_mirror():
    """The mirror from which this machine gets its own release, or None if that is not Debian."""
    if shutil.which("apt-get") is None:
        return None
    system = platform.freedesktop_os_release()
    if system["ID"] != "debian":
        return None
    command = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    command += [f"Release: {system['VERSION_CODENAME']}", "Component: main"]
    return next(iter(subprocess.check_output(command, text=True).split()), None)


def fetch(mirror):
    """Returns the folder in which the packages are unpacked. Only the first call downloads."""
    FOLDER.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{FOLDER}.lock"):
        if not FOLDER.exists():
            with TemporaryDirectory(dir=FOLDER.parent) as scratch:
                unpacked = Path(scratch, "unpacked")
                _unpack(_download(mirror, Path(scratch)), unpacked)
                unpacked.rename(FOLDER)
    return FOLDER


def _download(mirror, folder):
    for needed in ("none", "lists/partial", "debs/partial"):
        (folder / needed).mkdir(parents=True)
    (folder / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror} {SUITE} main\n")
    (folder / "apt.conf").write_text(APT_CONFIG.format(folder=folder))
    apt = ["apt-get", "--config-file", folder / "apt.conf", "-qq", "--yes"]
    subprocess.run([*apt, "update", "--error-on=any"], check=True)
    download = ["install", "--download-only", "--no-install-recommends", *PACKAGES]
    subprocess.run([*apt, *download], check=True)
    return [path for path in folder.glob("debs/*.deb") if not path.name.startswith(UNUSED)]


def _unpack(packages, folder):
    folder.mkdir()

    def extract(package):
        subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)

    with ThreadPoolExecutor() as threads:
        list(threads.map(extract, packages))
