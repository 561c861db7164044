"""The certificates and keys that users bring, right and wrong."""

from textwrap import indent

import pytest
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
)
from cryptography.x509 import DNSName

from testbed.api.tls.identity import Identity
from testbed.util.errors import BadInputError
from tests.support.certificates import Certificate

ROOT = Certificate("root")
INTERMEDIATE = Certificate("intermediate", ROOT)
SERVER = INTERMEDIATE.issue()
EXPIRED = ROOT.issue(days=(-2, -1))
EARLY = ROOT.issue(days=(1, 2))
ELSEWHERE = ROOT.issue([DNSName("other.example")])
PASSPHRASE = BestAvailableEncryption(b"passphrase")


def load(folder, chain, key):
    paths = (folder / "chain.pem", folder / "key.pem")
    for path, content in zip(paths, (chain, key), strict=True):
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    identity = Identity(*paths)
    identity.check_is_for("127.0.0.1")
    return identity


def key_as(encoding, form, encryption):
    return SERVER.key.private_bytes(encoding, form, encryption)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: indent(text, "    ").replace("\n", " \n\n"),
        lambda text: f"Bag Attributes\n    friendlyName: Zoë\n{text.strip()}",
        lambda text: SERVER.key_pem + SERVER.pem + SERVER.chain,
    ],
)
def test_files_as_people_save_them_read_like_clean_ones(tmp_path, save):
    identity = load(tmp_path, save(SERVER.chain), save(SERVER.key_pem))
    assert identity.pem == SERVER.chain + SERVER.key_pem
    assert identity.anchor == ROOT.pem


@pytest.mark.parametrize(
    ("chain", "cause"),
    [
        (None, r"cannot read .*chain\.pem: No such file"),
        ("", "holds no certificate; it must be PEM"),
        (SERVER.key_pem, "holds no certificate, but a private key"),
        (SERVER.certificate.public_bytes(Encoding.DER), "is DER"),
        (SERVER.chain[:-100], "cut short"),
        (ROOT.pem + INTERMEDIATE.pem + SERVER.pem, "put the server's first"),
        (SERVER.pem + ROOT.pem, "not a chain"),
        (ROOT.issue().chain, r"key\.pem does not match .*chain\.pem"),
    ],
    ids=range(8),
)
def test_a_wrong_certificate_file_is_refused_with_its_cause(tmp_path, chain, cause):
    with pytest.raises(BadInputError, match=cause):
        load(tmp_path, chain, SERVER.key_pem)


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        (None, r"cannot read .*key\.pem: No such file"),
        (SERVER.pem, "holds no private key, but a certificate"),
        (SERVER.key_pem[:100], "cut short"),
        (key_as(Encoding.DER, PrivateFormat.PKCS8, NoEncryption()), "is DER"),
        (key_as(Encoding.PEM, PrivateFormat.PKCS8, PASSPHRASE), "is encrypted"),
        (key_as(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, PASSPHRASE), "is encrypted"),
    ],
    ids=range(6),
)
def test_a_wrong_key_file_is_refused_with_its_cause(tmp_path, key, cause):
    with pytest.raises(BadInputError, match=cause):
        load(tmp_path, SERVER.chain, key)


@pytest.mark.parametrize(
    ("certificate", "cause"),
    [
        (EXPIRED, "expired at 2"),
        (EARLY, "not valid until 2"),
        (ELSEWHERE, r"is for other\.example, and not for 127\.0\.0\.1"),
    ],
)
def test_what_clients_would_refuse_is_refused_at_the_start(tmp_path, certificate, cause):
    with pytest.raises(BadInputError, match=cause):
        load(tmp_path, certificate.chain, certificate.key_pem)
