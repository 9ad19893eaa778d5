"""TLS client options, validated without connecting."""

import ssl
from pathlib import Path
from typing import NoReturn

from arpwarden import InputError, Options


class TlsOptions(Options):
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        if self.key_file and not self.cert_file:
            raise ValueError("'key_file' needs a 'cert_file'")


def create_tls_context(options: TlsOptions, verify: bool = True) -> ssl.SSLContext:
    """Return a client context that verifies the certificate chain and host name, unless `verify` is false."""
    for path in filter(None, (options.ca_file, options.cert_file, options.key_file)):
        try:
            path.open("rb").close()  # OpenSSL's error does not name the file
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
    # The flags of `ssl.create_default_context` depend on the Python version: 3.13 added VERIFY_X509_STRICT, which
    # rejects a CA made by plain `openssl req -x509`, and VERIFY_X509_PARTIAL_CHAIN, which accepts an intermediate CA.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    if options.ca_file:
        try:
            context.load_verify_locations(options.ca_file)
        except ssl.SSLError:
            raise InputError(f"{options.ca_file}: not a certificate in PEM format") from None
    else:
        context.load_default_certs()
    if options.cert_file:
        _load_client_certificate(context, options.cert_file, options.key_file)
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _load_client_certificate(context: ssl.SSLContext, cert_file: Path, key_file: Path | None) -> None:
    def reject_passphrase() -> NoReturn:  # without a callback, OpenSSL prompts on the terminal
        raise InputError(f"{key_file or cert_file}: the key must not have a passphrase")

    try:
        context.load_cert_chain(cert_file, key_file, reject_passphrase)
    except ssl.SSLError:
        paths = f"{cert_file} and {key_file}" if key_file else cert_file
        raise InputError(f"{paths}: not a certificate with its matching key, in PEM format") from None
