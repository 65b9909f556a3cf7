"""Connections to the cloud, as the caller or as Moorage itself."""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from moorage.drivers.contract import Caller, Credential
from moorage.drivers.openstack.errors import CloudError
from moorage.model.errors import ForbiddenError, InvalidError, MoorageError

Connection = Any
"""An sdk.Connection."""
_TIMEOUT_SECONDS = 30
_CATALOG_SECONDS = 60
# Nova takes 65,535 bytes of encoded user data, and a master's own keys and units need most of that.
_MOST_CA_BYTES = 10_000
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


class Cloud:
    def __init__(self, options: Mapping[str, Any]) -> None:
        """`options` are a driver's."""
        url = options.get("keystone_url")
        self.auth_url: str | None = url and url.rstrip("/").removesuffix("/v3") + "/v3"
        self.region: str | None = options.get("openstack_region")
        self.account: str | None = options.get("openstack_cloud")
        self._interface: str = options.get("openstack_interface") or "public"
        self._clouds_file: Path | None = options.get("openstack_clouds_file")
        self._ca_file: Path | None = options.get("openstack_ca_file") or options.get("keystone_ca_file")
        self._token_facts = lru_cache(32)(self._ask_about_token)
        self._versions: dict[str, Any] = {}
        self._own_logins: dict[str | None, Any] = {}

    def ca_bundle(self) -> str:
        """In PEM, for clusters. Empty if the system's own will do."""
        try:
            return self._ca_file.read_text() if self._ca_file else ""
        except (OSError, UnicodeDecodeError) as error:
            raise MoorageError(f"Cannot read the cloud's CAs in {self._ca_file}: {error}") from None

    def private_cas(self) -> str:
        """Those that no image trusts already. A whole system's bundle would not fit in a server's user data."""
        found = _CERTIFICATE.findall(self.ca_bundle())
        text = "".join(f"{item}\n" for item in found if "".join(item.split()) not in self._public_roots)
        if len(text) > _MOST_CA_BYTES:
            raise InvalidError(
                f"The private CAs in {self._ca_file} take {len(text):,} bytes, and a server's user data has room for "
                f"{_MOST_CA_BYTES:,}; have the operator name a file of the cloud's own in openstack_ca_file"
            )
        return text

    def as_caller(self, caller: Caller) -> AbstractContextManager[Connection]:
        """With the caller's very token: Keystone will not swap that of a trust or an application credential."""
        facts = self._token_facts(caller.token, int(time.monotonic()) // _CATALOG_SECONDS)
        return self._connect(self._sdk.token_login(caller.token, facts, self.auth_url))

    def as_service(self, trust_id: str | None = None) -> AbstractContextManager[Connection]:
        """As the account of the setting openstack_cloud; with a trust, in the place of whoever gave it."""
        if trust_id not in self._own_logins:
            self._own_logins[trust_id] = self._sdk.account_login(self.account, self._clouds_file, trust_id)
        return self._connect(self._own_logins[trust_id])

    def as_credential(self, credential: Credential) -> AbstractContextManager[Connection]:
        """With an application credential."""
        return self._connect(self._sdk.credential_login(credential.id, credential.secret, self.auth_url))

    def as_user(self, **login: str) -> AbstractContextManager[Connection]:
        """With keystoneauth's options for a password."""
        if (key := repr(sorted(login.items()))) not in self._own_logins:
            self._own_logins[key] = self._sdk.password_login(**{"auth_url": self.auth_url, **login})
        return self._connect(self._own_logins[key])

    def forget_trust(self, trust_id: str) -> None:
        self._own_logins.pop(trust_id, None)

    @cached_property
    def _public_roots(self) -> set[str]:
        return {"".join(item.split()) for item in _CERTIFICATE.findall(self._sdk.public_roots())}

    @cached_property
    def _sdk(self) -> Any:
        """Imported late, since it is an optional extra, and a driver's settings must be readable without it."""
        if find_spec("openstack") is None:
            raise InvalidError("openstacksdk is not installed; in Moorage's clone, run: pip install '.[openstack]'")
        if not self.auth_url:
            raise InvalidError("The drivers for OpenStack need callers from its Keystone; see the setting keystone_url")
        if not self.account:
            raise InvalidError("Moorage has no account of its own in the cloud; see the setting openstack_cloud")
        from moorage.drivers.openstack import sdk

        return sdk

    def _ask_about_token(self, token: str, _period: int) -> Any:
        """For its catalog. Each service checks the token for itself, so the answer may be a little old."""
        headers = {"X-Auth-Token": token, "X-Subject-Token": token}
        try:
            with self._connect(None) as anonymous:
                return anonymous.session.get(f"{self.auth_url}/auth/tokens", headers=headers).json()
        except CloudError as error:
            raise ForbiddenError(f"Keystone does not accept the token; get a new one. {error}") from None

    def _connect(self, login: Any) -> AbstractContextManager[Connection]:
        verify = str(self._ca_file) if self._ca_file else True
        connect: Callable[..., AbstractContextManager[Connection]] = self._sdk.connect
        return connect(
            login, self.region, self._interface, verify=verify, timeout=_TIMEOUT_SECONDS, discovery_cache=self._versions
        )


def public_identity(connection: Connection) -> str:
    """Keystone's address for a cluster's nodes, which may not reach the one that we call."""
    region = connection.config.get_region_name() or None
    url = connection.session.get_endpoint(service_type="identity", interface="public", region_name=region)
    return str(url or connection.session.auth.auth_url).rstrip("/").removesuffix("/v3") + "/v3"
