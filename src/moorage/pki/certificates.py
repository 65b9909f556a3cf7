"""Makes CAs and certificates. Our own keys are P-256, which is quick to make and to use."""

import base64
import ipaddress
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from moorage.model.credentials import Authority, ClusterKeys, KeyPair, Keyring
from moorage.model.errors import InvalidError

CA_LIFETIME = timedelta(days=3650)
LEAF_LIFETIME = timedelta(days=5 * 365)
ADMIN_LIFETIME = timedelta(days=7)
ADMIN_GROUP = "system:masters"
_CLOCK_SKEW = timedelta(minutes=5)
# What a request may ask for. Anything else, the right to sign above all, is left out.
_COPIED_EXTENSIONS = (x509.SubjectAlternativeName, x509.ExtendedKeyUsage)


def new_keyring(cluster_id: str) -> Keyring:
    secrets_key = base64.b64encode(secrets.token_bytes(32)).decode()
    return Keyring({0: new_cas(cluster_id, 0)}, new_account_key(), secrets_key=secrets_key)


def new_account_key() -> str:
    return _key_pem(_new_key())


def new_cas(cluster_id: str, generation: int) -> dict[Authority, KeyPair]:
    """Each generation has names of its own, so that two can share a bundle."""
    return {kind: new_ca(f"{kind} {cluster_id} {generation}") for kind in Authority}


def unlocked(certificate_pem: str, key_pem: str, passphrase: str | None) -> KeyPair:
    """Another program's CA, with its key decrypted. Raises ValueError or TypeError unless the two belong together."""
    password = passphrase.encode() if passphrase else None
    key = serialization.load_pem_private_key(key_pem.encode(), password, unsafe_skip_rsa_key_validation=True)
    is_ours = key.public_key() == x509.load_pem_x509_certificate(certificate_pem.encode()).public_key()
    if not (is_ours and isinstance(key, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey)):
        raise ValueError("the key is not that of the certificate")
    return KeyPair(certificate_pem, _key_pem(key))


def expiry(certificate_pem: str) -> datetime:
    return x509.load_pem_x509_certificate(certificate_pem.encode()).not_valid_after_utc


def issue(
    ca: KeyPair,
    name: str,
    *,
    group: str | None = None,
    serves: Iterable[str] = (),
    serves_only: bool = False,
    lifetime: timedelta = LEAF_LIFETIME,
) -> KeyPair:
    """A new key and its client certificate, good for serving too if `serves` names hosts or addresses."""
    key = _new_key()
    hosts = [_general_name(host) for host in serves]
    usages = [ExtendedKeyUsageOID.CLIENT_AUTH] * (not serves_only) + [ExtendedKeyUsageOID.SERVER_AUTH] * bool(hosts)
    extensions: list[x509.ExtensionType] = [x509.ExtendedKeyUsage(usages)]
    if hosts:
        extensions.append(x509.SubjectAlternativeName(hosts))
    return KeyPair(_sign(ca, _name(name, group), key.public_key(), extensions, lifetime), _key_pem(key))


def issue_admin(keys: ClusterKeys, name: str = "moorage", *, lifetime: timedelta = ADMIN_LIFETIME) -> KeyPair:
    """The one way in which Moorage makes itself, or a program that it runs, an admin of a cluster."""
    return issue(keys.authorities[Authority.KUBERNETES], name, group=ADMIN_GROUP, lifetime=lifetime)


def new_admin_request() -> tuple[str, str]:
    """For a user, whose key must never go to the server: a signing request, and its new key."""
    return new_request("admin", ADMIN_GROUP)


