"""Whom a client trusts. Whoever it refuses is never sent the secret."""

import ssl
from pathlib import Path

import pytest
from cryptography.x509 import DNSName

from testbed.api.client import Client
from testbed.api.endpoint import Endpoint
from testbed.api.tls import cleartext
from testbed.api.tls.bundles import bundle_variables
from testbed.api.tls.trust import CA_FILE_VARIABLES, TlsError
from testbed.util.errors import BadInputError
from tests.support.certificates import Certificate
from tests.support.tls_server import SECRET, serving

ROOT = Certificate("root")
INTERMEDIATE = Certificate("intermediate", ROOT)
STRANGER = Certificate("stranger")


def call(endpoint):
    with Client.of(endpoint) as client:
        client.delete("f")


@pytest.mark.parametrize("anchor", [ROOT, INTERMEDIATE], ids=["root", "intermediate"])
def test_any_certificate_of_the_pinned_authority_is_accepted(anchor):
    with serving(INTERMEDIATE.issue(), anchor) as server:
        call(server.pinned_to(anchor))
    assert server.has_seen_the_secret


@pytest.mark.parametrize(
    ("certificate", "anchor", "cause"),
    [
        (STRANGER.issue(), STRANGER, "has the fingerprint [0-9a-f]{16}, but the join token has"),
        (STRANGER.issue(), ROOT, "does not match the join token's fingerprint"),
        (ROOT.issue(days=(-2, -1)), ROOT, "has expired"),
        (ROOT.issue(days=(1, 2)), ROOT, "is not valid yet; check this machine's clock"),
        (ROOT.issue([DNSName("other.example")]), ROOT, "is for another name"),
        (None, ROOT, "does not speak TLS"),
    ],
)
def test_a_wrong_certificate_is_refused_with_its_cause(certificate, anchor, cause):
    with serving(certificate, anchor) as server, pytest.raises(TlsError, match=cause):
        call(server.pinned_to(ROOT))
    assert not server.has_seen_the_secret


def test_a_pin_leaves_out_the_usual_authorities(monkeypatch, tmp_path):
    (tmp_path / "ca.pem").write_text(STRANGER.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with serving(STRANGER.issue(), ROOT) as server, pytest.raises(TlsError, match="not match"):
        call(server.pinned_to(ROOT))


@pytest.mark.parametrize("variable", CA_FILE_VARIABLES)
def test_a_url_is_verified_by_the_usual_variables(monkeypatch, tmp_path, variable):
    path = tmp_path / "ca.pem"
    monkeypatch.setenv(variable, str(path))
    with serving(INTERMEDIATE.issue(), ROOT) as server:
        with pytest.raises(BadInputError, match=f"{variable}: cannot read"):
            call(Endpoint(server.url, SECRET))
        path.write_text(STRANGER.pem)
        with pytest.raises(TlsError, match="unknown authority"):
            call(Endpoint(server.url, SECRET))
        assert not server.has_seen_the_secret
        path.write_text(ROOT.pem)
        call(Endpoint(server.url, SECRET))
    assert server.has_seen_the_secret


def test_a_stale_url_beside_a_join_token_is_pointed_out(monkeypatch):
    join_token = Endpoint("https://lab.example:8640", SECRET, "ab" * 32).variables()["TESTBED_JOIN"]
    monkeypatch.setenv("TESTBED_JOIN", join_token)
    with serving(ROOT.issue(), ROOT) as server:
        monkeypatch.setenv("TESTBED_URL", server.url)
        with pytest.raises(TlsError, match="TESTBED_URL replaces the join token's address"):
            Client.from_environment()


def test_plain_http_to_a_tls_port_is_told_so():
    with serving(ROOT.issue(), ROOT) as server, pytest.raises(TlsError, match="speaks only TLS"):
        call(Endpoint(server.url.replace("https", "http"), SECRET))


def test_other_tools_go_on_trusting_what_they_did(monkeypatch, tmp_path):
    (tmp_path / "company.pem").write_text(STRANGER.pem)
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "company.pem"))
    for name in CA_FILE_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    variables = bundle_variables(ROOT.pem)
    assert Path(variables["AWS_CA_BUNDLE"]).read_text().split() == (STRANGER.pem + ROOT.pem).split()
    curl = ssl.create_default_context(cafile=variables["CURL_CA_BUNDLE"])
    assert curl.cert_store_stats()["x509_ca"] > 50
    assert ROOT.pem in Path(variables["CURL_CA_BUNDLE"]).read_text()

    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert bundle_variables(ROOT.pem) == variables


@pytest.mark.parametrize(
    ("url", "is_private", "warnings"),
    [
        ("http://192.0.2.1:8640", "", 1),  # No request is made.
        ("http://192.0.2.1:8640", "true", 0),
        ("https://192.0.2.1:8640", "", 0),
        ("http://localhost:8640", "", 0),
    ],
)
def test_a_client_warns_once_of_traffic_that_leaves_in_the_clear(
    monkeypatch, caplog, url, is_private, warnings
):
    monkeypatch.setenv("TESTBED_PRIVATE_NETWORK", is_private)
    cleartext.warn_if_sent_in_clear.cache_clear()
    for _ in range(2):
        Client(url, SECRET).close()
    assert caplog.text.count("unencrypted") == warnings


@pytest.mark.parametrize(("address", "warnings"), [("0.0.0.0", 1), ("127.0.0.1", 0)])
def test_a_server_warns_beyond_loopback(caplog, address, warnings):
    cleartext.warn_if_served_in_clear(address, "calls")
    assert caplog.text.count("unencrypted") == warnings
