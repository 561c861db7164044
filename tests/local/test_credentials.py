"""What a scheduler with TLS stores, and which address its join token holds."""

from datetime import UTC, datetime

import pytest
from cryptography import x509

from testbed.api.tls.identity import Identity
from testbed.local import credentials
from testbed.local.credentials import Advertised, CredentialsFolder
from testbed.util.errors import BadInputError
from tests.support.certificates import Certificate

ROOT = Certificate("root")


@pytest.fixture
def addresses(monkeypatch):
    found = ["10.0.0.5"]
    monkeypatch.setattr(credentials, "_reachable_addresses", lambda: found)
    return found


@pytest.fixture
def token_for(tmp_path, addresses, monkeypatch):
    monkeypatch.delenv("TESTBED_TOKEN", raising=False)

    def prepare(bind="0.0.0.0", advertise=None, own=None):
        identity = Identity(*own.write(tmp_path)) if own else None
        folder = CredentialsFolder(tmp_path / "credentials")
        return folder.prepare(bind, 8640, Advertised.parse(advertise), identity).join_token

    return prepare


def test_the_token_stays_the_same_and_its_files_are_private(token_for, tmp_path):
    assert token_for() == token_for()
    modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.glob("credentials/*")}
    assert modes == dict.fromkeys(["certificate.pem", "key.pem", "token", "join-token"], 0o600)


def test_its_certificate_suits_any_clock_and_can_sign_no_other(token_for, tmp_path):
    token_for()
    made = x509.load_pem_x509_certificate((tmp_path / "credentials/certificate.pem").read_bytes())
    assert made.not_valid_before_utc == datetime.fromtimestamp(0, UTC)
    assert made.not_valid_after_utc.year == 9999
    assert not made.extensions.get_extension_for_class(x509.BasicConstraints).value.ca


def test_a_given_secret_replaces_the_stored_one(token_for, monkeypatch):
    before = token_for()
    monkeypatch.setenv("TESTBED_TOKEN", "rotated")
    assert (token_for().secret, token_for().fingerprint) == ("rotated", before.fingerprint)


def test_the_address_is_the_machines_only_one_or_else_must_be_given(token_for, addresses):
    assert token_for("127.0.0.1").address == "127.0.0.1:8640"
    addresses.append("10.8.0.2")
    with pytest.raises(BadInputError, match=r"10\.0\.0\.5 and 10\.8\.0\.2; give --advertise"):
        token_for()
    addresses.pop()
    assert token_for().address == "10.0.0.5:8640"
    addresses.append("10.8.0.2")  # A VPN that comes up later does not stop a restart.
    assert token_for().address == "10.0.0.5:8640"


def test_a_new_name_does_not_silently_replace_the_certificate(token_for):
    token = token_for(advertise="Lab.example:443")
    assert token.address == "lab.example:443"
    with pytest.raises(BadInputError, match=r"not for lba\.example; .* delete it"):
        token_for(advertise="lba.example")
    assert token_for(advertise="lab.example:443") == token


@pytest.mark.parametrize("text", ["", "0.0.0.0", "https://lab", "lab:port", "lab:99999", "a..b"])
def test_what_is_no_address_is_refused(text):
    with pytest.raises(BadInputError, match="--advertise takes"):
        Advertised.parse(text)


def test_a_users_certificate_gives_the_name_and_its_renewal_keeps_the_token(token_for):
    names = [x509.DNSName("*.example"), x509.DNSName("lab.example")]
    token = token_for(own=ROOT.issue(names))
    assert token.address == "lab.example:8640"
    assert token_for("10.0.0.5", own=ROOT.issue(names)) == token
