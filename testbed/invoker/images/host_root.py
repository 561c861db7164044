"""A root filesystem that holds one of the host's programs, what that needs, and nothing else."""

import re
import ssl
import subprocess
import zoneinfo
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path, PurePosixPath

import msgspec

from testbed.invoker.images.archive import Contents
from testbed.invoker.images.host import HostProgram

PREFIX = PurePosixPath("/opt/host")
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
TIME_ZONES = "/usr/share/zoneinfo"
ENVIRONMENT = {
    "PATH": f"{PREFIX}/bin",
    "LD_LIBRARY_PATH": f"{PREFIX}/lib",
    "SSL_CERT_FILE": CERTIFICATES,
    "PIP_CERT": CERTIFICATES,
    "PYTHONTZPATH": TIME_ZONES,
}
# ldd lists neither what glibc loads by name, nor what a manylinux wheel may count on.
LOADED_LATE = [
    *("libgcc_s.so.1", "libnss_dns.so.2", "libnss_files.so.2", "libresolv.so.2"),
    *("libstdc++.so.6", "libm.so.6", "libmvec.so.1", "libdl.so.2", "librt.so.1", "libz.so.1"),
    *("libpthread.so.0", "libutil.so.1", "libnsl.so.1", "libexpat.so.1", "libatomic.so.1"),
]


def fingerprint(host: HostProgram) -> str:
    program = Path(host.program).resolve()
    facts = [str(program), program.stat().st_mtime_ns, host.title, host.left_out, *host.folders]
    return sha256(msgspec.json.encode(facts) + Path(__file__).read_bytes()).hexdigest()


def root_filesystem(host: HostProgram, command: str) -> Contents:
    program = Path(host.program).resolve()
    files = {PREFIX / "bin" / command: program}
    for place, folder in host.folders.items():
        found = _walk(Path(folder), re.compile(host.left_out))
        files |= {PREFIX / place / path.relative_to(folder): path for path in found}
    files |= _shared_libraries([program, *(it for it in files.values() if it.suffix == ".so")])
    if certificates := ssl.get_default_verify_paths().cafile:
        files[PurePosixPath(CERTIFICATES)] = Path(certificates)
    for zones in filter(Path.is_dir, map(Path, reversed(zoneinfo.TZPATH))):
        names = (name for name in zoneinfo.available_timezones() if (zones / name).is_file())
        files |= {PurePosixPath(TIME_ZONES, name): zones / name for name in names}
    return {**files, PurePosixPath("/etc/passwd"): b"nobody:x:65534:65534::/tmp:/none\n"}


def _walk(folder: Path, left_out: re.Pattern[str]) -> Iterator[Path]:
    """Folders too: Python finds its installation by lib-dynload, even where that is empty."""
    for path in sorted(folder.iterdir()):
        if path.exists() and not left_out.fullmatch(path.name):
            yield path
            if path.is_dir():
                yield from _walk(path, left_out)


def _shared_libraries(binaries: list[Path]) -> dict[PurePosixPath, Path]:
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    found: dict[PurePosixPath, Path] = {}
    for name, location in re.findall(r"^\t(?:(\S+) => )?(/.*) \(0x", listing, re.MULTILINE):
        # The loader is named by its path, which must not change; the rest are looked up by name.
        found.setdefault(PREFIX / "lib" / (name or location), Path(location))
    if libc := found.get(PREFIX / "lib" / "libc.so.6"):
        for name in LOADED_LATE:
            if libc.with_name(name).exists():
                found.setdefault(PREFIX / "lib" / name, libc.with_name(name))
    return found
