"""TLS certificates for test servers and clients."""

import subprocess

import trustme

from tests.support.environment import require_programs


def write_certificates(directory):
    """Write NAME.pem and NAME.key for `ca`, for `server` and `client`, which it signs, and for `untrusted_client`.

    `untrusted_ca` signs the last. The leaf certificates are valid for 127.0.0.1 and NAME.test. Returns `directory`.
    """
    ca = trustme.CA()
    untrusted_ca = trustme.CA()
    for name, authority in (("ca", ca), ("untrusted_ca", untrusted_ca)):
        authority.cert_pem.write_to_path(directory / f"{name}.pem")
        authority.private_key_pem.write_to_path(directory / f"{name}.key")
    for name, issuer in (("server", ca), ("client", ca), ("untrusted_client", untrusted_ca)):
        certificate = issuer.issue_cert("127.0.0.1", f"{name.replace('_', '-')}.test")
        certificate.cert_chain_pems[0].write_to_path(directory / f"{name}.pem")
        certificate.private_key_pem.write_to_path(directory / f"{name}.key")
    return directory


def write_openssl_certificates(directory):
    """Write `ca` and `server` as plain `openssl req -x509` makes them: the CA has no key usage extension."""
    require_programs("openssl")
    leaf_arguments = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    for name, arguments in (("ca", ""), ("server", leaf_arguments)):
        command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}"
        command += f" -keyout {name}.key -out {name}.pem {arguments}"
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return directory
