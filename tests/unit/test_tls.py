"""Certificate verification, which must give the same result on every supported Python."""

import ssl
import subprocess
from contextlib import suppress
from datetime import UTC, datetime

import pytest
import trustme

from arpwarden import InputError
from arpwarden_plugins.responders.tls import TlsOptions, create_tls_context
from tests.support.certificates import write_certificates, write_openssl_certificates
from tests.support.environment import require_programs


def run_handshake(ca_file, server_context, server_name="127.0.0.1"):
    """Perform a handshake in memory, and return the negotiated TLS version."""
    to_server = ssl.MemoryBIO()
    to_client = ssl.MemoryBIO()
    client = create_tls_context(TlsOptions(ca_file=ca_file)).wrap_bio(to_client, to_server, server_hostname=server_name)
    server = server_context.wrap_bio(to_server, to_client, server_side=True)
    for peer in (client, server):
        with suppress(ssl.SSLWantReadError):
            peer.do_handshake()
    client.do_handshake()
    return client.version()


def verify_certificate(tmp_path, trusted_ca, certificate):
    trusted_ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(server_context)
    return run_handshake(tmp_path / "ca.pem", server_context)


def test_ca_from_plain_openssl_req_is_accepted_and_host_name_is_checked(tmp_path):
    write_openssl_certificates(tmp_path)
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server_context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    assert run_handshake(tmp_path / "ca.pem", server_context) == "TLSv1.3"
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        run_handshake(tmp_path / "ca.pem", server_context, server_name="other.test")


def test_root_or_intermediate_ca_can_be_trust_anchor(tmp_path):
    root = trustme.CA()
    intermediate = root.create_child_ca()
    certificate = intermediate.issue_cert("127.0.0.1")
    assert verify_certificate(tmp_path, root, certificate) == "TLSv1.3"
    assert verify_certificate(tmp_path, intermediate, certificate) == "TLSv1.3"


def test_certificate_of_other_ca_is_rejected(tmp_path):
    with pytest.raises(ssl.SSLCertVerificationError, match="issuer"):
        verify_certificate(tmp_path, trustme.CA(), trustme.CA().issue_cert("127.0.0.1"))


def test_expired_certificate_is_rejected(tmp_path):
    ca = trustme.CA()
    certificate = ca.issue_cert("127.0.0.1", not_after=datetime(2020, 1, 1, tzinfo=UTC))
    with pytest.raises(ssl.SSLCertVerificationError, match="expired"):
        verify_certificate(tmp_path, ca, certificate)


def test_key_with_passphrase_is_rejected_without_prompt(tmp_path):
    require_programs("openssl")
    write_certificates(tmp_path)
    command = "openssl pkey -in client.key -aes128 -passout pass:test -out locked.key"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    with pytest.raises(InputError, match="passphrase"):
        create_tls_context(TlsOptions(cert_file=tmp_path / "client.pem", key_file=tmp_path / "locked.key"))
