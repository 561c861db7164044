"""Moves a virtual environment that was made on this machine into a host-made base image."""

import os
from pathlib import Path, PurePosixPath

from testbed.invoker.images.archive import ArchiveContents, Source, Symlink
from testbed.invoker.images.host_libraries import libraries_for_packages
from testbed.invoker.images.host_root import PREFIX

# The base has the seed packages, so the links to this machine's copies stay behind. Their
# folder comes along empty, since Python 3.15 warns if a .pth file names one that is missing.
LEFT_BEHIND = "seeds"
SETTINGS = f"home = {PREFIX}/bin\ninclude-system-site-packages = true\n".encode()
# Scripts and editable installs hold the environment's own path.
FILES_WITH_PATHS = ["bin/*", "lib/*/site-packages/*", "lib/*/site-packages/*/direct_url.json"]


def relocate(venv: Path, destination: PurePosixPath) -> ArchiveContents:
    """List the files that make `venv` work at `destination`, and the libraries that it needs."""
    python = (venv / "bin/python").resolve()
    files_with_paths = {path for pattern in FILES_WITH_PATHS for path in venv.glob(pattern)}

    def source_of(path: Path) -> Source:
        if path.is_symlink():
            target = PREFIX / "bin/python3" if path.resolve() == python else path.readlink()
            return Symlink(str(target).replace(str(venv), str(destination)))
        if path in files_with_paths and path.is_file():
            content = path.read_bytes()
            is_text = b"\0" not in content
            if is_text and os.fsencode(venv) in content:
                return content.replace(os.fsencode(venv), os.fsencode(destination))
        return path

    files = {
        destination / path.relative_to(venv): source_of(path)
        for path in venv.rglob("*")
        if venv / LEFT_BEHIND not in path.parents
    }
    files[destination / "pyvenv.cfg"] = SETTINGS
    return files | libraries_for_packages(venv, python)
