"""How Moorage reaches the API server of one of its own clusters."""

import ssl
from dataclasses import dataclass, field

from moorage.kube.kubeconfig import Login
from moorage.kube.memory_file import in_memory


@dataclass(frozen=True)
class Access:
    server: str
    authority: str
    certificate: str
    key: str = field(repr=False)
    server_name: str | None = None
    proxy: str | None = None

    def log_in(self) -> Login:
        tls = ssl.create_default_context(cadata=self.authority)
        with in_memory(self.certificate + self.key) as path:
            tls.load_cert_chain(path)
        return Login(tls, {})