def new_request(name: str, group: str) -> tuple[str, str]:
    """A signing request for a client certificate, and its new key."""
    key = _new_key()
    request = (
        x509.CertificateSigningRequestBuilder()
        .subject_name(_name(name, group))
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    return request.public_bytes(serialization.Encoding.PEM).decode(), _key_pem(key)


def sign_request(ca: KeyPair, request_pem: str, lifetime: timedelta = LEAF_LIFETIME) -> str:
    try:
        request = x509.load_pem_x509_csr(request_pem.strip().encode())
        if not request.is_signature_valid:
            raise InvalidError("The csr was not signed by its own key")
        extensions = [item.value for item in request.extensions if isinstance(item.value, _COPIED_EXTENSIONS)]
        subject, public_key = request.subject, request.public_key()
    except (
        ValueError,
        UnsupportedAlgorithm,
        x509.InvalidVersion,
        x509.DuplicateExtension,
        x509.UnsupportedGeneralNameType,
    ) as error:
        raise InvalidError("The csr is not a certificate signing request in PEM form") from error
    return _sign(ca, subject, public_key, extensions, lifetime)


def describe(certificate_pem: str) -> str:
    certificate = x509.load_pem_x509_certificate(certificate_pem.encode())
    return (
        f"{certificate.subject.rfc4514_string()!r}, serial {certificate.serial_number:x}, "
        f"valid until {certificate.not_valid_after_utc.isoformat()}"
    )


def is_trusted(certificate_pem: str, key_pem: str, ca_bundle: str, for_another: timedelta) -> bool:
    try:
        certificate = x509.load_pem_x509_certificate(certificate_pem.encode())
        issuers = {item.subject: item for item in x509.load_pem_x509_certificates(ca_bundle.encode())}
        certificate.verify_directly_issued_by(issuers[certificate.issuer])
        key = serialization.load_pem_private_key(key_pem.encode(), password=None)
    except (ValueError, TypeError, KeyError, InvalidSignature):
        return False
    return (
        key.public_key() == certificate.public_key()
        and certificate.not_valid_after_utc > datetime.now(UTC) + for_another
    )


def _sign(
    ca: KeyPair,
    subject: x509.Name,
    public_key: CertificatePublicKeyTypes,
    extensions: Iterable[x509.ExtensionType],
    lifetime: timedelta,
) -> str:
    issuer = x509.load_pem_x509_certificate(ca.certificate.encode())
    # Magnum's CAs are RSA. To check such a key takes far longer than to sign, and this one is from our own store.
    issuer_key = serialization.load_pem_private_key(ca.key.encode(), None, unsafe_skip_rsa_key_validation=True)
    assert isinstance(issuer_key, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey)
    if issuer.not_valid_after_utc < datetime.now(UTC):
        raise InvalidError(f"The cluster's CA expired on {issuer.not_valid_after_utc:%Y-%m-%d}, and can sign nothing")
    not_after = min(datetime.now(UTC) + lifetime, issuer.not_valid_after_utc)
    builder = _builder(subject, issuer.subject, public_key, not_after, signs=False).add_extension(
        x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()), critical=False
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(issuer_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def new_ca(name: str) -> KeyPair:
    key, subject = _new_key(), _name(name, None)
    builder = _builder(subject, subject, key.public_key(), datetime.now(UTC) + CA_LIFETIME, signs=True)
    certificate = builder.sign(key, hashes.SHA256())
    return KeyPair(certificate.public_bytes(serialization.Encoding.PEM).decode(), _key_pem(key))


def _builder(
    subject: x509.Name,
    issuer: x509.Name,
    public_key: CertificatePublicKeyTypes,
    not_after: datetime,
    *,
    signs: bool,
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=True,
        key_encipherment=not isinstance(public_key, ec.EllipticCurvePublicKey),
        key_cert_sign=signs,
        crl_sign=signs,
        content_commitment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(public_key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.now(UTC) - _CLOCK_SKEW)
        .not_valid_after(not_after)
        .add_extension(x509.BasicConstraints(ca=signs, path_length=0 if signs else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public_key), critical=False)
    )


def _name(common_name: str, group: str | None) -> x509.Name:
    organisation = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group)] if group else []
    return x509.Name([*organisation, x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _key_pem(key: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey) -> str:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    ).decode()
