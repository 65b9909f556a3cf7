"""How Moorage reaches the API server of one of its own clusters."""

import ssl
from dataclasses import dataclass, field

from moorage.kube.kubeconfig import Login
from moorage.kube.memory_file import in_memory
from moorage.model.credentials import Authority, ClusterKeys
from moorage.model.errors import InvalidError
from moorage.model.target import Target
from moorage.pki import certificates


@dataclass(frozen=True)
class Access:
    server: str
    ca: str
    certificate: str
    key: str = field(repr=False)
    server_name: str | None = None
    proxy: str | None = None

    @classmethod
    def as_admin(cls, server: str, keys: ClusterKeys) -> "Access":
        own = certificates.issue_admin(keys)
        return cls(server, keys.trusted[Authority.KUBERNETES], own.certificate, own.key)

    @classmethod
    def to(cls, target: Target, address: str | None = None) -> "Access":
        """As an admin, at the cluster's stored address unless another is given."""
        cluster = target.cluster
        if not (address := address or cluster.api_address):
            raise InvalidError(f"The cluster {cluster.name} has no API: it is {cluster.status}")
        return cls.as_admin(address, target.keys)

    def log_in(self) -> Login:
        tls = ssl.create_default_context(cadata=self.ca)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Magnum's CAs lack the key identifiers that this asks for.
        with in_memory(self.certificate + self.key) as path:
            tls.load_cert_chain(path)
        return Login(tls, {})
