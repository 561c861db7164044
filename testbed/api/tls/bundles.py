"""Makes other tools trust a testbed's certificate, as well as all that they trust already."""

import os
import ssl
from hashlib import sha256
from pathlib import Path

import certifi

from testbed.api.tls.trust import CA_FILE_VARIABLES
from testbed.system.home import Home
from testbed.util.files import write_atomically

# Each replaces its tools' usual authorities, so its file must hold those too.
BUNDLE_VARIABLES = (*CA_FILE_VARIABLES, "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


def bundle_variables(anchor: str) -> dict[str, str]:
    return {name: str(_bundle_with(anchor, _present_bundle(name))) for name in BUNDLE_VARIABLES}


def _present_bundle(variable: str) -> bytes:
    """Return the authorities that the variable's tools trust now."""
    paths = [os.environ.get(variable), ssl.get_default_verify_paths().cafile, certifi.where()]
    files = (Path(path) for path in paths if path)
    return next(file for file in files if file.is_file()).read_bytes()


def _bundle_with(anchor: str, bundle: bytes) -> Path:
    """A file is named for its content, so no shell's bundle changes under it."""
    if anchor.encode() not in bundle:
        bundle += b"\n" + anchor.encode()
    home = Home.default()
    home.create()
    home.ca_bundles.mkdir(exist_ok=True)
    path = home.ca_bundles / f"{sha256(bundle).hexdigest()[:16]}.pem"
    write_atomically(path, bundle)
    return path
