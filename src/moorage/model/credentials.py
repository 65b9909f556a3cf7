"""A cluster's CAs, keys and cloud credentials, and the stages of a CA rotation.

A group's `key_stage` says which CAs its nodes get. Stage 3n has generation n alone; at 3n+1 they trust
generation n+1 too; at 3n+2 that one signs their certificates; and at 3n+3 they trust nothing else.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

STAGES_PER_GENERATION = 3


class Authority(StrEnum):
    KUBERNETES = "kubernetes"
    ETCD = "etcd"
    FRONT_PROXY = "front-proxy"


@dataclass(frozen=True)
class KeyPair:
    certificate: str
    key: str = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Credential:
    """What lets a cluster, or Moorage on its behalf, call its cloud."""

    id: str
    user_id: str
    secret: str = field(default="", repr=False)


@dataclass(frozen=True)
class ClusterKeys:
    authorities: Mapping[Authority, KeyPair]
    """The CAs that sign."""
    trusted: Mapping[Authority, str]
    """The certificates to trust, in PEM: two while a CA is being replaced."""
    service_account_key: str = field(repr=False)
    """The one that signs."""
    other_account_keys: tuple[str, ...] = field(default=(), repr=False)
    """Those whose tokens are accepted too, while that key is being replaced."""
    secrets_key: str | None = field(default=None, repr=False)
    """What encrypts Secrets in etcd, in base64. A cluster of the first release has none."""


@dataclass(frozen=True)
class Keyring:
    generations: Mapping[int, Mapping[Authority, KeyPair]]
    service_account_key: str = field(repr=False)
    credentials: tuple[Credential, ...] = ()
    """The one in use is the last. Any other is yet to be revoked."""
    new_account_keys: Mapping[int, str] = field(default_factory=dict, repr=False)
    """By the generation that brings it, until that rotation has ended."""
    secrets_key: str | None = field(default=None, repr=False)

    def at(self, stage: int) -> ClusterKeys:
        generation, step = divmod(stage, STAGES_PER_GENERATION)
        return self._keys(generation + (step == 2), [generation + 1, generation] if step else [generation])

    def for_clients(self, masters_stage: int) -> ClusterKeys:
        """Keys that work with every master, of which some may still be at the stage before."""
        return self._keys((masters_stage + 1) // STAGES_PER_GENERATION, sorted(self.generations, reverse=True))

    def _keys(self, signing: int, trusted: list[int]) -> ClusterKeys:
        bundles = {kind: "".join(self.generations[item][kind].certificate for item in trusted) for kind in Authority}
        signer, *accepted = (self.new_account_keys.get(item, self.service_account_key) for item in (signing, *trusted))
        others = tuple(key for key in accepted if key != signer)
        return ClusterKeys(self.generations[signing], bundles, signer, others, self.secrets_key)
