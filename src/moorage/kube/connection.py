"""How to reach one cluster's API server."""

import base64
from contextlib import ExitStack
from dataclasses import dataclass, field

import httpx2
from lightkube import AsyncClient, KubeConfig
from lightkube.config.models import Cluster, User

from moorage.kube.memory_file import in_memory

FIELD_MANAGER = "moorage"


@dataclass(frozen=True)
class Access:
    server: str
    authority: str
    certificate: str
    key: str = field(repr=False)


def open_client(access: Access) -> AsyncClient:
    with ExitStack() as stack:
        certificate, key = (stack.enter_context(in_memory(text)) for text in (access.certificate, access.key))
        config = KubeConfig.from_one(
            cluster=Cluster(
                server=access.server, certificate_auth_data=base64.b64encode(access.authority.encode()).decode()
            ),
            user=User(client_cert=certificate, client_key=key),
        )
        return AsyncClient(config, field_manager=FIELD_MANAGER, trust_env=False, timeout=httpx2.Timeout(60))
