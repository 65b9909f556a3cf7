"""A cluster's certificate authorities and keys, as PEM text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class Authority(StrEnum):
    KUBERNETES = "kubernetes"
    ETCD = "etcd"
    FRONT_PROXY = "front-proxy"


@dataclass(frozen=True)
class KeyPair:
    certificate: str
    key: str = field(repr=False)


@dataclass(frozen=True)
class ClusterKeys:
    authorities: Mapping[Authority, KeyPair]
    service_account_key: str = field(repr=False)
