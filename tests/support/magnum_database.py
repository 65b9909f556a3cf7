"""A SQLite database with Magnum's tables, for tests that are about what follows an import.

tests/importing holds the import itself to the databases of real Magnums.
"""

import json
import sqlite3
import uuid
from datetime import UTC, datetime, timedelta
from functools import cache

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

_COLUMNS = {
    "cluster_template": "project_id user_id name image_id flavor_id master_flavor_id cluster_distro coe labels public "
    "network_driver external_network_id master_lb_enabled",
    "cluster": "project_id user_id name cluster_template_id labels flavor_id master_flavor_id stack_id api_address "
    "status coe_version create_timeout floating_ip_enabled master_lb_enabled ca_cert_ref etcd_ca_cert_ref "
    "front_proxy_ca_cert_ref magnum_cert_ref trust_id trustee_user_id trustee_password",
    "nodegroup": "cluster_id name role labels flavor_id image_id node_addresses node_count min_node_count "
    "max_node_count is_default stack_id status status_reason",
    "quotas": "project_id resource hard_limit",
    "x509keypair": "certificate private_key private_key_passphrase",
}
REFERENCES = {
    "ca": "ca_cert_ref",
    "etcd": "etcd_ca_cert_ref",
    "proxy": "front_proxy_ca_cert_ref",
    "sa": "magnum_cert_ref",
}
_PASSPHRASE = "hxn2e5cfktqz"


@cache
def authority(name):
    """Its certificate, its key, and that key encrypted. Like Magnum's, it is RSA, and has no key identifier."""
    key, subject, now = (
        rsa.generate_private_key(65537, 2048),
        x509.Name.from_rfc4514_string(f"CN={name}"),
        datetime.now(UTC),
    )
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(900))
    certificate = builder.add_extension(x509.BasicConstraints(True, 0), critical=True).sign(key, hashes.SHA256())
    locks = (serialization.NoEncryption(), serialization.BestAvailableEncryption(_PASSPHRASE.encode()))
    keys = (key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock) for lock in locks)
    return tuple(item.decode() for item in (certificate.public_bytes(serialization.Encoding.PEM), *keys))


class MagnumDatabase:
    def __init__(self, folder, project_id="project", user_id="user"):
        self.path, self.conf = folder / "magnum.sqlite", folder / "magnum.conf"
        self.owner = {"project_id": project_id, "user_id": user_id}
        self.conf.write_text(
            f"[database]\nconnection = sqlite:///{self.path}\n[certificates]\ncert_manager_type = x509keypair\n"
        )
        self.sql = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False).execute
        self.sql("PRAGMA synchronous = OFF")
        for table, columns in _COLUMNS.items():
            shared = "id INTEGER PRIMARY KEY, uuid TEXT, created_at DATETIME, updated_at DATETIME"
            self.sql(f"CREATE TABLE {table} ({shared}, {', '.join(columns.split())})")

    def add(self, table, **fields):
        row = {"uuid": str(uuid.uuid4()), "created_at": "2024-05-06 07:08:09.000000", **fields}
        values = [json.dumps(item) if isinstance(item, dict | list) else item for item in row.values()]
        self.sql(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", values)
        return row["uuid"]

    def template(self, **fields):
        usual = {"name": "magnums", "image_id": "node", "cluster_distro": "ubuntu", "coe": "kubernetes"}
        return self.add("cluster_template", **self.owner | usual | {"labels": {"kube_tag": "v1.33.4"}} | fields)

    def cluster(self, name, template, stack_id, *, workers=1, labels=None, **fields):
        shared = {"stack_id": stack_id, "status": "CREATE_COMPLETE", "labels": labels or {"kube_tag": "v1.33.4"}}
        for purpose, column in REFERENCES.items():
            certificate, _, key = authority(purpose)
            fields[column] = self.add(
                "x509keypair", certificate=certificate, private_key=key, private_key_passphrase=_PASSPHRASE
            )
        usual = {
            "flavor_id": "m1.small",
            "master_flavor_id": "m1.medium",
            "floating_ip_enabled": 1,
            "master_lb_enabled": 1,
        }
        made = self.add("cluster", name=name, cluster_template_id=template, **self.owner | shared | usual | fields)
        self.group(made, "default-master", role="master", flavor_id="m1.medium", is_default=1, **shared)
        self.group(made, "default-worker", node_count=workers, is_default=1, **shared)
        return made

    def group(self, cluster, name, **fields):
        usual = {"role": "worker", "node_count": 1, "flavor_id": "m1.small", "status": "CREATE_COMPLETE"}
        return self.add("nodegroup", cluster_id=cluster, name=name, **usual | fields)

    def take_over(self, server, *options, **expected):
        return server.cli("import", "magnum", "--config", self.conf, *options, **expected)
