"""Copies this Python, the relay and all that they load into one folder: `bundle.py FOLDER`.

That folder then runs in any image, even an empty one, since it has its own loader and libraries.
The relay is called `runtime` here, which is the module that the pool's launcher forks.
"""

import os
import sys

sys.path.insert(0, os.path.dirname(__file__))
for name in ("encodings.utf_8", "encodings.latin_1", "launcher", "runtime"):
    __import__(name)
# This is taken before the imports that only this script needs.
NEEDED_MODULES = [module for name, module in sys.modules.items() if name != "__main__"]

import py_compile  # noqa: E402
import re  # noqa: E402
import shutil  # noqa: E402
import subprocess  # noqa: E402

LOADER = re.compile(r"/\S*/ld(?:-[^/\s]*|64)?\.so[.\d]*$", re.MULTILINE)
# A library that is linked by its path, such as $ORIGIN/../lib/libpython3.so, is listed unnamed.
LISTED_LIBRARY = re.compile(r"^\s*(?:(\S+) => )?(/\S+)", re.MULTILINE)


def bundle(folder: str) -> None:
    with open("/proc/self/maps") as maps:
        loader = LOADER.findall(maps.read())[0]
    copy(loader, f"{folder}/loader")
    copy(sys.executable, f"{folder}/bin/python3")
    binaries = [os.path.realpath(sys.executable)]
    for module in NEEDED_MODULES:
        source = getattr(module, "__file__", None)
        if source is None:  # It is built into the interpreter.
            continue
        destination = os.path.join(folder, place_of(source))
        if source.endswith(".py"):
            py_compile.compile(source, f"{destination}c", doraise=True)
        else:
            copy(source, destination)
            binaries.append(source)
    for binary in binaries:
        listing = subprocess.run([loader, "--list", binary], capture_output=True, text=True)
        for library_name, path in LISTED_LIBRARY.findall(listing.stdout):
            if not os.path.samefile(path, loader):
                copy(path, f"{folder}/lib/{os.path.basename(library_name or path)}")
    # Python finds its installation by this folder, even an empty one.
    standard_library = place_of(os.path.dirname(os.__file__))
    os.makedirs(f"{folder}/{standard_library}/lib-dynload", exist_ok=True)


def place_of(path: str) -> str:
    is_ours = os.path.dirname(path) == os.path.dirname(__file__)
    return os.path.basename(path) if is_ours else os.path.relpath(path, sys.base_prefix)


def copy(source: str, destination: str) -> None:
    os.makedirs(os.path.dirname(destination), exist_ok=True)
    shutil.copy(source, destination)


bundle(sys.argv[1])
