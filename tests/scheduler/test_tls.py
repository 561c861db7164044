"""A certificate that is renewed while the scheduler serves."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from testbed.api.tls.identity import Identity
from testbed.api.tls.trust import client_context
from testbed.scheduler.settings import TlsSettings
from testbed.scheduler.tls import ServerTls
from tests.support.certificates import Certificate

ROOT = Certificate("root")
FIRST = ROOT.issue()


@pytest.fixture
def settings(tmp_path):
    files = FIRST.write(tmp_path)
    identity = Identity(*files)
    return TlsSettings(identity.pem, identity.anchor, "127.0.0.1", *map(str, files))


def certificate_served_by(tls):
    server_end, client_end = socket.socketpair()
    with ThreadPoolExecutor() as threads:
        server = threads.submit(tls.context.wrap_socket, server_end, server_side=True)
        context = client_context(tls.anchor)
        client = context.wrap_socket(client_end, server_hostname="127.0.0.1")
        with client, server.result():
            return ssl.DER_cert_to_PEM_cert(client.getpeercert(binary_form=True))


def test_a_renewal_is_served_once_both_files_are_written(settings, tmp_path, caplog):
    tls = ServerTls(settings)
    renewed = ROOT.issue()
    (tmp_path / "chain.pem").unlink()
    tls.renew_if_changed()
    (tmp_path / "chain.pem").write_text(renewed.chain)
    tls.renew_if_changed()
    assert "does not match" in caplog.text
    assert certificate_served_by(tls) == FIRST.pem
    assert certificate_served_by(ServerTls(settings)) == FIRST.pem, "as after a restart"

    (tmp_path / "key.pem").write_text(renewed.key_pem + "\n")
    tls.renew_if_changed()
    assert certificate_served_by(tls) == renewed.pem
    assert certificate_served_by(ServerTls(settings)) == renewed.pem
    assert "join token" not in caplog.text


def test_a_renewal_by_another_authority_is_served_with_a_warning(settings, tmp_path, caplog):
    renewed = Certificate("another root").issue()
    renewed.write(tmp_path)
    assert certificate_served_by(ServerTls(settings)) == renewed.pem
    assert "the join token no longer works" in caplog.text
