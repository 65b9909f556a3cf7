from datetime import timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from moorage.model.credentials import Keyring
from moorage.model.errors import InvalidError
from moorage.pki import certificates, kubeconfig

AUTHORITY, OTHER, _ = certificates.new_cas("cluster", 0).values()


def test_a_request_cannot_make_itself_an_authority():
    request = (
        x509.CertificateSigningRequestBuilder()
        .subject_name(x509.Name.from_rfc4514_string("OU=terraform,CN=admin"))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("kept.test")]), critical=False)
        .sign(rsa.generate_private_key(65537, 2048), hashes.SHA512())
    )
    signed = certificates.sign_request(AUTHORITY, request.public_bytes(serialization.Encoding.PEM).decode())
    certificate = x509.load_pem_x509_certificate(signed.encode())
    extension = certificate.extensions.get_extension_for_class
    assert not extension(x509.BasicConstraints).value.ca
    assert not extension(x509.KeyUsage).value.key_cert_sign
    assert extension(x509.SubjectAlternativeName).value.get_values_for_type(x509.DNSName) == ["kept.test"]
    assert certificate.subject == request.subject


def test_a_forged_request_is_refused():
    genuine = x509.load_pem_x509_csr(certificates.new_request("alice", "group")[0].encode())
    forged = x509.load_der_x509_csr(genuine.public_bytes(serialization.Encoding.DER).replace(b"alice", b"admin"))
    with pytest.raises(InvalidError, match="not signed by its own key"):
        certificates.sign_request(AUTHORITY, forged.public_bytes(serialization.Encoding.PEM).decode())


@pytest.mark.parametrize(
    ("change", "works"),
    [
        ({}, True),
        ({"lifetime": timedelta(minutes=10)}, False),
        ({"signer": OTHER}, False),
        ({"key": OTHER.key}, False),
        ({"server": "https://127.0.0.1:2"}, False),
    ],
)
def test_whether_a_kubeconfig_still_works(change, works):
    own = certificates.issue(change.get("signer", AUTHORITY), "admin", lifetime=change.get("lifetime", timedelta(1)))
    server = "https://127.0.0.1:1"
    text = kubeconfig.render(
        "c", change.get("server", server), AUTHORITY.certificate, own.certificate, change.get("key", own.key)
    )
    assert kubeconfig.works(text.encode(), "c", server, AUTHORITY.certificate, for_another=timedelta(hours=1)) == works


@pytest.mark.parametrize("damaged", [b"", b"{", b"\xff\x00", b"users: 3", b"[]"])
def test_a_damaged_kubeconfig_is_replaced(damaged):
    new = kubeconfig.render("c", "https://127.0.0.1:1", AUTHORITY.certificate, "certificate", "key")
    assert not kubeconfig.works(damaged, "c", "", "", for_another=timedelta())
    assert kubeconfig.renew(damaged, new) == new


def test_a_new_key_for_service_accounts_is_trusted_before_it_signs_and_the_old_one_after():
    generations = {number: certificates.new_cas("c", number) for number in (0, 1)}
    keyring = Keyring(generations, "old", new_account_keys={1: "new"})
    stages = [(keys.service_account_key, *keys.other_account_keys) for keys in map(keyring.at, range(4))]
    assert stages == [("old",), ("old", "new"), ("new", "old"), ("new",)]
